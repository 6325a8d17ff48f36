import json
import subprocess
import sys

import pytest

from tests.probe.logs.lines import T0, line
from tests.probe.logs.test_errors import NEW, WORKERS
from tests.support.command import tuner
from tuner.model.errors import InputError
from tuner.model.selection import Selection
from tuner.probe.subject import open_subject

OUTPUT = "".join(f"web-1  | {T0 + n // 50};/a;200\n" for n in range(1000))
ERRORS = f"web-1  | {NEW}{WORKERS}\n"


@pytest.fixture
def root(server):
    return str(server("CustomLog /proc/self/fd/1 '%{sec}t;%U;%s'\n").root)


def logs_of(root, path, text, **more):
    path.write_text(text)
    return open_subject(Selection(root=root, logs=(str(path),), **more)).facts.evidence.logs


def test_advice_rests_on_a_containers_output_in_the_servers_own_format(root):
    command = [sys.executable, "-m", "tuner", "recommend", "--root", root, "--format=json"]

    done = subprocess.run(
        [*command, "--log", "-"], input=OUTPUT + ERRORS, capture_output=True, text=True, check=True
    )

    assert json.loads(done.stdout)["bottleneck"] == "workers"
    assert "standard output" not in done.stdout


def test_a_missing_error_log_is_said(root, tmp_path):
    logs = logs_of(root, tmp_path / "given", OUTPUT)

    assert logs.traffic.requests == 1000
    assert "2>&1" in logs.unread[0].remedy


def test_a_log_that_cannot_be_read_is_refused(root, tmp_path):
    with pytest.raises(InputError, match="do not fit"):
        logs_of(root, tmp_path / "given", line(), log_format="combined")


@pytest.mark.parametrize(
    "args", [("--log=-", "--no-logs"), ("--log-format=common",), ("--log=-", "--snapshot=x")]
)
def test_options_that_contradict_each_other(args):
    done = tuner("diff", *args)

    assert (done.returncode, "--log" in done.stderr) == (2, True)
