import pytest

from tests.probe.machines import copied, process, running, sample
from tests.support.advice import pool
from tests.support.probing import facts_inside
from tests.support.programs import require
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.config import Config, Directive
from tuner.model.units import GIB, MIB
from tuner.model.unknown import Unknown
from tuner.probe.runtimes.fpm.masters import read_fpms
from tuner.probe.runtimes.php.ini import read_mod_php_ini

POOL = "[www]\nuser = web\nlisten = 9000\npm = static\npm.max_children = 5\n"
MAIN = "/etc/php-fpm.conf"


@pytest.mark.parametrize(
    ("home", "scanned", "name", "version"),
    [
        ("/etc/php/7.4/fpm", "/etc/php/7.4/fpm/conf.d", "php7.4-fpm", "7.4"),
        ("/etc", "/etc/php.d", "php-fpm", None),
        ("/etc/opt/remi/php81", "/etc/opt/remi/php81/php.d", "php81-php-fpm", "8.1"),
        ("/etc/php8/fpm", "/etc/php8/conf.d", "php-fpm", None),
        ("/etc/php83", "/etc/php83/conf.d", "php-fpm83", "8.3"),
        ("/etc/php", "/etc/php/conf.d", "php-fpm", None),
        ("/etc/php/fpm-php8.2", "/etc/php/fpm-php8.2/ext-active", "php-fpm@8.2", "8.2"),
        ("/usr/local/etc", "/usr/local/etc/php/conf.d", "php-fpm", None),
        ("/usr/local/etc", "/usr/local/etc/php", "php_fpm", None),
        ("/opt/bitnami/php/etc", "/opt/bitnami/php/etc/conf.d", "php-fpm", None),
        (
            "/opt/cpanel/ea-php82/root/etc",
            "/opt/cpanel/ea-php82/root/etc/php.d",
            "ea-php82-php-fpm",
            "8.2",
        ),
        ("/opt/plesk/php/8.3/etc", "/opt/plesk/php/8.3/etc/php.d", "plesk-php83-fpm", "8.3"),
    ],
)
def test_layouts(tmp_path, home, scanned, name, version):
    files = {f"{home}/php-fpm.conf": POOL, f"{scanned}/a.ini": "memory_limit = 1G"}
    if name == "php_fpm":
        files["/usr/local/etc/rc.d/php_fpm"] = ""

    (fpm,) = read_fpms(copied(tmp_path, files))

    assert (fpm.name, fpm.version, fpm.ini_directory, fpm.problems) == (name, version, scanned, ())
    assert fpm.pools[0].setting("memory_limit").effective == str(GIB)
    assert isinstance(fpm.service, Unknown)


def test_running_masters_come_first_and_other_containers_not_at_all(tmp_path):
    files = {f"/etc/php/{v}/fpm/php-fpm.conf": POOL for v in ("5.6", "7.4", "8.2")}
    files.update({f"/usr/sbin/php-fpm{v}": "" for v in ("7.4", "8.2")})
    for pid, device in (("self", "8:1"), (10, "8:1"), (11, "8:1"), (20, "0:77")):
        files[f"/proc/{pid}/mountinfo"] = f"1 0 {device} / / rw - x x rw"
        files[f"/proc/{pid}/status"] = "VmRSS: 4 kB"
    processes = [
        process(10, "php-fpm8.2", "php-fpm: master process (/etc/php/8.2/fpm/php-f"),
        process(11, "php-fpm8.2", "php-fpm:", "pool", "www", "", parent_pid=10),
        process(12, "sh", "sh", "-c", "php job", parent_pid=10),
        process(20, "php-fpm7.4", "php-fpm: master process (/etc/php/7.4/fpm/php-fpm.conf)"),
    ]

    active, stopped = read_fpms(running(tmp_path, files, processes))

    assert (active.name, [w.pid for w in active.pools[0].workers]) == ("php8.2-fpm", [11])
    assert (stopped.name, stopped.service) == ("php7.4-fpm", None)


def test_a_program_that_others_can_replace_is_not_offered_for_running(tmp_path):
    host = running(tmp_path, {MAIN: POOL, "/usr/sbin/php-fpm": ""})
    (tmp_path / "usr/sbin").chmod(0o777)
    host.query = lambda argv: pytest.fail(f"ran {argv}")

    assert read_fpms(host)[0].binary is None


def test_variables_come_from_the_unit_or_are_unknown(tmp_path):
    files = {
        MAIN: POOL + "pm.max_requests = ${KNOWN}\npm.max_children = ${HIDDEN}\n",
        "/usr/lib/systemd/system/php-fpm.service": "[Service]\nEnvironment=KNOWN=7\n",
    }

    (fpm,) = read_fpms(copied(tmp_path, files))

    assert (fpm.pools[0].setting("pm.max_requests").number, fpm.problems) == (7, ())
    assert "HIDDEN" in fpm.pools[0].setting("pm.max_children").number.reason


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("# hunter2", "starts with `;`"),
        ("hunter2 = 1", "unknown setting"),
        ("pm.max_childs = 1", "did you mean pm.max_children"),
        ("env[KEY] = hunter2=", "needs quotes"),
        ("pm.max_children = 0", "at least 1"),
        (f"include = {MAIN}", "nest"),
    ],
)
def test_a_refusal_names_its_line_and_no_secret(tmp_path, line, cause):
    (fpm,) = read_fpms(copied(tmp_path, {MAIN: POOL + line}))

    (problem,) = fpm.problems
    assert (str(problem.origin), problem.fatal, cause in problem.cause) == (f"{MAIN}:6", True, True)
    assert "hunter2" not in repr(fpm)


def test_a_directory_missing_from_a_copy_is_no_fault_of_the_server(tmp_path):
    (fpm,) = read_fpms(copied(tmp_path, {MAIN: "include = /etc/php-fpm.d/*.conf"}))

    assert ("not in the copy" in fpm.pools.reason, fpm.problems) == (True, ())


def test_an_include_that_cannot_be_read_makes_the_pools_unknown(tmp_path):
    host = copied(tmp_path, {MAIN: POOL + "include = /big.conf", "/big.conf": b"\n" * 9 * MIB})

    (fpm,) = read_fpms(host)

    assert fpm.unread == (fpm.pools,)
    assert "limit of 8 MiB" in fpm.pools.reason


@pytest.mark.parametrize(
    ("written", "effective"),
    [("-1", -1), ("256m", 256 * MIB), ("1.5G", GIB), ('"0x10M"', 16 * MIB), ("4194304", 4 * MIB)],
)
def test_memory_limit_in_bytes(tmp_path, written, effective):
    (fpm,) = read_fpms(copied(tmp_path, {MAIN: POOL, "/etc/php.ini": f"memory_limit={written}"}))

    assert fpm.ini["memory_limit"].number == effective


def test_a_limit_that_php_misreads_is_unknown(tmp_path):
    (fpm,) = read_fpms(copied(tmp_path, {MAIN: POOL, "/etc/php.ini": "memory_limit=512MB"}))

    assert "512 bytes" in fpm.ini["memory_limit"].effective.reason


def test_without_an_ini_file_there_are_defaults_and_no_word_on_opcache(tmp_path):
    (fpm,) = read_fpms(copied(tmp_path, {MAIN: POOL}))

    assert (fpm.ini["memory_limit"].value, fpm.ini["memory_limit"].number) == (None, 128 * MIB)
    assert "zend_extension.opcache" not in fpm.ini


@pytest.mark.parametrize(("name", "mode"), [("fastpress", "dynamic"), ("casjay", "ondemand")])
def test_samples(shared, tmp_path, name, mode):
    files = {
        MAIN: sample(shared, "php-fpm/fastpress-php-fpm.conf"),
        "/etc/php-fpm.d/www.conf": sample(shared, f"php-fpm/{name}-www.conf"),
    }

    (fpm,) = read_fpms(copied(tmp_path, files))

    (pool,) = fpm.pools
    assert (pool.setting("pm").effective, pool.setting("pm.max_children").number) == (mode, 50)
    assert (fpm.settings["error_log"].effective, fpm.problems) == ("/var/log/php-fpm/error.log", ())


def apache(*lines):
    directives = tuple(
        Directive(name, tuple(args), "/httpd.conf", number, number, number, number)
        for number, (name, *args) in enumerate(map(str.split, lines), 1)
    )
    return Config("/httpd.conf", "/etc/httpd", (2, 4), "prefork", ("php_module",), directives, ())


@pytest.mark.parametrize(
    ("library", "home", "scanned"),
    [
        (
            "/usr/lib/apache2/modules/libphp8.2.so",
            "/etc/php/8.2/apache2",
            "/etc/php/8.2/apache2/conf.d",
        ),
        ("modules/libphp.so", "/etc", "/etc/php.d"),
        ("modules/mod_php83.so", "/etc/php83", "/etc/php83/conf.d"),
        ("/usr/lib64/apache2/mod_php8.so", "/etc/php8/apache2", "/etc/php8/conf.d"),
        ("/usr/lib/apache2/modules/libphp.so", "/usr/local/etc/php", "/usr/local/etc/php/conf.d"),
    ],
)
def test_mod_php_layouts(tmp_path, library, home, scanned):
    files = {
        f"{home}/php.ini": "memory_limit = 64M\nopcache.enable = Off\n",
        f"{scanned}/10-opcache.ini": "zend_extension=opcache.so\nmemory_limit = 96M",
        f"{scanned}/20.ini.bak": "memory_limit = 1G",
    }

    ini = read_mod_php_ini(
        copied(tmp_path, files), VirtualHosts(apache(f"loadmodule php_module {library}"))
    )

    assert (ini["memory_limit"].value, ini["memory_limit"].shadows[0].value) == ("96M", "64M")
    assert (ini["zend_extension.opcache"].effective, ini["opcache.enable"].effective) == ("On", "0")


def test_apache_chooses_the_ini_file_and_overrides_it(tmp_path):
    files = {"/etc/php.ini": "post_max_size = 1M", "/srv/php.ini": "post_max_size = 3M"}
    files["/etc/php.d/20-curl.ini"] = "extension=curl"
    config = apache("phpinidir /srv/", "php_admin_value memory_limit 1G", "php_value key hunter2")

    ini = read_mod_php_ini(copied(tmp_path, files), VirtualHosts(config))

    assert (ini["post_max_size"].number, str(ini["memory_limit"].origin)) == (
        3 * MIB,
        "/httpd.conf:2",
    )
    assert ini["zend_extension.opcache"].effective == "Off"
    assert "hunter2" not in repr(ini)


@pytest.mark.parametrize(
    ("lines", "value"),
    [
        ("<Directory /a>\nphp_admin_value memory_limit 1024M\n</Directory>", "1024M"),
        ("<VirtualHost *>\nphp_value memory_limit -1\n</VirtualHost>", "-1"),
        ("<VirtualHost *>\nphp_value memory_limit 64M\n</VirtualHost>", "256M"),
    ],
)
def test_mod_php_counts_the_largest_memory_limit(server, lines, value):
    host = server(f"php_value memory_limit 256M\n{lines}\n", mpm="prefork", php="mod_php")

    assert host.subject().facts.apache.php_ini["memory_limit"].value == value


def test_a_pool_keeps_its_own_execution_time(server):
    text = pool() + "php_admin_value[max_execution_time] = 600\n" + pool(name="b")
    (fpm,) = (
        server(php="fpm", files={"/etc/php/8.2/fpm/pool.d/www.conf": text}).subject().facts.fpms
    )

    assert [x.setting("max_execution_time").effective for x in fpm.pools] == ["600", None]


@pytest.mark.parametrize(
    ("version", "line", "causes"),
    [
        ("7.4", "pm.status_listen = 9001", ["pm.status_listen needs PHP 8.0 or later"]),
        ("8.0", "pm.status_listen = 9001", []),
        ("8.1", "access.suppress_path[] = /a", ["access.suppress_path needs PHP 8.2 or later"]),
    ],
)
def test_a_setting_of_a_later_php_is_refused(tmp_path, version, line, causes):
    files = {f"/etc/php/{version}/fpm/php-fpm.conf": f"{POOL}{line}\n"}
    files[f"/usr/sbin/php-fpm{version}"] = ""

    (fpm,) = read_fpms(copied(tmp_path, files))

    assert [problem.cause for problem in fpm.problems] == causes


def test_a_master_with_a_private_etc_is_not_this_machines(sandbox):
    box = sandbox(mpm="event")
    private = "cp -a /etc/php /tmp/php && mount --bind /tmp/php /etc/php && mkdir -p /run/php"
    box.run("unshare", "-m", "sh", "-c", f"{private} && {require('php-fpm')} -D >/dev/null 2>&1")

    assert "master process" in box.run("ps", "ax").stdout
    assert [fpm.service for fpm in facts_inside(box).fpms] == [None]


def test_a_prefix_that_the_title_hides_is_no_refusal(sandbox):
    box = sandbox(php="fpm")
    box.write("/srv/s/fpm.conf", "error_log = /srv/s/log\ninclude = pools/*.conf\n")
    pool = "[a]\nuser = www-data\nlisten = /run/a.sock\npm = static\npm.max_children = 1\n"
    box.write("/srv/s/pools/a.conf", pool)
    box.run(box.php_fpm, "--prefix", "/srv/s", "--fpm-config", "/srv/s/fpm.conf", "--daemonize")

    assert "would refuse" not in box.tuner("recommend", "--only", "config-error").stdout
