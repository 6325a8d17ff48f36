"""Real servers under load: from a recording, during the load, and from what it leaves behind."""

import json
import math
import signal
import subprocess
import sys
import time

import pytest

from tests.diagnosis import loads
from tests.diagnosis.loads import changes, clients, prefork, recommend, record, running, script
from tests.support.programs import require
from tests.support.sandbox import ERROR_LOG
from tuner.diagnosis.traffic import STEADY_S
from tuner.model.units import MIB

WORKERS, CHILDREN = "MaxRequestWorkers", "pm.max_children"


@pytest.fixture(autouse=True)
def _load_generator():
    require("ab")


@pytest.fixture
def recording(tmp_path):
    return tmp_path / "peak.json"


def three_views(box, load, recording, *, logged=None, seconds=2):
    with running(box, load):
        steady_at = time.monotonic() + STEADY_S + 1.5  # A log needs whole seconds to give a rate.
        record(box, recording, seconds)
        during = recommend(box, "--no-logs")
        if logged:
            box.wait_for(lambda: logged in box.read(ERROR_LOG), logged)
        time.sleep(max(0, steady_at - time.monotonic()))
    box.wait_for(lambda: box.status()["BusyWorkers"] == "1", "the load to drain")
    return recommend(box, "--no-logs", "--recording", recording), during, recommend(box)


def bottlenecks(reports):
    return [report["bottleneck"] for report in reports]


def assert_settles(box, recording, out):
    """Once the plan is in force, its evidence is history and nothing more is proposed."""
    box.tuner("generate", "--out", out, "--recording", recording)
    box.install(out)
    box.restart()
    again = recommend(box, "--recording", recording)
    assert again["bottleneck"] is None
    assert not box.tuner("diff", "--patch", "--recording", recording).stdout


def test_too_few_workers(sandbox, recording):
    box = loads.start(sandbox(php="mod_php"), prefork(8))

    reports = three_views(box, clients("wait.php", 40), recording, logged="AH00161")

    assert bottlenecks(reports) == ["workers"] * 3
    recorded, during, after = (int(changes(report)[WORKERS]) for report in reports)
    # A client can queue again while its last worker still logs and closes. tuner asks once too.
    most = math.ceil((40 + 8 + 1) * 1.5)
    assert 50 <= recorded <= most
    assert 50 <= during <= most
    assert 50 <= after <= 8 + 511  # The logs say only that the accept queue did not overflow.


def test_keep_alives_holding_prefork(sandbox, recording, tmp_path):
    box = loads.start(sandbox(mpm="prefork"), prefork(20))

    # The clients go idle in step, so a recording must cover a whole KeepAliveTimeout of 5 s.
    browsers = script(loads.BROWSERS, 50, 60)
    reports = three_views(box, browsers, recording, logged="AH00161", seconds=5)

    assert bottlenecks(reports) == ["keep-alive"] * 3
    for report in reports:
        assert changes(report)["KeepAliveTimeout"] == "1"
    assert 20 < int(changes(reports[0])[WORKERS]) <= 80  # These 50 come straight back.
    assert int(changes(reports[2])[WORKERS]) >= 50  # A log does not say how many waited.
    assert_settles(box, recording, tmp_path / "out")


def test_workers_that_linger_for_a_client_to_close_are_held_idle(sandbox, recording):
    box = loads.start(sandbox(mpm="prefork"), prefork(10), config="KeepAliveTimeout 100ms\n")

    with running(box, script(loads.NEVER_CLOSING, 100, 60)):
        record(box, recording)

    assert recommend(box, "--no-logs", "--recording", recording)["bottleneck"] == "keep-alive"


def test_more_active_connections_than_an_event_child_has_threads(sandbox, recording, tmp_path):
    box = loads.start(sandbox())
    ab, *options = clients("small.txt", 32)

    with running(box, (ab, "-k", *options)):
        box.wait_for(box.path("/var/log/apache2/access.log").read_bytes, "the load")
        record(box, recording)

    timeline = json.loads(recording.read_text())["recording"]["timeline"]
    assert not any(x["sending"] for x in timeline)  # A late ACK does not make a slow download.
    planned = changes(recommend(box, "--no-logs", "--recording", recording))
    assert planned["ThreadsPerChild"] == "50"
    box.tuner("generate", "--out", tmp_path / "out", "--recording", recording)
    box.install(tmp_path / "out")
    assert not box.configtest()


def test_slow_pages_on_kept_connections_are_not_idle(sandbox):
    box = loads.start(sandbox(php="mod_php"), prefork(8))
    ab, *options = clients("slow.php", 20)

    with running(box, (ab, "-k", *options)):
        box.wait_for(lambda: "slow.php" in box.read("/var/log/apache2/access.log"), "a response")
        assert recommend(box, "--no-logs")["bottleneck"] == "workers"


def test_a_small_pool(sandbox, recording, tmp_path):
    box = loads.start(sandbox(php="fpm"), "StartServers 2\nMaxRequestWorkers 50\n")

    reports = three_views(box, clients("wait.php", 70), recording, logged="AH00484")

    assert bottlenecks(reports) == ["php-fpm"] * 3
    for report in reports:
        planned = {name: int(value) for name, value in changes(report).items() if value.isdigit()}
        assert 70 <= planned["pm.start_servers"] <= planned[CHILDREN] <= planned[WORKERS]
    assert int(changes(reports[0])[CHILDREN]) <= 120
    assert_settles(box, recording, tmp_path / "out")


def test_saturated_cpu(sandbox, recording):
    box = loads.start(sandbox(php="fpm", cpus=0.2))

    reports = three_views(box, clients("cpu.php", 12), recording)

    assert bottlenecks(reports) == ["cpu"] * 3
    for report in (*reports, recommend(box, "--recording", recording, "--concurrency", 400)):
        assert "more workers will not help" in report["diagnosis"]["sentence"]
        assert not {WORKERS, CHILDREN} & set(changes(report))


def test_a_memory_limit(sandbox, recording, tmp_path):
    box = loads.start(sandbox(php="mod_php", memory_bytes=256 * MIB), prefork(16))
    watch = (sys.executable, "-m", "tuner", "watch", "--interval", 0.3, "--output", recording)

    with box.popen(*watch, stdout=subprocess.PIPE) as watching:
        try:
            watching.stdout.readline()
            with running(box, clients("big.php", 16)):
                box.wait_for(box.oom_kills, "a kill")
                during = recommend(box, "--no-logs")
        finally:
            watching.send_signal(signal.SIGTERM)
            watching.communicate()
    reports = recommend(box, "--recording", recording), during, recommend(box)

    assert bottlenecks(reports) == ["memory"] * 3
    assert 7 <= int(changes(reports[0])[WORKERS]) <= 11  # Eleven of 22 MiB are the most that fit.
    assert_settles(box, recording, tmp_path / "out")


def test_a_short_accept_queue(sandbox, recording, tmp_path):
    box = loads.start(sandbox(), config="ListenBacklog 8\n")
    burst = script(loads.BURST, 300, 0.5)

    with running(box, ("sh", "-c", 'while "$@"; do :; done', "-", *burst)):
        record(box, recording)
        during = recommend(box, "--no-logs")
    reports = recommend(box, "--recording", recording), during, recommend(box)

    assert bottlenecks(reports) == ["accept-queue"] * 3
    for report in reports:
        assert int(changes(report)["ListenBacklog"]) >= 300
        assert WORKERS not in changes(report)
    assert_settles(box, recording, tmp_path / "out")
    assert box.run(*script(loads.BURST, 300, 20)).stdout.strip() == "300"
    assert recommend(box)["bottleneck"] != "accept-queue"


def test_slow_downloads_get_event_without_a_thread_each(sandbox, recording):
    box = sandbox()
    box.run("truncate", "-s", "100M", "/var/www/html/large.iso")
    loads.start(box, "StartServers 1\nMaxRequestWorkers 25\n")

    reports = three_views(box, script(loads.DOWNLOADS, 300, 60), recording, logged="AH00484")

    assert bottlenecks(reports) == ["workers"] * 3
    for report in reports:
        assert changes(report)["EnableSendfile"] == "On"


def test_none_on_a_healthy_host(sandbox, recording):
    box = loads.start(sandbox(php="fpm"))

    reports = three_views(box, clients("wait.php", 2), recording)

    assert bottlenecks(reports) == [None] * 3
    assert reports[0]["diagnosis"]["confidence"] == "low"
    assert not any(WORKERS in changes(report) for report in reports)
