"""`tuner watch --recorder` against real servers."""

import contextlib
import json
import subprocess
import sys

from tests.diagnosis import loads
from tests.diagnosis.loads import changes, clients, recommend, running
from tuner.model.evidence import RECORDER_STORE

CHILDREN = "pm.max_children"
# With no limit on its CPU time and no wait between saves, so that seconds are enough.
HURRIED = """
import sys
from tuner.watch import unattended
unattended.SAVE_EVERY_S, unattended.CPU_SHARE = 0, 1
unattended.PACE = unattended.Pace(weigh_every_s=0)
from tuner.cli.main import main
sys.argv[1:] = ["watch", "--recorder", "--interval", "0.3", "--duration", "120"]
main()
"""


@contextlib.contextmanager
def recorder(box):
    with box.popen(sys.executable, "-c", HURRIED, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def until(process, words):
    assert any(words in line for line in process.stderr), f"no line had {words!r}"


def parts(box):
    return [
        json.loads(x.read_text())["part"] for x in sorted(box.path(RECORDER_STORE).glob("[0-9]*"))
    ]


def test_a_peak_outlives_a_kill_and_a_restart_and_is_history_after_a_change(sandbox):
    box = sandbox(php="fpm")
    with recorder(box) as process:
        until(process, "Waiting for Apache")
        loads.start(box)
        box.write(
            "/var/www/html/page.php", "<?php $s = str_repeat('x', rand(8, 8) << 20); sleep(1);"
        )
        until(process, "Recording")
        assert "running already" in box.tuner("watch", "--recorder", check=False).stderr
        assert not box.read("/var/log/apache2/access.log")
        with running(box, clients("page.php", 20)):
            while not any(y["longest_run_s"] > 5 for x in parts(box) for y in x["strains"]):
                assert process.poll() is None
                box.run("sleep", "0.5")
    box.restart()

    report = recommend(box, "--no-logs")
    advised = changes(report)[CHILDREN]
    assert report["diagnosis"]["bottleneck"] == "php-fpm"
    assert "the recorder's" in report["diagnosis"]["basis"]
    assert int(advised) >= 30
    assert "busiest moment of the recording" in json.dumps(report["budget"])
    assert box.path(RECORDER_STORE).stat().st_mode & 0o777 == 0o700

    with recorder(box) as process:
        until(process, "Recording")
        box.tuner("apply", "--yes", "--allow-restart", "--no-logs")
        box.wait_for(lambda: advised in parts(box)[-1]["limits"].values(), "the new limit")
    after = recommend(box, "--no-logs")
    assert after["diagnosis"]["bottleneck"] is None
    assert CHILDREN not in changes(after)

    min(box.path(RECORDER_STORE).glob("[0-9]*")).write_text("{")
    assert "left out 1 of the recorder's" in box.tuner("recommend").stdout.partition("Could not")[2]


def test_it_waits_out_a_full_disk(sandbox):
    box = loads.start(sandbox())
    box.run("mkdir", RECORDER_STORE)
    box.run("mount", "-t", "tmpfs", "-o", "size=128k,mode=700", "tmpfs", RECORDER_STORE)
    with recorder(box) as process:
        box.wait_for(lambda: parts(box), "a first save")
        fill = f"while :; do cat /dev/zero >>{RECORDER_STORE}/filler; done"
        with running(box, ("timeout", "60", "sh", "-c", fill)) as filling:
            until(process, "no space left")
            filling.terminate()
            filling.wait()
        (kept,) = parts(box)
        box.run("rm", f"{RECORDER_STORE}/filler")
        until(process, "Recording")

        assert parts(box)[0]["samples"] > kept["samples"] > 0
