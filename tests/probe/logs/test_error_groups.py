import json
import os
from datetime import timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.probe.logs.lines import T0, line, read
from tests.probe.logs.test_errors import CLIENT, FPM, NEW, OLD, WORKERS
from tests.support.advice import POOL, pool
from tuner.formats.snapshot.store import dump_snapshot
from tuner.probe.logs import error_groups
from tuner.probe.logs.masking import masked
from tuner.probe.logs.read import read_logs
from tuner.report.logs import logs_text

LOOP = "AH00125: Request exceeded the limit of 10 subrequest nesting levels"
FCGI = NEW.replace("core", "proxy_fcgi") + CLIENT + "AH01071: Got error '"
FATAL = "PHP Fatal error:  Uncaught Error: Call to undefined function f() in /srv/a.php:3"
PHP = "[14-Nov-2023 22:13:20 UTC] "
NOISE = [
    NEW + CLIENT + "AH01630: client denied by server configuration: /var/www/.env",
    NEW + CLIENT + "AH10244: invalid URI path (/cgi-bin/.%2e/bin/sh)",
    NEW + CLIENT + "AH01618: user root not found: /admin",
    NEW.replace("core", "php") + CLIENT + "script '/var/www/AH00125: x.php' not found or unable",
    OLD + CLIENT + "File does not exist: /var/www/favicon.ico",
    NEW + CLIENT + '[client 203.0.113.9] ModSecurity: Access denied with code 403 [id "1"]',
    FCGI + "Primary script unknown'",
    FCGI + "PHP message: PHP Deprecated:  Old in /srv/a.php on line 3'",
    FCGI
    + 'PHP message: PHP Fatal error:  Uncaught Error: Undefined constant "ABSPATH" in /a.php:3',
    NEW.replace("error", "notice") + "AH00493: SIGUSR1 received.  Doing graceful restart",
    NEW.replace("error", "warn") + "AH01909: a:443:0 server certificate does NOT include an ID",
    "AH00558: apache2: Could not reliably determine the server's fully qualified domain name",
    "[14-Nov-2023 22:13:20] NOTICE: Reloading in progress ...",
    NEW.replace("core", "wsgi") + "Not Found: /favicon.ico",
    "1700000000.0 web kernel: ACPI Error: AE_NOT_FOUND",
]


@pytest.mark.parametrize(
    ("text", "module", "level", "message"),
    [
        (NEW + CLIENT + LOOP + ", referer: http://x/?a=b", "core", "error", LOOP),
        (OLD + "(5)Input/output error: odd thing", "", "error", "odd thing (Input/output error)"),
        (OLD + "proxy: odd", "proxy", "error", "proxy: odd"),
        (NEW.replace("core", "wsgi") + "KeyError: 'a'", "script", "error", "KeyError: *"),
        (NEW.replace("core:error", "md:emerg") + "AH10073: no", "md", "crit", "AH10073: no"),
        (FCGI + f"PHP message: PHP Notice:  x; PHP message: {FATAL}\\nStack trace:\\n#0 f('pw')'",
         "php", "error", FATAL.replace("  ", " ")),
        (PHP + "PHP Warning:  No in /srv/a.php on line 7", "php", "warn",
         "PHP Warning: No in /srv/a.php:7"),
        (FPM + f'child 5 said into stderr: "NOTICE: PHP message: {FATAL}"', "php", "error",
         FATAL.replace("  ", " ")),
        (FPM.replace("WARNING", "ERROR") + "failed to prepare the stderr pipe", "php-fpm", "error",
         "failed to prepare the stderr pipe"),
        ('{"time":"2023-11-14T22:13:20Z","level":"error","message":"odd","user":"jo"}', "",
         "error", "odd"),
        ("1700000000.0 web httpd[4]: [core:error] [pid 4] AH09999: odd", "core", "error",
         "AH09999: odd"),
    ],
)  # fmt: skip
def test_an_error_with_no_pattern_is_kept(text, module, level, message):
    (group,) = read([text + "\n"] * 3).errors

    assert (group.module, group.level, group.message) == (module, level, message)
    assert (group.count, group.first_at, group.last_at) == (3, T0, T0)


def test_everyday_lines_are_only_counted():
    logs = read([x + "\n" for x in NOISE] * 200)

    assert (logs.errors, logs.hits, logs.traffic) == ((), (), None)
    assert sum(logs.everyday_lines.values()) == len(NOISE) * 200


def test_lines_that_differ_in_particulars_are_one_group():
    logs = read([f"{NEW}job {n} for '{n:x}' failed in /tmp/{n:x}\n" for n in range(300)])

    assert [group.count for group in logs.errors] == [300]


def test_the_frequent_and_the_severe_survive_the_bound_on_memory(monkeypatch):
    monkeypatch.setattr(error_groups, "_MAX_GROUPS", 20)
    lines = [NEW.replace("error", "crit") + "AH09999: once\n"]
    for n in range(1000):
        at = NEW.replace("13:20", f"{n // 60 + 13}:{n % 60:02}")
        lines += [f"{at}{LOOP}\n", f"{at}AH2{n:04}: rare\n"]

    logs = read(lines)

    assert [(x.code, x.count) for x in logs.errors[:2]] == [("AH09999", 1), ("AH00125", 1000)]
    assert (len(logs.errors) <= 20, logs.error_lines) == (True, 2001)


@pytest.mark.parametrize(
    "text",
    [
        "cannot reach 203.0.113.9:8080 or [2001:db8::113]:80 or ::ffff:203.0.113.9",
        "Access denied for user 'hunter'@'db' (using password: YES)",
        "user hunter is locked",
        "Login failed for hunter",
        "authentication failure for invalid user hunter from 203.0.113.9",
        "Failed login attempt: hunter",
        "mail to hunter@example.org bounced",
        "fetch of https://a:hunter@example.org/x?q=hunter&hunter failed",
        "GET /reset/hunter9f86d081884c7d65?hunter",
        "bad api_key: hunter, token=hunter, password is hunter",
        "Authorization: Bearer hunter",
        "odd eyJhbGciOiJIUzI1NiJ9.hunter and sk_live_4eC39HqLyjWDhunter",
        "login(hunter) failed",
        'bad body {"a": hunter}',
        r"no key \"hunter\" or \"unclosed hunter",
        "WordPress database error Gone away for query SELECT hunter",
    ],
)
def test_nothing_private_is_kept(text):
    shown = masked(text.encode())

    assert "hunter" not in shown
    assert "113" not in shown
    assert shown[:3] == text[:3]


@given(
    st.lists(st.sampled_from([*"'\"{[(:/ \x1b\udcff", NEW, FPM, PHP, FCGI, "PHP ", "AH00001: "]))
)
def test_any_line_stays_text(pieces):
    logs = read((NEW + "".join(pieces)).encode(errors="surrogateescape"))

    assert all(group.text.isprintable() for group in logs.errors)
    assert logs.error_lines + sum(logs.everyday_lines.values()) == 1


def test_a_secret_of_the_configuration_is_not_in_a_snapshot(server):
    files = {"/var/log/apache2/error.log": NEW + "refused opensesame today\n"}

    snapshot = dump_snapshot(server("Define DB_PASSWORD opensesame\n", files=files).subject().facts)

    assert "today" in snapshot
    assert "opensesame" not in snapshot


def test_the_summary_explains_a_known_error_and_shows_an_unknown_one():
    lines = [line(status=500)] * 1800 + [f"{NEW}{LOOP}\n", f"{NEW}odd thing\n"] * 75

    text = " ".join(logs_text(read(lines), timezone.utc).split())

    assert "1,800 requests ended in status 500" in text
    assert "nested in a loop (AH00125): 75 times" in text
    assert '"odd thing": 75 times' in text


@pytest.mark.parametrize("name", ["/usr/sbin/apach", "/usr/sbin/httpd", "php-fpm8.2"])
def test_a_killed_process_may_be_named_by_its_path(name):
    (hit,) = read(f"{T0}.0 web kernel: Out of memory: Killed process 4242 ({name}) total-vm").hits

    assert (hit.kind, hit.cause) == ("oom", name)


def of_php(server, content, config="", php="fpm", files=None):
    files = {POOL: pool() + "php_admin_value[error_log] = /l/$pool\n"} if files is None else files
    return server(config, php=php, files={**files, "/l/www": content})


def logs_of(host):
    subject = host.subject()
    return read_logs(subject.host, subject.facts)


@pytest.mark.parametrize(
    "where",
    [
        {},
        {"files": {"/etc/php/8.2/fpm/php.ini": "error_log = /l/www\n"}},
        {"php": "mod_php", "files": {},
         "config": "<VirtualHost *:80>\nphp_admin_value error_log /l/www\n</VirtualHost>\n"},
    ],
)  # fmt: skip
def test_phps_own_log_is_read(server, where):
    memory = "[15-Nov-2023 07:13:20 Asia/Tokyo] PHP Fatal error:  Allowed memory size of 9 bytes\n"

    logs = logs_of(of_php(server, f"{memory}{PHP}{FATAL}\nStack trace:\n#0 {{main}}\n", **where))

    assert [(hit.kind, hit.last_at) for hit in logs.hits] == [("php-memory", T0)]
    assert [(group.module, group.file) for group in logs.errors] == [("php", "/l/www")]


def test_a_tenants_log_shows_no_other_file_and_does_not_speak_for_apache(server):
    content = f"root:secret:1\n{NEW}{WORKERS}\n{PHP}{WORKERS}\n"

    logs = logs_of(of_php(server, content))

    assert (logs.hits, logs.error_lines) == ((), 1)


def test_a_pipe_in_place_of_phps_log_is_not_opened(server):
    host = of_php(server, "")
    os.remove(host.root / "l/www")
    os.mkfifo(host.root / "l/www")

    assert "/l/www" in logs_of(host).unread[0].reason


@pytest.mark.parametrize("name", ["/var/log/apache2/error.log", "/l/site"])
def test_an_error_is_found_behind_megabytes_of_noise(server, name):
    text = f"{NEW}{LOOP}\n" * 750 + f"{NOISE[0]}\n" * 20_000
    host = server("<VirtualHost *:80>\nErrorLog /l/site\n</VirtualHost>\n", files={name: text})

    (group,) = host.subject().facts.evidence.logs.errors

    assert (group.code, group.count) == ("AH00125", 750)


def test_what_a_real_server_and_php_write(sandbox):
    box = sandbox("event", "fpm")
    pool_file = f"/etc/php/{box.php_version}/fpm/pool.d/www.conf"
    box.write("/var/log/apache2/php.log", "")
    box.path("/var/log/apache2").chmod(0o755)
    box.path("/var/log/apache2/php.log").chmod(0o666)
    own_log = "php_admin_value[error_log] = /var/log/apache2/php.log\n"
    box.write(pool_file, box.path(pool_file).read_text() + own_log)
    box.write("/var/www/html/broken.php", "<?php function f($x) { missing(); } f($_GET['key']);")
    box.write("/var/www/html/loop/deep/file", "")
    loop = "<Directory /var/www/html/loop>\nFallbackResource gone/index.html\n</Directory>\n"
    box.write("/etc/apache2/conf-enabled/loop.conf", loop)
    box.start()
    for path in ("/broken.php?key=hunter", "/loop/a", "/wp-login.php", "/.htpasswd") * 12:
        box.get(path, {"Referer": "http://example.org/?hunter"})
    box.stop()

    summary = box.tuner("logs", "--format", "json").stdout

    errors = json.loads(summary)["errors"]
    assert sorted((x["code"], x["count"]) for x in errors) == [("", 12), ("AH00125", 12)]
    assert "undefined function missing() in /var/www/html/broken.php:1" in summary
    assert "hunter" not in summary
    assert "127.0.0.1" not in json.dumps(errors)
