"""Someone else's pending edit that would kill a server is refused before any reload."""

import pytest

from tests.apply.hosts import SITE, etc_state, outcome, pins
from tests.support.sandbox import ERROR_LOG, Sandbox

EDIT = "/etc/apache2/conf-enabled/pending.conf"
POOL = "/etc/php/{version}/fpm/pool.d/pending.conf"
NEW_POOL = "[pending]\npm = ondemand\npm.max_children = 1\n"
TLS = "<VirtualHost *:443>\nServerName new.test\nSSLEngine on\n{}</VirtualHost>\n"
PAIR = "SSLCertificateFile /etc/{}.crt\nSSLCertificateKeyFile /etc/{}.key\n"
SQUATTED = 8099
FAULTS = {
    "another's key": (EDIT, TLS.format(PAIR.format("b", "a")), 4, "does not belong to the key"),
    "another kind of key": (EDIT, TLS.format(PAIR.format("rsa", "a")), 4, "does not belong"),
    "no key": (EDIT, TLS.format("SSLCertificateFile /etc/b.crt\n"), 4, "not a whole PEM"),
    "no certificate": (EDIT, TLS.format(""), 3, "no SSLCertificateFile"),
    "no stapling cache": (EDIT, "SSLUseStapling on\n", 1, "needs an SSLStaplingCache"),
    "busy port": (EDIT, f"Listen {SQUATTED}\n", 1, f"port {SQUATTED} is in use"),
    "absent address": (EDIT, "Listen 192.0.2.1:81\n", 1, "not an address of this machine"),
    "log": (EDIT, "CustomLog /var/log common\n", 1, "it is a directory"),
    "pid file": (EDIT, "PidFile /run/gone/a.pid\n", 1, "/run/gone does not exist"),
    "socket": (POOL, "listen = /run/gone/a.sock\nuser = www-data\n", 4, "/run/gone does not exist"),
    "pool port": (POOL, f"listen = 127.0.0.1:{SQUATTED}\nuser = www-data\n", 4, "is in use"),
    "pool user": (POOL, "listen = /run/php/a.sock\nuser = gone\n", 5, "there is no such user"),
}


def new_pair(box, name, *kind):
    kind = kind or ("ec", "-pkeyopt", "ec_paramgen_curve:P-256")
    files = ("-keyout", f"/etc/{name}.key", "-out", f"/etc/{name}.crt")
    box.run("openssl", "req", "-x509", "-nodes", "-newkey", *kind, *files, "-subj", "/CN=a.test")


@pytest.fixture(scope="module")
def applied(tmp_path_factory):
    """A server with one apply to roll back, and the options for another."""

    def plan(number):
        sections = {"apache": {"Timeout": number}, "php_fpm": {"www": {"pm.max_children": number}}}
        return pins(tmp_path_factory.mktemp("plan"), **sections)

    with Sandbox(php="fpm") as box, box.socket() as squatter:
        squatter.bind(("127.0.0.1", SQUATTED))
        squatter.listen()
        box.enable("ssl", "socache_shmcb")
        new_pair(box, "a")
        new_pair(box, "b")
        new_pair(box, "rsa", "rsa:2048")
        box.write(SITE, TLS.format(PAIR.format("a", "a")).replace("new.", "a."), append=True)
        box.start()
        outcome(box, "apply", *plan(7))
        yield box, plan(8)


def assert_refused(box, commands, *words):
    def state():
        return etc_state(box), box.apache_pid, box.fpm_pid, box.read(ERROR_LOG).count("resuming")

    before = state()
    for command in commands:
        refused = outcome(box, *command, status=3)
        assert refused["result"] == "refused"
        assert all(word in refused["error"] for word in words), refused["error"]
    assert state() == before


@pytest.mark.parametrize("fault", FAULTS)
def test_a_pending_edit_is_refused_with_its_file_line_and_cause(applied, fault):
    (box, _), (path, text, line, cause) = applied, FAULTS[fault]
    text, path = NEW_POOL * (path == POOL) + text, path.format(version=box.php_version)
    box.write(path, text)
    try:
        assert_refused(box, [("rollback",)], f"{path}:{line}: ", cause)
    finally:
        box.path(path).unlink()


def test_a_certificate_replaced_without_its_key_stops_apply_and_rollback(applied):
    box, plan = applied
    own = box.read("/etc/a.crt")
    box.write("/etc/a.crt", box.read("/etc/b.crt"))
    try:
        cause = "/etc/a.crt does not belong to the key /etc/a.key"
        assert_refused(box, [("apply", *plan), ("rollback",)], "000-default.conf:", cause)
    finally:
        box.write("/etc/a.crt", own)


def test_sound_pending_edits_pass(applied):
    box, plan = applied
    pool = POOL.format(version=box.php_version)
    box.write("/etc/both.pem", box.read("/etc/rsa.crt") + box.read("/etc/rsa.key"))
    box.write(EDIT, "Listen 127.0.0.1:81\n" + TLS.format("SSLCertificateFile /etc/both.pem\n"))
    box.write(pool, f"{NEW_POOL}listen = 127.0.0.1:9001\nuser = www-data\n")
    try:
        outcome(box, "apply", *plan)
        outcome(box, "rollback")
        assert box.get("/", port=81).status == 200
    finally:
        box.path(EDIT).unlink()
        box.path(pool).unlink()
