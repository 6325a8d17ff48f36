"""Which arguments of which directives a snapshot keeps. Any other directive loses all of them.

A rule that reads a directive's arguments needs an entry here, or a snapshot gives other advice.
"""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache

from tuner.httpd.semantics.fronting import HEADER_TEST
from tuner.httpd.semantics.patterns import leading_path
from tuner.model.lane import SUFFIX, VARIABLE
from tuner.model.secrecy import PLACEHOLDER_NAME, without_login, without_logins

REDACTED = "redacted"
PIPE = f"|{REDACTED}"
PLACEHOLDER_ADDRESS = "192.0.2.1"  # Reserved for documentation.

Args = tuple[str, ...]
Policy = Callable[[Args], Args]

_QUERY = re.compile(r"(://(?:(?!://)[^?])*\?).+", re.S)
_ADDRESS = re.compile(r"[\d./]+|[\da-f.]*:[\da-f:.]*(/\d+)?", re.I)
_LOOPBACK = re.compile(r"127(\.[\d./]*)?|::1(/128)?|localhost", re.I)
# Log services take their key as a literal in the format.
_TOKEN = re.compile(r"%[<>!\d,]*(?:\{[^{}]*\})?[<>]?[a-zA-Z]|([\w-]{16,})")
_SECRET_PAIR = re.compile(
    r"""((?:pass(?:word|wd)?|secret|token|key)\\?["']?\s*[=:]\s*\\?["']?)[^\s%"'\\&]+""", re.I
)

_PROXY_PARAMETERS = """acquire addressttl connectiontimeout disablereuse enablereuse failonstatus
    failontimeout flushpackets flushwait forcerecovery growth hcfails hcinterval hcmethod hcpasses
    iobuffersize keepalive lbmethod lbset loadfactor mapping max maxattempts min nofailover ping
    receivebuffersize responsefieldsize retry smax status stickysession timeout ttl upgrade"""
_WSGI_PARAMETERS = """processes threads user group maximum-requests listen-backlog stack-size
    memory-limit display-name inactivity-timeout request-timeout queue-timeout connect-timeout
    socket-timeout process-group application-group"""
_PHP_SETTINGS = re.compile(
    r"memory_limit|max_execution_time|engine|opcache\.\w+|zlib\.\w+|realpath_cache_\w+"
    r"|upload_max_filesize|post_max_size"
)
_CACHING_HEADERS = ("cache-control", "expires", "etag", "vary", "pragma", "connection")
_REFUSING_STATUS = r"403|404|410|gone"
_REFUSING_FLAG = re.compile(rf"f|forbidden|g|gone|(r|redirect)=({_REFUSING_STATUS})", re.I)
_FASTCGI = re.compile(r"(h=|handler=)?(proxy:)?(unix:[^|]*\|)?fcgi://.*", re.I)
_HANDLER = re.compile(r"(h|handler)=proxy:.*", re.I)
_SWITCHES = re.compile(r"nokeepalive|no-(gzip|brotli|cache)|dont-vary|(force-)?proxy-[a-z0-9.-]+")


def without_credentials(text: str) -> str:
    return _SECRET_PAIR.sub(rf"\1{REDACTED}", without_logins(text))


def _everything(args: Args) -> Args:
    return args


def _first(args: Args) -> Args:
    return args[:1]


def _urls(args: Args) -> Args:
    return tuple(_QUERY.sub(rf"\1{REDACTED}", without_credentials(arg)) for arg in args)


def _parameters(names: str) -> Policy:
    """Targets and flags stay, and so do the `name=value` parameters that tune something."""
    allowed = set(names.split())

    def policy(args: Args) -> Args:
        pairs = (re.match(r"([\w-]+)=", arg) for arg in args)
        return tuple(
            f"{pair[0]}{REDACTED}" if pair and pair[1].lower() not in allowed else url
            for pair, url in zip(pairs, _urls(args))
        )

    return policy


def _client(arg: str) -> str:
    if _LOOPBACK.fullmatch(arg):
        return arg
    return PLACEHOLDER_ADDRESS if _ADDRESS.fullmatch(arg) else PLACEHOLDER_NAME


def _name_test(args: Args) -> Args:
    """Only that it tests the client's name."""
    return ("%{REMOTE_HOST}",) if "remote_host" in " ".join(args).lower() else ()


def _condition(args: Args) -> Args:
    """Only that it tests the client's name, or a header that a proxy adds, or feeds a slow lane."""
    header = HEADER_TEST.search(" ".join(args))
    lane = tuple(x for x in args[1:] if x == f"{VARIABLE}={SUFFIX}")
    return lane + _name_test(args) + ((f"%{{HTTP:{header[1]}}}",) if header else ())


def _require(args: Args) -> Args:
    keywords = 2 if args[0].lower() == "not" else 1
    kind = "".join(args[keywords - 1 : keywords]).lower()
    rest = args[keywords:]
    if kind in ("ip", "host", "forward-dns"):
        rest = tuple(map(_client, rest))
    elif kind not in ("all", "method"):
        rest = _name_test(rest) or ((REDACTED,) if rest else ())
    return args[:keywords] + rest


def _allow_or_deny(args: Args) -> Args:
    def kind(arg: str) -> str:
        if arg.lower() in ("from", "all"):
            return arg
        return f"env={REDACTED}" if arg.lower().startswith("env=") else _client(arg)

    return tuple(map(kind, args))


def _without_token(found: re.Match[str]) -> str:
    return REDACTED if any(map(str.isdigit, found[1] or "")) else found[0]


def _log_format(args: Args) -> Args:
    return (
        tuple(_TOKEN.sub(_without_token, without_credentials(arg)) for arg in args[:1]) + args[1:2]
    )


def _log(args: Args) -> Args:
    target = PIPE if args[0].startswith("|") else without_login(args[0])
    layout = tuple(_log_format((arg,))[0] if "%" in arg else arg for arg in args[1:2])
    conditions = (arg if arg.startswith("env=") else f"expr={REDACTED}" for arg in args[2:3])
    return (target, *layout, *conditions)


def _php(args: Args) -> Args:
    return args if _PHP_SETTINGS.fullmatch(args[0]) else args[:1]


def _header(args: Args) -> Args:
    at = 2 if args[0].lower() in ("always", "onsuccess") else 1
    name = "".join(args[at : at + 1]).lower().rstrip(":")
    return args if name in _CACHING_HEADERS else ()


def _switch(args: Args) -> Args:
    return args if _SWITCHES.fullmatch(args[0]) else ()


def _redirect(args: Args) -> Args:
    """One that refuses, and so has no target; or that a whole site is redirected, but not where."""
    if args[-2:-1] == ("/",) and len(args) <= 3:
        return (*args[:-1], REDACTED)
    return args if len(args) <= 2 and re.fullmatch(_REFUSING_STATUS, args[0], re.I) else ()


def _leading_path(pattern: str) -> str:
    path = leading_path(pattern)
    return REDACTED if path == "/" else f"^{path}"


def _rewrite_rule(args: Args) -> Args:
    """The pattern of one that refuses, and the target of one that leads to a backend."""
    flags = "".join(args[2:]).strip("[]").split(",")
    if refusing := list(filter(_REFUSING_FLAG.fullmatch, flags)):
        refusing += (flag for flag in flags if flag.lower() in ("nc", "nocase"))
        return (args[0], "-", f"[{','.join(refusing)}]")
    if handlers := _urls(tuple(filter(_HANDLER.fullmatch, flags))):
        return (_leading_path(args[0]), "-", f"[{handlers[0]}]")
    if any(flag.lower() in ("p", "proxy") for flag in flags):
        return (_leading_path(args[0]), *_urls(args[1:2]), "[P]")
    if len(args) > 1 and _FASTCGI.fullmatch(args[1]):
        return (REDACTED, *_urls(args[1:2]))
    return _name_test(args)


# Lower-case names, or globs. The first entry that matches decides.
_TABLE: tuple[tuple[Policy, str], ...] = (
    # The MPM and connections.
    (_everything, "startservers startthreads minspare* maxspare* serverlimit threadlimit"),
    (_everything, "threadsperchild maxrequestworkers maxconnectionsperchild threadstacksize"),
    (_everything, "asyncrequestworkerfactor maxmemfree listen listenbacklog acceptfilter"),
    (_everything, "listencoresbucketsratio gracefulshutdowntimeout sendbuffersize"),
    (_everything, "receivebuffersize timeout keepalive* maxkeepaliverequests requestreadtimeout"),
    (_everything, "protocols* h2* limitrequest* rlimit* mutex acceptmutex extendedstatus"),
    # The server and its sections.
    (_everything, "loadmodule user group serverroot pidfile defaultruntimedir servertokens"),
    (_everything, "virtualhost namevirtualhost serveralias documentroot virtualdocumentroot"),
    (_everything, "alias aliasmatch scriptalias scriptaliasmatch userdir directoryindex"),
    (_everything, "directory directorymatch files filesmatch location locationmatch limit"),
    (_everything, "limitexcept ifmodule ifdefine ifversion iffile ifdirective ifsection"),
    (_everything, "options allowoverride allowoverridelist accessfilename fallbackresource"),
    (_everything, "hostnamelookups usecanonicalname enablesendfile enablemmap fileetag"),
    (_everything, "rewriteengine rewritebase rewriteoptions remoteipheader proxyprotocol"),
    (_everything, "remoteipproxyprotocol rpafenable rpaf_enable"),
    (_urls, "servername sethandler addhandler"),
    # Access.
    (_everything, "order satisfy authtype authmerging"),
    (_require, "require"),
    (_allow_or_deny, "allow deny"),
    (_redirect, "redirect redirectmatch redirectpermanent"),
    (_rewrite_rule, "rewriterule"),
    (_condition, "rewritecond setenvifexpr sslrequire if elseif"),
    # Logs.
    (_everything, "loglevel bufferedlogs"),
    (_log_format, "logformat errorlogformat"),
    (_log, "errorlog customlog transferlog globallog forensiclog"),
    # TLS, compression and caching.
    (_everything, "sslengine sslsessiontickets sslsessioncachetimeout sslusestapling sslprotocol"),
    (_everything, "sslcompression sslproxyengine sslverifyclient"),
    (_urls, "sslsessioncache sslstapling*"),
    (_everything, "deflate* brotli* addoutputfilter* setoutputfilter filterchain expires*"),
    (_first, "filterdeclare setenvif setenvifnocase"),
    (lambda args: args[:2], "filterprovider"),
    (_urls, "cache*"),
    (_header, "header"),
    (_switch, "setenv"),
    # Backends.
    (_parameters(_PROXY_PARAMETERS), "proxypass* proxyset balancermember proxy proxymatch"),
    (_everything, "proxytimeout proxyrequests proxypreservehost proxy*buffersize"),
    (_everything, "fcgid*processes* fcgid*timeout fcgid*lifetime fcgidmaxrequest* fcgidspawn*"),
    (_everything, "lsapi_backend_children rewriteloglevel"),
    (_everything, "maxprocesscount defaultmaxclassprocesscount spawnscore spawnscoreuplimit"),
    (_parameters(_WSGI_PARAMETERS), "wsgidaemonprocess wsgiscriptalias wsgiscriptaliasmatch"),
    (_everything, "wsgiprocessgroup wsgiapplicationgroup wsgirestrictembedded"),
    (_everything, "passengerenabled railsmax* railspoolidletime"),
    (_everything, "passengermax* passengermininstances passengerpoolidletime passengerthreadcount"),
    (_everything, "dav proxywebsocketfallbacktoproxyhttp"),
    (_everything, "secruleengine secrequestbodyaccess secresponsebodyaccess secdatadir"),
    (_php, "php_value php_flag php_admin_value php_admin_flag"),
)


@lru_cache(maxsize=4096)
def _policy(name: str) -> Policy | None:
    for policy, patterns in _TABLE:
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns.split()):
            return policy
    return None


def kept_arguments(name: str, args: Args) -> Args:
    policy = _policy(name)
    if not (policy and args):
        return ()
    if policy not in (_log, _log_format):  # A format is many words, and each is looked at there.
        args = tuple(map(without_login, args))
    return tuple(f"expr={REDACTED}" if x[:5].lower() == "expr=" else x for x in policy(args))
