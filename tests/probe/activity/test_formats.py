"""Status pages and kernel counters, as real programs wrote them."""

import pytest

from tuner.model.unknown import Unknown
from tuner.probe.activity.counters import named_numbers, protocol_counters, stalled_us
from tuner.probe.activity.pages import status_pages
from tuner.probe.activity.status import parse_pool_status, parse_server_status

STATUS = "<Location /status>\nSetHandler server-status\n</Location>\n"


@pytest.fixture
def read(shared):
    return lambda name: (shared / "corpus/samples" / name).read_text()


@pytest.mark.parametrize(
    ("name", "busy", "idle", "accesses", "working"),
    [
        ("apache22", 2, 8, 302311, {"W": 1, "K": 1}),
        ("apache24Event", 1, 74, 131, {"W": 1}),
        ("apache24EventProxy", 1, 74, 131, {"W": 1}),
        ("apache24EventTLS", 1, 74, 131, {"W": 1}),
        ("apache24Prefork", 2, 48, 10, {"R": 1, "K": 1}),
        ("apache24Worker", 2, 48, 10, {"R": 1, "K": 1}),
        ("extended-status-mpm-event", 1, 99, 9, {"W": 1}),
        ("extended-status-mpm-prefork", 70, 1037, 120358784, {}),
        ("simple-status-mpm-event", 1, 74, None, {"W": 1}),
    ],
)
def test_server_status(read, name, busy, idle, accesses, working):
    text = read(f"server-status/{name}.txt")

    status = parse_server_status(text)

    assert (status.busy, status.idle, status.accesses) == (busy, idle, accesses)
    assert {x: n for x, n in status.scoreboard.items() if x not in "_."} == working
    assert parse_server_status(text.replace("\n", "\r\n")) == status


def test_a_look_alike_is_refused(read):
    assert isinstance(parse_server_status(read("server-status/lighttpd-status.txt")), Unknown)


@pytest.mark.parametrize(
    "text", ["", "<html>It works</html>", "[1]", "BusyWorkers: many", "[" * 9999]
)
def test_other_pages_are_refused(text):
    assert isinstance(parse_server_status(text), Unknown)
    assert isinstance(parse_pool_status(text), Unknown)


def test_pool_status(read):
    assert parse_pool_status(read("php-fpm/status.txt")) == ("www", 1, 1, 0, 19)
    assert parse_pool_status(read("php-fpm/status.json")) == ("www", 1, 1, 0, 21)


def test_kernel_counters(read):
    assert protocol_counters(read("proc/node-net-snmp"), "Tcp")["PassiveOpens"] == 230
    assert protocol_counters(read("proc/node-net-netstat"), "TcpExt")["SyncookiesFailed"] == 2
    assert named_numbers(read("proc/node-vmstat"))["pswpin"] == 1476
    assert stalled_us(read("proc/procfs-pressure-memory")) == 15


@pytest.mark.parametrize(
    ("config", "pages"),
    [
        ("", []),
        (STATUS, [("127.0.0.1", 80)]),
        (
            f"Listen 192.0.2.1:81\nListen 443\nListen [::1]:82\n{STATUS}",
            [("127.0.0.1", 80), ("::1", 82)],
        ),
        (f"Listen 81\n<VirtualHost *:81>\n{STATUS}</VirtualHost>\n", [("127.0.0.1", 81)]),
    ],
)
def test_only_plain_loopback_listeners_are_asked(server, config, pages):
    found = status_pages(server(config).subject().facts.servers)

    assert [page.address for page in found] == pages
