"""The directives of httpd's own modules. Written by tests/httpd/standard_table.py."""

DIRECTIVES = {
    "access_compat_module": ("allow deny order satisfy"),
    "actions_module": ("action script"),
    "alias_module": (
        "alias aliasmatch aliaspreservepath redirect redirectmatch redirectpermanent "
        "redirectrelative redirecttemp scriptalias scriptaliasmatch"
    ),
    "allowmethods_module": ("allowmethods"),
    "asis_module": (""),
    "auth_basic_module": (
        "authbasicauthoritative authbasicfake authbasicprovider authbasicusedigestalgorithm"
    ),
    "auth_digest_module": (
        "authdigestalgorithm authdigestdomain authdigestnccheck authdigestnoncelifetime "
        "authdigestprovider authdigestqop authdigestshmemsize"
    ),
    "auth_form_module": (
        "authformauthoritative authformbody authformdisablenostore authformfakebasicauth "
        "authformlocation authformloginrequiredlocation authformloginsuccesslocation "
        "authformlogoutlocation authformmethod authformmimetype authformpassword authformprovider "
        "authformsitepassphrase authformsize authformusername"
    ),
    "authn_anon_module": (
        "anonymous anonymous_logemail anonymous_mustgiveemail anonymous_nouserid "
        "anonymous_verifyemail"
    ),
    "authn_core_module": ("<authnprovideralias authname authtype"),
    "authn_dbd_module": ("authdbduserpwquery authdbduserrealmquery"),
    "authn_dbm_module": ("authdbmtype authdbmuserfile"),
    "authn_file_module": ("authuserfile"),
    "authn_socache_module": (
        "authncachecontext authncacheenable authncacheprovidefor authncachesocache "
        "authncachetimeout"
    ),
    "authnz_fcgi_module": ("authnzfcgicheckauthnprovider authnzfcgidefineprovider"),
    "authnz_ldap_module": (
        "authldapauthorizeprefix authldapbindauthoritative authldapbinddn authldapbindpassword "
        "authldapcharsetconfig authldapcompareasuser authldapcomparednonserver "
        "authldapdereferencealiases authldapgroupattribute authldapgroupattributeisdn "
        "authldapinitialbindasuser authldapinitialbindpattern authldapmaxsubgroupdepth "
        "authldapremoteuserattribute authldapremoteuserisdn authldapsearchasuser "
        "authldapsubgroupattribute authldapsubgroupclass authldapurl"
    ),
    "authz_core_module": (
        "<authzprovideralias <requireall <requireany <requirenone authmerging "
        "authzsendforbiddenonfailure require"
    ),
    "authz_dbd_module": ("authzdbdlogintoreferer authzdbdquery authzdbdredirectquery"),
    "authz_dbm_module": ("authdbmgroupfile authzdbmtype"),
    "authz_groupfile_module": ("authgroupfile"),
    "authz_host_module": (""),
    "authz_owner_module": (""),
    "authz_user_module": (""),
    "autoindex_module": (
        "addalt addaltbyencoding addaltbytype adddescription addicon addiconbyencoding "
        "addiconbytype defaulticon fancyindexing headername indexheadinsert indexignore "
        "indexignorereset indexoptions indexorderdefault indexstylesheet readmename"
    ),
    "brotli_module": (
        "brotlialteretag brotlicompressionmaxinputblock brotlicompressionquality "
        "brotlicompressionwindow brotlifilternote"
    ),
    "bucketeer_module": (""),
    "buffer_module": ("buffersize"),
    "cache_disk_module": (
        "cachedirlength cachedirlevels cachemaxfilesize cacheminfilesize cachereadsize "
        "cachereadtime cacheroot"
    ),
    "cache_module": (
        "cachedefaultexpire cachedetailheader cachedisable cacheenable cacheheader "
        "cacheignorecachecontrol cacheignoreheaders cacheignorenolastmod cacheignorequerystring "
        "cacheignoreurlsessionidentifiers cachekeybaseurl cachelastmodifiedfactor cachelock "
        "cachelockmaxage cachelockpath cachemaxexpire cacheminexpire cachequickhandler "
        "cachestaleonerror cachestoreexpired cachestorenostore cachestoreprivate"
    ),
    "cache_socache_module": (
        "cachesocache cachesocachemaxsize cachesocachemaxtime cachesocachemintime "
        "cachesocachereadsize cachesocachereadtime"
    ),
    "case_filter_in_module": ("casefilterin"),
    "case_filter_module": ("casefilter"),
    "cern_meta_module": ("metadir metafiles metasuffix"),
    "cgi_module": ("cgiscripttimeout scriptlog scriptlogbuffer scriptloglength"),
    "cgid_module": ("cgidscripttimeout scriptlog scriptlogbuffer scriptloglength scriptsock"),
    "charset_lite_module": ("charsetdefault charsetoptions charsetsourceenc"),
    "core_module": (
        "<directory <directorymatch <else <elseif <files <filesmatch <if <ifdefine <ifdirective "
        "<iffile <ifmodule <ifsection <limit <limitexcept <location <locationmatch <virtualhost "
        "acceptfilter acceptpathinfo accessfilename adddefaultcharset allowencodedslashes "
        "allowoverride allowoverridelist cgipassauth cgivar contentdigest coredumpdirectory "
        "defaultruntimedir defaulttype define documentroot enablemmap enablesendfile error "
        "errordocument errorlog errorlogformat extendedstatus fileetag flushmaxpipelined "
        "flushmaxthreshold forcetype hostnamelookups httpprotocoloptions include includeoptional "
        "limitinternalrecursion limitrequestbody limitrequestfields limitrequestfieldsize "
        "limitrequestline limitxmlrequestbody loglevel maxconnectionsperchild maxmemfree "
        "maxrangeoverlaps maxrangereversals maxranges maxrequestsperchild mergeslashes "
        "mergetrailers mutex namevirtualhost options pidfile port protocol protocols "
        "protocolshonororder qualifyredirecturl readbuffersize regexdefaultoptions "
        "registerhttpmethod rlimitcpu rlimitmem rlimitnproc scoreboardfile seerequesttail "
        "serveradmin serveralias servername serverpath serverroot serversignature servertokens "
        "sethandler setinputfilter setoutputfilter stricthostcheck threadstacksize timeout "
        "traceenable undefine usecanonicalname usecanonicalphysicalport"
    ),
    "data_module": (""),
    "dav_fs_module": ("davlockdb davlockdbtype"),
    "dav_lock_module": ("davgenericlockdb"),
    "dav_module": ("dav davbasepath davdepthinfinity davlockdiscovery davmintimeout"),
    "dbd_module": (
        "dbdexptime dbdinitsql dbdkeep dbdmax dbdmin dbdparams dbdpersist dbdpreparesql dbdriver"
    ),
    "deflate_module": (
        "deflatealteretag deflatebuffersize deflatecompressionlevel deflatefilternote "
        "deflateinflatelimitrequestbody deflateinflateratioburst deflateinflateratiolimit "
        "deflatememlevel deflatewindowsize"
    ),
    "dialup_module": ("modemstandard"),
    "dir_module": (
        "directorycheckhandler directoryindex directoryindexredirect directoryslash "
        "fallbackresource"
    ),
    "dumpio_module": ("dumpioinput dumpiooutput"),
    "echo_module": ("protocolecho"),
    "env_module": ("passenv setenv setenvfromfile unsetenv"),
    "expires_module": ("expiresactive expiresbytype expiresdefault"),
    "ext_filter_module": ("extfilterdefine extfilteroptions"),
    "file_cache_module": ("cachefile mmapfile"),
    "filter_module": (
        "addoutputfilterbytype filterchain filterdeclare filterprotocol filterprovider filtertrace"
    ),
    "headers_module": ("header requestheader"),
    "heartbeat_module": ("heartbeataddress"),
    "heartmonitor_module": ("heartbeatlisten heartbeatmaxservers heartbeatstorage"),
    "http2_module": (
        "h2copyfiles h2direct h2earlyhint h2earlyhints h2maxdataframelen h2maxheaderblocklen "
        "h2maxsessionstreams h2maxstreamerrors h2maxworkeridleseconds h2maxworkers h2minworkers "
        "h2moderntlsonly h2outputbuffering h2padding h2proxyrequests h2push h2pushdiarysize "
        "h2pushpriority h2pushresource h2serializeheaders h2sessionextrafiles h2streammaxmemsize "
        "h2streamtimeout h2tlscooldownsecs h2tlswarmupsize h2upgrade h2websockets h2windowsize"
    ),
    "http_module": ("keepalive keepalivetimeout maxkeepaliverequests"),
    "ident_module": ("identitycheck identitychecktimeout"),
    "imagemap_module": ("imapbase imapdefault imapmenu"),
    "include_module": (
        "ssiendtag ssierrormsg ssietag ssilastmodified ssilegacyexprparser ssistarttag "
        "ssitimeformat ssiundefinedecho xbithack"
    ),
    "info_module": ("addmoduleinfo"),
    "lbmethod_bybusyness_module": (""),
    "lbmethod_byrequests_module": (""),
    "lbmethod_bytraffic_module": (""),
    "lbmethod_heartbeat_module": ("heartbeatstorage"),
    "ldap_module": (
        "ldapcacheentries ldapcachettl ldapconnectionpoolttl ldapconnectiontimeout "
        "ldaplibrarydebug ldapopcacheentries ldapopcachettl ldapreferralhoplimit ldapreferrals "
        "ldapretries ldapretrydelay ldapsharedcachefile ldapsharedcachesize ldaptimeout "
        "ldaptrustedclientcert ldaptrustedglobalcert ldaptrustedmode ldapverifyservercert"
    ),
    "log_config_module": ("bufferedlogs customlog globallog logformat transferlog"),
    "log_debug_module": ("logmessage"),
    "log_forensic_module": ("forensiclog"),
    "logio_module": ("logiotrackttfb"),
    "lua_module": (
        "<luahookaccesschecker <luahookauthchecker <luahookcheckuserid <luahookfixups "
        "<luahookmaptostorage <luahookpretranslatename <luahooktranslatename <luahooktypechecker "
        "<luaquickhandler lua_____bytecodehack luaauthzprovider luacodecache luahookaccesschecker "
        "luahookauthchecker luahookcheckuserid luahookfixups luahookinsertfilter luahooklog "
        "luahookmaptostorage luahookpretranslatename luahooktranslatename luahooktypechecker "
        "luainherit luainputfilter luamaphandler luaoutputfilter luapackagecpath luapackagepath "
        "luaquickhandler luaroot luascope"
    ),
    "macro_module": ("<macro macroignorebadnesting macroignoreemptyargs undefmacro use"),
    "md_module": (
        "<mdomain <mdomainset mdactivationdelay mdbaseserver mdcacertificatefile mdcachallenges "
        "mdcertificateagreement mdcertificateauthority mdcertificatecheck mdcertificatefile "
        "mdcertificatekeyfile mdcertificateprotocol mdcertificatestatus mdchallengedns01 "
        "mdchallengedns01version mdcheckinterval mdcontactemail mddrivemode "
        "mdexternalaccountbinding mdhttpproxy mdhttpproxycacertificatefile mdinitialdelay "
        "mdmatchnames mdmember mdmembers mdmessagecmd mdmuststaple mdnotifycmd mdomain mdportmap "
        "mdprivatekeys mdprofile mdprofilemandatory mdrenewmode mdrenewviaari mdrenewwindow "
        "mdrequirehttps mdretrydelay mdretryfailover mdserverstatus mdstapleothers mdstapling "
        "mdstaplingkeepresponse mdstaplingrenewwindow mdstoredir mdstorelocks mdwarnwindow"
    ),
    "mime_magic_module": ("mimemagicfile"),
    "mime_module": (
        "addcharset addencoding addhandler addinputfilter addlanguage addoutputfilter addtype "
        "defaultlanguage modmimeusepathinfo multiviewsmatch removecharset removeencoding "
        "removehandler removeinputfilter removelanguage removeoutputfilter removetype typesconfig"
    ),
    "mpm_event_module": (
        "asyncrequestworkerfactor gracefulshutdowntimeout listen listenbacklog "
        "listencoresbucketsratio listentcpdeferaccept maxclients maxrequestworkers "
        "maxsparethreads minsparethreads receivebuffersize sendbuffersize serverlimit "
        "startservers threadlimit threadsperchild"
    ),
    "mpm_prefork_module": (
        "gracefulshutdowntimeout listen listenbacklog listencoresbucketsratio "
        "listentcpdeferaccept maxclients maxrequestworkers maxspareservers minspareservers "
        "receivebuffersize sendbuffersize serverlimit startservers"
    ),
    "mpm_worker_module": (
        "gracefulshutdowntimeout listen listenbacklog listencoresbucketsratio "
        "listentcpdeferaccept maxclients maxrequestworkers maxsparethreads minsparethreads "
        "receivebuffersize sendbuffersize serverlimit startservers threadlimit threadsperchild"
    ),
    "negotiation_module": ("cachenegotiateddocs forcelanguagepriority languagepriority"),
    "proxy_ajp_module": (""),
    "proxy_balancer_module": (""),
    "proxy_connect_module": ("allowconnect"),
    "proxy_express_module": ("proxyexpressdbmfile proxyexpressdbmtype proxyexpressenable"),
    "proxy_fcgi_module": ("proxyfcgibackendtype proxyfcgisetenvif"),
    "proxy_fdpass_module": (""),
    "proxy_ftp_module": ("proxyftpdircharset proxyftpescapewildcards proxyftplistonwildcard"),
    "proxy_hcheck_module": ("proxyhcexpr proxyhctemplate proxyhctpsize"),
    "proxy_html_module": (
        "proxyhtmlbufsize proxyhtmlcharsetout proxyhtmldoctype proxyhtmlenable proxyhtmlevents "
        "proxyhtmlextended proxyhtmlfixups proxyhtmlinterp proxyhtmllinks proxyhtmlmaxbufsize "
        "proxyhtmlmeta proxyhtmlstripcomments proxyhtmlurlmap"
    ),
    "proxy_http2_module": (""),
    "proxy_http_module": (""),
    "proxy_module": (
        "<proxy <proxymatch balancergrowth balancerinherit balancermember balancerpersist noproxy "
        "proxy100continue proxyaddheaders proxybadheader proxyblock proxydomain "
        "proxyerroroverride proxyiobuffersize proxymaxforwards proxypass proxypassinherit "
        "proxypassinterpolateenv proxypassmatch proxypassreverse proxypassreversecookiedomain "
        "proxypassreversecookiepath proxypreservehost proxyreceivebuffersize proxyremote "
        "proxyremotematch proxyrequests proxyset proxysourceaddress proxystatus proxytimeout "
        "proxyvia"
    ),
    "proxy_scgi_module": ("proxyscgiinternalredirect proxyscgisendfile"),
    "proxy_uwsgi_module": (""),
    "proxy_wstunnel_module": ("proxywebsocketfallbacktoproxyhttp"),
    "ratelimit_module": (""),
    "reflector_module": ("reflectorheader"),
    "remoteip_module": (
        "remoteipheader remoteipinternalproxy remoteipinternalproxylist remoteipproxiesheader "
        "remoteipproxyprotocol remoteipproxyprotocolexceptions remoteiptrustedproxy "
        "remoteiptrustedproxylist"
    ),
    "reqtimeout_module": ("requestreadtimeout"),
    "request_module": ("keptbodysize"),
    "rewrite_module": (
        "rewritebase rewritecond rewriteengine rewritemap rewriteoptions rewriterule"
    ),
    "sed_module": ("inputsed outputsed"),
    "session_cookie_module": ("sessioncookiename sessioncookiename2 sessioncookieremove"),
    "session_crypto_module": (
        "sessioncryptocipher sessioncryptodriver sessioncryptopassphrase "
        "sessioncryptopassphrasefile"
    ),
    "session_dbd_module": (
        "sessiondbdcookiename sessiondbdcookiename2 sessiondbdcookieremove sessiondbddeletelabel "
        "sessiondbdinsertlabel sessiondbdperuser sessiondbdselectlabel sessiondbdupdatelabel"
    ),
    "session_module": (
        "session sessionenv sessionexclude sessionexpiryupdateinterval sessionheader "
        "sessioninclude sessionmaxage"
    ),
    "setenvif_module": ("browsermatch browsermatchnocase setenvif setenvifexpr setenvifnocase"),
    "slotmem_plain_module": (""),
    "slotmem_shm_module": (""),
    "so_module": ("loadfile loadmodule"),
    "socache_dbm_module": (""),
    "socache_memcache_module": ("memcacheconnttl"),
    "socache_redis_module": ("redisconnpoolttl redistimeout"),
    "socache_shmcb_module": (""),
    "speling_module": ("checkbasenamematch checkcaseonly checkspelling"),
    "ssl_module": (
        "sslcacertificatefile sslcacertificatepath sslcadnrequestfile sslcadnrequestpath "
        "sslcarevocationcheck sslcarevocationfile sslcarevocationpath sslcertificatechainfile "
        "sslcertificatefile sslcertificatekeyfile sslciphersuite sslcompression sslcryptodevice "
        "sslengine sslfips sslhonorcipherorder sslinsecurerenegotiation ssllog sslloglevel "
        "sslocspdefaultresponder sslocspenable sslocspnoverify sslocspoverrideresponder "
        "sslocspproxyurl sslocsprespondercertificatefile sslocsprespondertimeout "
        "sslocspresponsemaxage sslocspresponsetimeskew sslocspuserequestnonce sslopensslconfcmd "
        "ssloptions sslpassphrasedialog sslprotocol sslproxycacertificatefile "
        "sslproxycacertificatepath sslproxycarevocationcheck sslproxycarevocationfile "
        "sslproxycarevocationpath sslproxycheckpeercn sslproxycheckpeerexpire "
        "sslproxycheckpeername sslproxyciphersuite sslproxyengine "
        "sslproxymachinecertificatechainfile sslproxymachinecertificatefile "
        "sslproxymachinecertificatepath sslproxyprotocol sslproxyverify sslproxyverifydepth "
        "sslrandomseed sslrenegbuffersize sslrequire sslrequiressl sslsessioncache "
        "sslsessioncachetimeout sslsessionticketkeyfile sslsessiontickets sslsrpunknownuserseed "
        "sslsrpverifierfile sslstaplingcache sslstaplingerrorcachetimeout sslstaplingfaketrylater "
        "sslstaplingforceurl sslstaplingrespondertimeout sslstaplingresponsemaxage "
        "sslstaplingresponsetimeskew sslstaplingreturnrespondererrors "
        "sslstaplingstandardcachetimeout sslstrictsnivhostcheck sslusername sslusestapling "
        "sslverifyclient sslverifydepth sslvhostsnipolicy"
    ),
    "status_module": (""),
    "substitute_module": ("substitute substituteinheritbefore substitutemaxlinelength"),
    "suexec_module": ("suexecusergroup"),
    "unique_id_module": (""),
    "unixd_module": ("chrootdir group suexec user"),
    "userdir_module": ("userdir"),
    "usertrack_module": (
        "cookiedomain cookieexpires cookiehttponly cookiename cookiesamesite cookiesecure "
        "cookiestyle cookietracking"
    ),
    "version_module": ("<ifversion"),
    "vhost_alias_module": (
        "virtualdocumentroot virtualdocumentrootip virtualscriptalias virtualscriptaliasip"
    ),
    "watchdog_module": ("watchdoginterval"),
    "xml2enc_module": ("xml2encalias xml2encdefault xml2startparse"),
}

# Before this patch level of 2.4, the directive may not exist.
REVISED_IN = {
    "aliaspreservepath": 58,
    "cgiscripttimeout": 59,
    "checkbasenamematch": 50,
    "cookiehttponly": 42,
    "cookiesamesite": 42,
    "cookiesecure": 42,
    "davbasepath": 58,
    "davlockdiscovery": 55,
    "deflatealteretag": 58,
    "flushmaxpipelined": 47,
    "flushmaxthreshold": 47,
    "h2earlyhint": 58,
    "h2maxdataframelen": 58,
    "h2outputbuffering": 48,
    "h2padding": 39,
    "h2proxyrequests": 58,
    "h2streamtimeout": 55,
    "h2websockets": 58,
    "heartbeatmaxservers": 55,
    "limitrequestbody": 53,
    "mdactivationdelay": 42,
    "mdcertificatecheck": 42,
    "mdchallengedns01version": 58,
    "mdcontactemail": 42,
    "mdexternalaccountbinding": 52,
    "mdmatchnames": 58,
    "mdretrydelay": 54,
    "mdretryfailover": 54,
    "mdstapleothers": 42,
    "mdstapling": 42,
    "mdstaplingkeepresponse": 42,
    "mdstaplingrenewwindow": 42,
    "mdstorelocks": 55,
    "mergeslashes": 39,
    "proxy100continue": 40,
    "proxyerroroverride": 47,
    "proxypassmatch": 47,
    "proxyremote": 59,
    "proxyremotematch": 59,
    "proxywebsocketfallbacktoproxyhttp": 48,
    "redirectrelative": 58,
    "redisconnpoolttl": 39,
    "redistimeout": 39,
    "requestreadtimeout": 39,
    "sessionexpiryupdateinterval": 41,
    "sslcertificatefile": 42,
    "sslcertificatekeyfile": 42,
    "sslproxymachinecertificatefile": 59,
    "stricthostcheck": 49,
    "unclist": 60,
}
