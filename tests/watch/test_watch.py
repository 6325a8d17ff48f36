"""`tuner watch` against real servers."""

import json
import os
import pty
import signal
import subprocess
import sys

from tests.diagnosis import loads
from tests.diagnosis.loads import clients, prefork, recommend, running
from tuner.formats.recording import RECORDING

WATCH = (sys.executable, "-m", "tuner", "watch", "--interval", 0.2)
ACCESS_LOG = "/var/log/apache2/access.log"


def until(watching, word):
    assert any(word in line for line in watching.stdout), f"no line had {word!r}"


def test_it_survives_a_restart_and_keeps_its_data_on_ctrl_c(sandbox, tmp_path):
    box, path = loads.start(sandbox(mpm="prefork"), prefork(8)), tmp_path / "a recording.json"

    watch = (*WATCH, "--duration", 60, "--pid", box.apache_pid, "--output", path)
    with box.popen(*watch, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watching:
        until(watching, "/8 ")
        box.stop()
        until(watching, "down")
        loads.start(box, prefork(9))
        until(watching, "/9 ")
        box.write("/etc/apache2/mods-available/mpm_prefork.conf", prefork(7))
        box.run("apache2ctl", "graceful")
        until(watching, "/7 ")
        watching.send_signal(signal.SIGINT)
        told = watching.communicate()[1]

    recording = RECORDING.load(str(path))
    assert watching.returncode == 0
    assert f"--recording '{path}'" in told
    assert (recording.restarts, recording.limits["MaxRequestWorkers"]) == (1, "7")
    assert {sample.apache.limit for sample in recording.timeline} == {7, 8, 9}


def test_only_watch_asks_the_status_pages(sandbox, tmp_path):
    box, path = sandbox(php="fpm"), tmp_path / "peak.json"
    box.write(loads.POOL.format(box.php_version), "pm.status_path = /status\n", append=True)
    loads.start(box)

    box.tuner("watch", "--duration", 0.2, "--interval", 0.1, "--no-status")
    box.tuner("probe", "--output", tmp_path / "host.json")
    assert not box.read(ACCESS_LOG)
    with running(box, clients("wait.php", 1)):
        loads.record(box, path, 1.2)

    samples = RECORDING.load(str(path)).timeline
    assert any(sample.scoreboard.get("_") for sample in samples)
    assert any(sample.apache.requests_per_s for sample in samples)
    assert any(pool.requests_per_s for sample in samples for pool in sample.pools.values())
    assert "127.0.0.1" not in path.read_text()
    replayed = recommend(box, "--snapshot", tmp_path / "host.json", "--recording", path)
    assert "a recording of" in replayed["diagnosis"]["basis"]

    document = json.loads(path.read_text())
    document["recording"]["host"] = "another"
    path.write_text(json.dumps(document))
    refused = box.tuner("recommend", "--recording", path, check=False)
    assert (refused.returncode, "another server" in refused.stderr) == (2, True)
    document["recording"]["timeline"][0]["cpus"] = 0
    path.write_text(json.dumps(document))
    assert "damaged" in box.tuner("recommend", "--recording", path, check=False).stderr


def test_a_terminal_gets_the_view_and_is_restored(sandbox):
    box = loads.start(
        sandbox(), config="<Location /server-status>\nRequire all denied\n</Location>\n"
    )
    ours, theirs = pty.openpty()

    with box.popen(*WATCH, "--duration", 0.6, stdout=theirs, env={"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        while not shown.endswith(b"\x1b[?1049l"):
            shown += os.read(ours, 65536)
    os.close(ours)

    assert b"0 of 150 busy" in shown
    assert b"/server-status answers 403" in shown
    assert box.read(ACCESS_LOG).count("server-status") == 1


def test_bad_input_is_refused_at_once(sandbox, tmp_path):
    box = sandbox()

    def refusal(*options):
        done = box.tuner("watch", *options, check=False)
        assert done.returncode == 2
        return done.stderr

    assert "not running" in refusal()
    assert "is not a time" in refusal("--duration", "soon")
    assert "--root" in refusal("--root", tmp_path)
    box.start()
    assert "cannot save the recording" in refusal("--output", tmp_path / "missing/peak.json")
