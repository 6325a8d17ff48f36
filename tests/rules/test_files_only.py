"""What a copy's lines prove is reported, with no machine, logs or other files to go by."""

import pytest

from tests.support.advice import POOL, assert_a_snapshot_agrees, pool
from tests.support.trees import write_tree
from tuner.advice.pipeline import probe_and_advise
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.model.units import GIB

RHEL = "etc/httpd/conf/httpd.conf"
NO_MODULES = "ServerRoot /etc/httpd\nListen 80\nInclude conf.modules.d/*.conf\n"
PROXY = ("proxy", "proxy_http")
SITE = "/etc/apache2/sites-enabled/000-default.conf"
FPM = "SetHandler proxy:unix:/run/php/www.sock|fcgi://localhost\n"


def whole(text="", modules=(), mpm="event"):
    names = (f"mpm_{mpm}", "authz_core", "reqtimeout", *modules)
    loads = "".join(f"LoadModule {x}_module modules/mod_{x}.so\n" for x in names)
    return {RHEL: f"ServerRoot /etc/httpd\nListen 80\n{loads}{text}"}


def partial(text=""):
    return {RHEL: NO_MODULES + text}


@pytest.fixture
def copy(tmp_path_factory):
    """The findings of one rule on these files, read as a root or as a repository."""

    def findings(rule_id, files, *, as_repository=False, **options):
        root = tmp_path_factory.mktemp("copy")
        write_tree(root, {".git/HEAD": "", **files})
        where = Selection(config=str(root / RHEL)) if as_repository else Selection(root=str(root))
        advice = probe_and_advise(where, Options(only=(rule_id,), **options))[1]
        assert not advice.plan.crashed
        assert_a_snapshot_agrees(advice)
        return [x.finding for x in advice.plan.items]

    return findings


class TestFewWorkers:
    RULE = "few-workers"

    @pytest.mark.parametrize(
        ("files", "words"),
        [
            (partial("MaxClients 1\n"), "1 request at a time, if the MPM is prefork."),
            (whole("MaxRequestWorkers 4\n", mpm="prefork"), "4 requests at a time."),
            (
                {**partial(), POOL: pool(1, mode="static")},
                "pm.max_children = 1",
            ),
        ],
    )
    def test_fires(self, copy, files, words):
        (finding,) = copy(self.RULE, files)

        assert words in finding.why

    def test_fires_where_memory_would_hold_more(self, server):
        assert server("MaxRequestWorkers 2\n", mpm="prefork").check(self.RULE).items

    @pytest.mark.parametrize(
        "files",
        [
            whole("MaxRequestWorkers 6\n", mpm="prefork"),
            whole("MaxRequestWorkers 1\n"),  # Event rounds it up.
            whole("MaxRequestWorkers 4\nRemoteIPHeader X-Real-IP\n", ["remoteip"], "prefork"),
            {**whole(), POOL: pool(1, mode="static")},  # Nothing leads to the pool.
            partial("MaxRequestWorkers ${WORKERS}\n"),
        ],
    )
    def test_quiet(self, copy, files):
        assert not copy(self.RULE, files)

    def test_quiet_where_the_sizing_raises_it(self, server):
        host = server("MaxRequestWorkers 2\n", mpm="prefork")

        assert not host.check(self.RULE, concurrency=50).items


class TestOpenProxy:
    RULE = "open-proxy"
    ON = "ProxyRequests On\n"

    @pytest.mark.parametrize(
        "guard",
        [
            "",
            "<Proxy *>\nRequire all granted\n</Proxy>\n",
            "<Proxy *>\nOrder deny,allow\nDeny from all\nAllow from all\n</Proxy>\n",
            "<Location /status>\nRequire local\n</Location>\n",
        ],
    )
    def test_fires(self, copy, guard):
        assert copy(self.RULE, whole(self.ON + guard, (*PROXY, "access_compat")))

    def test_fires_with_a_caveat_where_files_are_missing(self, copy):
        assert "Unless a file that is not here" in copy(self.RULE, partial(self.ON))[0].why

    @pytest.mark.parametrize(
        "text",
        [
            "ProxyRequests Off\n",
            f"{ON}<VirtualHost *:80>\nProxyRequests Off\n</VirtualHost>\n",
            f"{ON}<Proxy *>\nRequire ip 10.0.0.0/8\n</Proxy>\n",
            f"{ON}<Proxy *>\n<RequireAll>\nRequire valid-user\n</RequireAll>\n</Proxy>\n",
            f"{ON}<Proxy *>\nDeny from all\n</Proxy>\n",
        ],
    )
    def test_quiet(self, copy, text):
        assert not copy(self.RULE, whole(text, PROXY))

    def test_httpd_then_fetches_any_address(self, sandbox):
        box = sandbox(mpm="event")
        box.enable(*PROXY)
        box.write("/var/www/other/index.html", "other")
        other = "Listen 81\n<VirtualHost *:81>\nDocumentRoot /var/www/other\n</VirtualHost>\n"
        box.write(SITE, f"{other}<VirtualHost *:80>\n{self.ON}</VirtualHost>\n")
        box.start()

        assert box.get("http://127.0.0.1:81/index.html").body == b"other"


class TestPhpTimeLimit:
    RULE = "php-time-limit"

    def test_fires(self, copy):
        files = {**whole(modules=["php"], mpm="prefork"), "etc/php.ini": "max_execution_time = 0\n"}

        assert copy(self.RULE, files)[0].evidence[0].file == "/etc/php.ini"

    @pytest.mark.parametrize("value", ["30", "$LIMIT", "${LIMIT}"])
    def test_quiet(self, copy, value):
        assert not copy(self.RULE, {**partial(), "php/php.ini": f"max_execution_time = {value}\n"})

    def test_quiet_where_the_pool_ends_requests(self, copy):
        ends = pool() + "request_terminate_timeout = 60\n"
        files = {**partial(), POOL: ends, "php/php.ini": "max_execution_time = 0\n"}

        assert not copy(self.RULE, files)


LOOSE = [
    ("opcache", "opcache.enable = 0\n"),
    ("opcache", "opcache.enable = Off\n"),
    ("xdebug", "zend_extension = xdebug.so\n"),
    ("xdebug", "xdebug.mode = debug\n"),
    ("php-memory-limit", "memory_limit = -1\n"),
    ("php-memory-limit", "memory_limit = 8G\n"),
]


@pytest.mark.parametrize("as_repository", [False, True])
@pytest.mark.parametrize(("rule_id", "line"), LOOSE)
def test_an_ini_file_beside_the_configuration_is_read(copy, rule_id, line, as_repository):
    files = {**partial(), "docker/php/site.ini": line}

    (finding,) = copy(rule_id, files, as_repository=as_repository)

    assert finding.evidence[0].file.endswith("docker/php/site.ini")
    assert finding.steps[0].startswith("If the live site reads this file")


@pytest.mark.parametrize("size", [{}, {"memory_bytes": 2 * GIB}])
def test_a_limit_is_reported_once_with_or_without_a_size_of_memory(copy, size):
    files = {**partial(), POOL: pool(), "etc/php/8.2/fpm/php.ini": "memory_limit = -1\n"}

    assert len(copy("php-memory-limit", files, **size)) == 1


@pytest.mark.parametrize(
    "files",
    [
        {**partial(), "etc/php/8.2/cli/php.ini": "opcache.enable = 0\n"},
        {**partial(), "php/php-dev.ini": "opcache.enable = 0\n"},
        {**partial(), "vendor/php/php.ini": "opcache.enable = 0\n"},
        {**partial(), "php/php.ini": "opcache.enable=0\n", "php/conf.d/a.ini": "opcache.enable=1"},
        {**whole(), "php/php.ini": "opcache.enable = 0\n"},  # This Apache runs no PHP.
    ],
)
def test_an_ini_line_that_serves_no_site_is_left_alone(copy, files):
    assert not copy("opcache", files)


@pytest.mark.parametrize("value", ["$CACHE", "${CACHE}", "{{ cache }}", "__CACHE__"])
def test_a_placeholder_in_an_ini_file_is_not_a_value(copy, value):
    assert not copy("opcache", {**partial(), "php/php.ini": f"opcache.enable = {value}\n"})


def test_a_loose_pool_is_refused_only_where_it_gives_every_size(copy):
    def errors(text):
        return [x.why for x in copy("config-error", {**partial(), "php/www.conf": text})]

    assert errors(pool(5, high=8)) == [
        "The cause: pool www: pm.max_spare_servers (8) must not be above pm.max_children (5)."
    ]
    assert not errors(pool())
    assert not errors("[www]\npm = dynamic\npm.max_children = 5\n")


@pytest.mark.parametrize(
    ("rule_id", "faulty", "sound"),
    [
        ("child-churn", "MaxRequestsPerChild 20", "MaxRequestsPerChild 500"),
        ("keepalive", "KeepAliveTimeout 60", "KeepAlive Off\nKeepAliveTimeout 60"),
        ("keepalive", "KeepAliveTimeout 60", "KeepAliveTimeout 5"),
        ("mpm-clamped", "MaxRequestWorkers 1000", "MaxRequestWorkers 400"),
        ("mpm-clamped", "MaxRequestWorkers 1000", "ServerLimit 40\nMaxRequestWorkers 1000"),
    ],
)
def test_what_is_a_fault_whatever_the_mpm_needs_none(copy, rule_id, faulty, sound):
    assert copy(rule_id, partial(f"{faulty}\n"))
    assert not copy(rule_id, partial(f"{sound}\n"))


def test_a_written_keep_alive_timeout_counts_though_a_file_is_missing(copy):
    files = whole("KeepAliveTimeout 30\nInclude conf/lost.conf\n", mpm="prefork")

    (finding,) = copy("keepalive", files)
    assert finding.title == "Idle connections hold prefork workers"
    assert "If there is one, skip this" in finding.why  # A copy cannot rule a balancer out.


def test_a_long_timeout_is_pointed_out_beside_a_backend_but_not_a_stream(copy):
    text = "Timeout 1200\nProxyPass / {}://127.0.0.1:8080/\n"

    (finding,) = copy("request-timeout", partial(text.format("http")))
    assert (finding.changes, finding.evidence[0].line) == ((), 4)
    assert not copy("request-timeout", partial(text.format("ws")))


def test_one_file_of_a_module_directory_is_not_all_of_it(copy):
    files = {
        **partial(FPM),
        "etc/httpd/conf.modules.d/00-mpm.conf": "LoadModule mpm_event_module modules/a.so\n",
        "etc/php-fpm.d/www.conf": pool() + "request_terminate_timeout = 300\n",
    }

    assert not copy("slow-clients", files)
    assert copy("proxy-timeout", files)[0].title == "Apache gives up on PHP before PHP does"


@pytest.mark.parametrize(
    "path", ["etc/httpd/conf.d/site.conf", "etc/apache2/sites-enabled/site.conf"]
)
def test_files_without_their_main_file_are_not_a_fresh_install(copy, path):
    files = {path: "LogLevel debug\nErrorLog ${APACHE_LOG_DIR}/error.log\n"}

    assert copy("log-level", files)
    assert not copy("config-error", files)


BACKEND = "ProxyPass / http://127.0.0.1:8080/\n"
OVERRIDES = "<Directory /srv>\nAllowOverride All\n</Directory>\n"


@pytest.mark.parametrize(
    ("files", "is_proven"),
    [
        (whole(BACKEND, PROXY), True),
        (whole(BACKEND + OVERRIDES, PROXY), True),
        (whole(BACKEND, (*PROXY, "deflate")), True),
        (whole(BACKEND + OVERRIDES, (*PROXY, "deflate")), False),
        (whole(f"{BACKEND}SetOutputFilter DEFLATE\n", (*PROXY, "deflate")), False),
        (partial(BACKEND), False),
        (whole(), False),  # Nobody has added a site.
    ],
)
def test_no_compression_is_reported_where_the_lines_prove_it(copy, files, is_proven):
    assert bool(copy("compression", files)) == is_proven


def test_a_php_site_on_prefork_is_offered_event(copy):
    (finding,) = copy("mpm-choice", whole(modules=["php"], mpm="prefork"))

    assert "not installed" not in finding.obstacle
    assert not copy("mpm-choice", whole(mpm="prefork"))


MOD_PHP = "LoadModule php_module /usr/lib/apache2/modules/libphp8.1.so\n"
ENDLESS = "max_execution_time = 0\n"


@pytest.mark.parametrize(
    ("path", "is_read"),
    [
        ("php/8.1/apache2/php.ini", True),
        ("php81/php.ini", True),
        ("php8/php.ini", True),
        ("config/php.ini", True),
        ("php/7.4/apache2/php.ini", False),
        ("php/8.2/apache2/php.ini", False),
        ("php7/php.ini", False),
        ("php/8.1/fpm/php.ini", False),
    ],
)
def test_the_ini_file_of_another_php_is_left_alone(copy, path, is_read):
    files = {**whole(MOD_PHP, mpm="prefork"), path: "opcache.enable = 0\n"}

    assert bool(copy("opcache", files)) is is_read


def test_mod_phps_ini_file_is_left_alone_once_php_fpm_has_taken_over(copy):
    files = whole(FPM, modules=("proxy", "proxy_fcgi"))

    assert copy("opcache", {**files, "php/8.1/fpm/php.ini": "opcache.enable = 0\n"})
    assert not copy("opcache", {**files, "php/8.1/apache2/php.ini": "opcache.enable = 0\n"})


@pytest.mark.parametrize(
    ("files", "is_endless"),
    [
        (partial(), True),
        (partial("php_value max_execution_time 60\n"), False),
        ({**partial(), "php/www.conf": "[www]\nphp_value[max_execution_time] = 60\n"}, False),
        ({**partial(), "php/www.conf": "[www]\nrequest_terminate_timeout = 60s\n"}, False),
        ({**partial(), "php/www.conf": "[www]\nrequest_terminate_timeout = 0\n"}, True),
    ],
)
def test_an_ini_line_that_another_file_beats_is_left_alone(copy, files, is_endless):
    assert bool(copy("php-time-limit", {**files, "php/php.ini": ENDLESS})) is is_endless


@pytest.mark.parametrize(("seconds", "is_endless"), [(60, False), (0, True)])
def test_a_site_may_give_the_time_limit_that_php_ini_lacks(copy, seconds, is_endless):
    site = f"<VirtualHost *:80>\nphp_admin_value max_execution_time {seconds}\n</VirtualHost>\n"
    files = {**whole(MOD_PHP + site, mpm="prefork"), "etc/php/8.1/apache2/php.ini": ENDLESS}

    assert bool(copy("php-time-limit", files)) is is_endless


def test_xdebug_in_a_loose_file_is_minor(copy):
    (finding,) = copy("xdebug", {**partial(), "php/xdebug.ini": "xdebug.mode = debug\n"})

    assert finding.minor


@pytest.mark.parametrize(("directory", "adds_up"), [("php/pool.d", True), ("php", False)])
def test_loose_pool_files_may_be_alternatives(copy, directory, adds_up):
    files = {
        f"{directory}/www-large.conf": pool(50, high=8),
        f"{directory}/www-small.conf": "[www]\npm.max_children = 5\n",
    }

    assert bool(copy("config-error", {**partial(), **files})) is adds_up


@pytest.mark.parametrize(("header", "is_ours"), [("", True), ("# Generated by cPanel\n", False)])
def test_a_panels_own_proxy_lines_are_left_alone(copy, header, is_ours):
    text = whole("ProxyPass /whm http://127.0.0.1:2086 max=1 retry=0\n", modules=PROXY)[RHEL]

    assert bool(copy("proxy-pool", {RHEL: header + text})) is is_ours


def test_a_panels_own_websockets_do_not_excuse_an_endless_timeout(copy):
    text = whole("Timeout 600000\nProxyPass /ws ws://127.0.0.1:2082\n", modules=PROXY)[RHEL]

    assert copy("request-timeout", {RHEL: f"# Generated by cPanel\n{text}"})
    assert not copy("request-timeout", {RHEL: text})


@pytest.mark.parametrize(("wait_s", "words"), [(600, "= 600."), (600000, "slowest page needs.")])
def test_an_endless_wait_is_not_offered_as_phps_limit(copy, wait_s, words):
    apache = whole(f"Timeout {wait_s}\n{FPM}", modules=("proxy", "proxy_fcgi"))
    files = {**apache, POOL: pool(), "etc/php/8.2/fpm/php.ini": ENDLESS}

    assert copy("proxy-timeout", files)[0].steps[0].endswith(words)


@pytest.mark.parametrize(("written", "is_minor"), [(410, True), (800, False)])
def test_a_clamp_that_costs_few_workers_is_minor(copy, written, is_minor):
    (finding,) = copy("mpm-clamped", whole(f"MaxRequestWorkers {written}\n"))

    assert finding.minor is is_minor


@pytest.mark.parametrize(("extension", "is_cache"), [("apc.so", True), ("apcu.so", False)])
def test_an_older_php_may_have_another_opcode_cache(copy, extension, is_cache):
    apache = whole("LoadModule php5_module modules/libphp5.so\n", mpm="prefork")
    files = {**apache, "etc/php.ini": "", "etc/php.d/a.ini": f"extension={extension}\n"}

    assert bool(copy("opcache", files)) is not is_cache


@pytest.mark.parametrize("size", [{}, {"memory_bytes": GIB}])
def test_few_workers_asks_only_for_what_is_missing(copy, size):
    (finding,) = copy("few-workers", whole("MaxRequestWorkers 4\n", mpm="prefork"), **size)

    assert ("--memory" in finding.steps[0]) is not bool(size)
