import sys
import time

import pytest

from tests.probe.logs.lines import line
from tests.support.advice import SITE

ROUTE = "ProxyPass / http://app:8000/"
STATUS = "AH01102: error reading status line from remote server app:8000"
CONNECT = "AH00957: http: attempt to connect to 10.0.0.5:8000 (app:8000) failed"
RESET = f"(104)Connection reset by peer: [client 203.0.113.9:5] {STATUS}"
TIMED_OUT = f"(70007)The timeout specified has expired: [client 203.0.113.9:5] {STATUS}"
REFUSED = f"(111)Connection refused: {CONNECT}"
SHUT_OUT = "AH00940: http: disabled connection for (app:8000)"
FULL = "AH00484: server reached MaxRequestWorkers setting, consider raising it"


def proxy(server, config, *errors, access="", **options):
    stamp = time.strftime("%a %b %d %H:%M:%S.000001 %Y", time.gmtime(time.time() - 60))
    files = {
        "/var/log/apache2/error.log": "".join(f"[{stamp}] [proxy:error] {x}\n" for x in errors * 4),
        "/var/log/access.log": access,
    }
    config += '\nCustomLog /var/log/access.log "%h %l %u %t \\"%r\\" %>s %b"\n'
    return server(config, modules=("proxy", "proxy_http"), files=files, **options)


class TestProxyErrors:
    RULE = "proxy-errors"

    @pytest.mark.parametrize(
        ("config", "mpm", "after"),
        [
            (ROUTE, "event", f"{ROUTE} ttl=1\n"),
            (f"{ROUTE} TTL=120 max=5\r", "worker", f"{ROUTE} TTL=1 max=5\r\n"),
            (ROUTE, "prefork", f"{ROUTE} disablereuse=on\n"),
            ("<Proxy balancer://b>\nBalancerMember http://app:8000\n</Proxy>", "event", "0 ttl=1"),
            (f"<Proxy http://app:8000/ max=5>\n</Proxy>\n{ROUTE}", "event", "max=5 ttl=1>"),
        ],
    )
    def test_fires_on_occasional_resets_for_that_backend_alone(self, server, config, mpm, after):
        host = proxy(server, f"ProxyPass /b http://other/\n{config}", RESET, mpm=mpm)

        assert [x.rule.id for x in host.advise().plan.items if "AH01102" in x.finding.why] == [
            self.RULE
        ]
        host.fix(self.RULE)
        assert after in host.read(SITE)
        assert host.read(SITE).startswith("ProxyPass /b http://other/\n")

    def test_fires_where_a_restart_shuts_out_the_only_backend(self, server):
        assert proxy(server, ROUTE, REFUSED, SHUT_OUT).changes()["retry"] == "0"

    def test_two_parameters_share_a_line(self, server):
        host = proxy(server, f"{ROUTE} ttl=60 max=3", RESET, SHUT_OUT)
        log = host.root / "var/log/apache2/error.log"
        earlier = time.strftime("%a %b %d %H:%M:%S %Y", time.gmtime(time.time() - 3600))
        log.write_text(f"[{earlier}] [proxy:error] {REFUSED}\n{log.read_text()}")

        host.fix(self.RULE)

        assert f"{ROUTE} ttl=1 retry=0 max=3\n" in host.read(SITE)

    def test_fires_as_risky_for_a_host_that_does_not_answer(self, server):
        host = proxy(server, ROUTE, f"(110)Connection timed out: {CONNECT}", SHUT_OUT)

        assert host.changes(self.RULE) == {"connectiontimeout": "5"}
        assert "connectiontimeout" not in host.changes()

    @pytest.mark.parametrize(
        ("config", "words"),
        [
            (ROUTE, "60 s of Timeout"),
            (f"ProxyTimeout 30\n{ROUTE}", "30 s of ProxyTimeout"),
            (f"ProxyTimeout 30\n{ROUTE} timeout=5", "5 s of timeout"),
        ],
    )
    def test_fires_with_the_setting_that_cut_a_few_requests(self, server, config, words):
        (item,) = proxy(server, config, TIMED_OUT).check(self.RULE).items

        assert words in item.finding.why
        assert not item.decisions

    @pytest.mark.parametrize(
        ("config", "errors"),
        [
            (ROUTE, ()),
            (f"{ROUTE} disablereuse=on", (RESET,)),
            (f"{ROUTE} ttl=1", (RESET,)),
            (ROUTE, (RESET, REFUSED)),  # It went down.
            (ROUTE, (TIMED_OUT, FULL)),
            (f"{ROUTE} retry=10", (REFUSED, SHUT_OUT)),
            ("ProxyPass / http://other:8000/", (RESET,)),
        ],
    )
    def test_quiet(self, server, config, errors):
        assert not proxy(server, config, *errors).check(self.RULE).items

    def test_quiet_where_much_of_the_traffic_fails(self, server):
        access = "".join(line(time.time() - 60, status=x) for x in (200, 502) * 150)

        assert not proxy(server, ROUTE, *[RESET] * 30, access=access).check(self.RULE).items


# It resets a connection that is reused after two idle seconds, as a firewall's other side does.
FORGETFUL = """
import http.server, os, socket, struct, time
class Page(http.server.BaseHTTPRequestHandler):
    protocol_version, used_at = "HTTP/1.1", None
    def do_GET(self):
        if self.used_at and time.monotonic() - self.used_at > 2:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            os.close(self.connection.detach())
            self.close_connection = True
            return
        self.used_at = time.monotonic()
        self.wfile.write(b"HTTP/1.1 200 OK\\r\\nContent-Length: 0\\r\\n\\r\\n")
http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Page).serve_forever()
"""


@pytest.mark.slow
@pytest.mark.parametrize("mpm", ["event", "prefork"])
def test_the_advice_ends_the_502s_of_a_real_proxy(sandbox, mpm):
    box = sandbox(mpm)
    box.enable("proxy", "proxy_http")
    threads = "ThreadsPerChild 2\nMaxRequestWorkers 2" if mpm == "event" else "MaxRequestWorkers 1"
    box.write("/etc/apache2/conf-enabled/a.conf", f"ServerLimit 1\nStartServers 1\n{threads}\n")
    box.write("/etc/apache2/conf-enabled/b.conf", "ProxyPass /app http://127.0.0.1:8000/\n")
    box.start()

    def after_a_pause():
        assert box.get("/app").status == 200
        time.sleep(2.2)
        return box.get("/app").status

    box.run("sh", "-c", 'setsid --fork "$0" -c "$1" >/dev/null 2>&1', sys.executable, FORGETFUL)
    box.wait_for(lambda: box.run("ss", "-Htln", "sport = :8000").stdout, "the backend")

    assert after_a_pause() == 502
    box.tuner("apply", "--yes", "--only", "proxy-errors")
    assert after_a_pause() == 200
