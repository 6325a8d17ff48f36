"""Timeouts on WebSockets, event streams and long polls."""

import time
from dataclasses import replace

import pytest

from benchmarks import streams, websockets
from tests.diagnosis.scenes import logged, traffic
from tests.support.advice import SITE
from tuner.model.traffic import LongLived

MODULES = ["proxy", "proxy_http", "proxy_wstunnel"]
REPORTED = "ProxyPass /e ws://127.0.0.1:8080/e timeout=5\n"


def version(*numbers):
    def alter(facts):
        config = replace(facts.apache.config, version=numbers)
        return replace(facts, apache=replace(facts.apache, config=config))

    return alter


def seen(**figures):
    return logged(requests=traffic(5, long_lived=LongLived(**figures)))


class TestStreamTimeout:
    RULE = "stream-timeout"

    def finding(self, host):
        (item,) = host.check(self.RULE).items
        return item.finding

    def test_fires_on_the_report_of_quiet_websockets_that_drop(self, server):
        host = server(REPORTED, modules=MODULES)

        assert "after 60 s" in self.finding(host).why
        assert host.changes()["timeout"] == "3600"
        host.fix(self.RULE)
        assert "ProxyPass /e ws://127.0.0.1:8080/e timeout=3600" in host.read(SITE)

    @pytest.mark.parametrize(
        ("numbers", "words"),
        [((2, 4, 41), "does nothing"), ((2, 4, 52), "after 5 s"), ((2, 4, 53), "after 60 s")],
    )
    def test_each_version_has_its_own_rule(self, server, numbers, words):
        finding = self.finding(server(REPORTED, modules=MODULES, alter=version(*numbers)))

        assert words in finding.why
        assert bool(finding.steps) == (numbers == (2, 4, 52))

    def test_a_short_general_timeout_is_mended_on_the_route(self, server):
        host = server("Timeout 20\nProxyPass /e ws://127.0.0.1:8080/e\n", modules=MODULES)

        host.fix(self.RULE)
        assert "/e timeout=3600" in host.read(SITE)

    @pytest.mark.parametrize("parameter", ["upgrade=websocket", "flushpackets=on"])
    def test_a_route_with_ordinary_requests_is_risky(self, server, parameter):
        host = server(f"ProxyPass / http://127.0.0.1:8080/ {parameter} timeout=5", modules=MODULES)

        assert self.finding(host).risky
        assert host.changes(self.RULE) == {"timeout": "300"}

    def test_the_log_shows_which_route_has_long_polls(self, server):
        config = "".join(f"ProxyPass /{x} http://127.0.0.1:8080/{x} timeout=25\n" for x in "ab")
        host = server(config, modules=MODULES, alter=seen(stream_paths=("/b/sync",)))

        assert [x.current.origin.line for x in self.finding(host).changes] == [2]

    @pytest.mark.parametrize(("length_s", "is_cut"), [(300, True), (120, False)])
    def test_the_log_shows_tunnels_that_end_at_the_timeout(self, server, length_s, is_cut):
        alter = seen(tunnels=100, commonest_length_s=length_s, of_that_length=40)
        host = server("Timeout 300\nProxyPass /e ws://b/e\n", modules=MODULES, alter=alter)

        assert ["40 of 100" in x.finding.why for x in host.check(self.RULE).items] == [
            True
        ] * is_cut

    @pytest.mark.parametrize(
        "config",
        [
            "ProxyPass /e ws://127.0.0.1:8080/e",
            "Timeout 10\nProxyPass /e ws://127.0.0.1:8080/e timeout=600",
            "ProxyTimeout 10\nProxyPass /e ws://127.0.0.1:8080/e",
            "Timeout 300\nProxyPass / http://127.0.0.1:8080/ upgrade=websocket timeout=30",
            "Timeout 10\nProxyWebsocketFallbackToProxyHttp Off\nProxyPass /e ws://b/e",
            "ProxyPass /classes http://127.0.0.1:8080/classes timeout=5",
            "ProxyPass /sse http://127.0.0.1:8080/sse",
        ],
    )
    def test_quiet(self, server, config):
        assert not server(config, modules=MODULES).check(self.RULE).items


def connect(box, path):
    client = box.socket()
    client.settimeout(120)
    client.connect(("127.0.0.1", 80))
    client.sendall(streams.request(path))
    assert client.recv(4096).split()[1] in (b"101", b"200")
    return client


def is_open(client):
    client.setblocking(False)
    try:
        while client.recv(4096):
            pass
    except BlockingIOError:
        return True
    return False


@pytest.mark.slow
def test_the_advice_keeps_quiet_connections_open(sandbox, tmp_path):
    box, backend = sandbox(mpm="event"), f"127.0.0.1:{websockets.PORT}"
    websockets.site(
        box,
        f"Timeout 2\nProxyPass /ws ws://{backend}/ws timeout=1\n"
        f"ProxyPass /events http://{backend}/events/sse timeout=1\n",
    )
    box.start()
    began = time.monotonic()
    with connect(box, "/ws") as tunnel, connect(box, "/events") as stream:
        box.wait_for(lambda: not (is_open(tunnel) or is_open(stream)), "both to be cut")
    assert time.monotonic() - began >= 2  # The tunnel had the longer of the two.

    box.tuner("generate", "--only", "stream-timeout", "--out", tmp_path)
    box.install(tmp_path)
    box.restart()
    with connect(box, "/ws") as tunnel, connect(box, "/events") as stream:
        time.sleep(4)
        assert is_open(tunnel)
        assert is_open(stream)
