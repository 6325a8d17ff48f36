"""Workers that WebSockets, event streams and long polls hold."""

import contextlib
import json
import subprocess
from dataclasses import replace

import pytest

from benchmarks import streams, websockets
from tests.diagnosis.scenes import hit, logged, recorded, sample, traffic
from tests.support.programs import require
from tests.support.sandbox import ERROR_LOG
from tuner.model.traffic import LongLived

STOCK = "MaxRequestWorkers 150\n"
FULL = hit("workers", "AH00484")


def after(server, held, *, dynamic=True, hits=(FULL,), **host):
    """A peak of which only the logs are left, so that nothing says how busy the CPUs were."""
    requests = traffic(50, dynamic=dynamic, long_lived=held)
    alter = logged(*hits, requests=requests, backlog=511, dropped=100 * (not dynamic))
    advice = server(STOCK, alter=alter, **host).advise()
    return advice, {x.target.name: x.value for x in advice.plan.decisions}


@pytest.mark.parametrize("dynamic", [True, False])
@pytest.mark.parametrize("mpm", ["event", "worker", "prefork"])
def test_the_report_of_websockets_that_stop_at_a_fixed_number(server, mpm, dynamic):
    advice, changes = after(server, LongLived(200, 148, 150), dynamic=dynamic, mpm=mpm)

    assert advice.diagnosis.bottleneck == "workers"
    assert "at least 148 holding a WebSocket" in advice.diagnosis.sentence
    assert int(changes["MaxRequestWorkers"]) >= 300
    assert advice.prediction is None


def test_event_gets_slots_for_children_that_tunnels_keep_from_ending(server):
    alter = logged(requests=traffic(50, long_lived=LongLived(200, 100, 100)))

    assert server(alter=alter).changes() == {"ServerLimit": "32"}


@pytest.mark.parametrize(
    ("held", "words"),
    [
        (LongLived(200, 0, 200), "up to 150 holding a WebSocket"),
        (LongLived(stream_paths=("/sync",), peak_streams=140), "at least 140 holding a long"),
    ],
)
def test_other_signs(server, held, words):
    advice, changes = after(server, held)

    assert words in advice.diagnosis.sentence
    assert int(changes["MaxRequestWorkers"]) >= 300


def test_a_few_tunnels_explain_nothing(server):
    advice, changes = after(server, LongLived(500, 20, 30))

    assert "WebSocket" not in advice.diagnosis.sentence
    assert "MaxRequestWorkers" not in changes


def test_tunnels_are_not_requests_for_php(server):
    advice, changes = after(server, LongLived(200, 148, 150), php="fpm")

    assert advice.diagnosis.bottleneck == "workers"
    assert int(changes["MaxRequestWorkers"]) >= 300


def test_tunnels_near_the_limit_get_room_before_they_reach_it(server):
    _, changes = after(server, LongLived(200, 130, 130), hits=())

    assert int(changes["MaxRequestWorkers"]) >= 195


def test_tunnels_come_on_top_of_what_the_cpus_can_feed(server):
    each = sample((150, 150, 60), apache_cpus=0.5, tunnels=145)
    each = replace(each, apache=replace(each.apache, runnable=5))

    changes = server(STOCK, alter=recorded(*[each] * 5)).changes()

    assert int(changes["MaxRequestWorkers"]) >= 300


@contextlib.contextmanager
def holding(box, **counts):
    with contextlib.ExitStack() as sockets:
        for path, count in counts.items():
            for _ in range(count):
                client = sockets.enter_context(box.socket())
                client.connect(("127.0.0.1", 80))
                client.sendall(streams.request(f"/{path}"))
        yield


def watched(box):
    return box.tuner("watch", "--duration", 0.1, "--interval", 0.1, "--no-status").stdout


@pytest.mark.parametrize("mpm", ["event", pytest.param("prefork", marks=pytest.mark.slow)])
def test_watch_tells_tunnels_from_listeners_and_http2(sandbox, mpm):
    box = sandbox(mpm=mpm)
    box.enable("http2")
    websockets.site(box, f"{websockets.SITE}Listen 81\nProtocols h2c http/1.1\n")
    box.start()
    h2 = (require("h2load"), "-c", 2, "-n", 2, "-T", 120, "http://127.0.0.1/poll")

    with box.popen(*h2, stdout=subprocess.DEVNULL) as clients, holding(box, ws=3):
        backend = ("ss", "-Htn", "state", "established", f"sport = :{websockets.PORT}")
        wanted = 3 + 2 * (mpm == "event")
        box.wait_for(lambda: box.run(*backend).stdout.count("\n") == wanted, "all to connect")
        box.wait_for(lambda: " tunnels=3 " in watched(box), "the tunnels to show")
        clients.terminate()


@pytest.mark.slow
@pytest.mark.parametrize("mpm", ["event", "worker"])
def test_watch_shows_streams_and_long_polls(sandbox, mpm):
    box = sandbox(mpm=mpm)
    websockets.site(box)
    box.start()

    with holding(box, ws=3, events=4, poll=5):
        shown = "workers=12/150 keep-alive=0 tunnels=3 streams=4 unanswered=5 "
        box.wait_for(lambda: shown in watched(box), "all three kinds to show")


@pytest.mark.slow
def test_open_websockets_that_no_log_has_yet_are_named_and_get_room(sandbox, tmp_path):
    box = sandbox(mpm="event", memory_bytes=2 << 30)
    websockets.site(box)
    box.start()
    with holding(box, ws=200):
        box.wait_for(lambda: "AH00484" in box.read(ERROR_LOG), "the workers to run out")
        box.wait_for(lambda: " tunnels=150 " in watched(box), "every worker to have a tunnel")
        report = box.tuner("recommend", "--format", "json").stdout
        box.tuner("generate", "--out", tmp_path)
    assert json.loads(report)["bottleneck"] == "workers"
    assert "150 holding a WebSocket" in report

    box.install(tmp_path)
    box.restart()
    with holding(box, ws=200):
        assert box.get("/api").body == b"done"
        box.wait_for(lambda: " tunnels=200 " in watched(box), "all to connect")
