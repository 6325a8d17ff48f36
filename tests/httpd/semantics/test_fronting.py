import time

import pytest

from tests.support.sandbox import Sandbox
from tuner.formats.snapshot.redact import Redactor
from tuner.httpd.semantics.fronting import is_behind_a_proxy
from tuner.httpd.semantics.log_format import COMBINED

PATIENT = "KeepAliveTimeout 120\n"
FORWARDED = "LogFormat '%{x-forwarded-for}i %t \"%r\" %>s' proxied\n"


def sign_of(host):
    facts = host.subject().facts
    sign = is_behind_a_proxy(facts)
    assert is_behind_a_proxy(Redactor(facts).facts) == sign
    return sign


def logged(server, request, agent, count, interval_s):
    start = time.time() - count * interval_s
    stamps = (time.gmtime(start + n * interval_s) for n in range(count))
    line = f'10.0.0.9 - - [%d/%b/%Y:%H:%M:%S +0000] "{request}" 200 5 "-" "{agent}"\n'
    files = {"/var/log/a.log": "".join(time.strftime(line, stamp) for stamp in stamps)}
    config = f"{PATIENT}CustomLog /var/log/a.log '{COMBINED}'\n"
    return server(config, mpm="prefork", files=files)


@pytest.mark.parametrize(
    ("config", "sign"),
    [
        ("<VirtualHost *:80>\nRemoteIPHeader X-Real-IP\n</VirtualHost>", "RemoteIPHeader"),
        ("RemoteIPProxyProtocol On", "RemoteIPProxyProtocol"),
        (FORWARDED + "CustomLog /l proxied", "x-forwarded-for in the access log's format"),
        ("CustomLog /l '%{CF-Connecting-IP}i %t'", "CF-Connecting-IP in the access log's format"),
        ("SetEnvIf X-Forwarded-Proto https HTTPS=on", "a test of X-Forwarded-Proto at /etc/"),
        ("RewriteCond %{HTTP:X-Forwarded-Proto} !https", "a test of X-Forwarded-Proto"),
        ("<If \"req('X-Real-IP') == '10.1.2.3'\">\n</If>", "a test of X-Real-IP"),
    ],
)
def test_the_configuration_shows_a_balancer(server, config, sign):
    host = server(f"{PATIENT}{config}\n", mpm="prefork")

    assert sign_of(host).startswith(sign)
    assert host.changes("keepalive") == {}


@pytest.mark.parametrize(
    "config",
    [
        FORWARDED,  # No log uses it.
        "RemoteIPProxyProtocol Off",
        "RequestHeader set X-Forwarded-Proto https",  # Here Apache is the proxy.
        "CustomLog /l '%{X-Forwarded-For}o %{User-Agent}i %t'",
        "Include bitnami.conf",
    ],
)
def test_what_only_looks_like_one(server, config):
    files = {"/etc/apache2/bitnami.conf": "SetEnvIf X-Forwarded-Proto https HTTPS=on\n"}

    assert sign_of(server(f"{config}\n", files=files)) is None


def test_regular_health_checks_show_a_balancer_and_a_scanner_does_not(server):
    balanced = logged(server, "OPTIONS / HTTP/1.0", "-", 30, 2)
    assert sign_of(balanced) == "the health check of HAProxy in the access log"
    assert balanced.changes("keepalive") == {}

    scanned = logged(server, "OPTIONS / HTTP/1.0", "-", 30, 3600)
    assert sign_of(scanned) is None
    assert "KeepAliveTimeout" in scanned.changes("keepalive")


def test_health_checks_in_the_stock_log_of_a_real_server(tmp_path):
    snapshot = tmp_path / "host.json"
    with Sandbox(mpm="prefork") as box:
        box.write("/etc/apache2/conf-enabled/patient.conf", PATIENT)
        box.start()
        assert "KeepAliveTimeout" in box.tuner("diff", "--only", "keepalive").stdout
        for _ in range(3):
            box.get("/", {"User-Agent": "ELB-HealthChecker/2.0"})
        box.wait_for(lambda: box.read("/var/log/apache2/access.log").count("ELB") == 3)
        box.tuner("probe", "--output", snapshot)

        for source in ((), ("--snapshot", snapshot)):
            assert "KeepAlive" not in box.tuner("diff", "--only", "keepalive", *source).stdout
    assert "HealthChecker" not in snapshot.read_text()
