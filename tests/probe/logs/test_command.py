import json
import os
import pty
import re
import subprocess
import sys

import pytest

from tests.probe.logs.lines import T0, TIMED, line

LOG = line(path="/\x1b[2Jslow", took_s=3) + line(T0 + 1, took_s=3) + "broken\n"


@pytest.fixture
def logs(server):
    config = "LogFormat '%{sec}t;%U' odd\nCustomLog /l/a odd\nCustomLog /l/b odd\n"
    root = server(config, files=dict.fromkeys(("/l/a", "/l/b"), f"{T0};/x\n")).root

    def run(*args, text=LOG, stderr=subprocess.PIPE):
        command = [sys.executable, "-m", "tuner", "logs", "--root", root, *args]
        environment = {**os.environ, "TERM": "xterm"}
        return subprocess.run(
            command, input=text, stdout=subprocess.PIPE, stderr=stderr, text=True, env=environment
        )

    return run


def test_json_has_the_promised_names(logs):
    done = logs("-", "--format", "json", "--log-format", TIMED.replace('"', '\\"'))

    report = json.loads(done.stdout)
    names = ("requests", "unparsed_lines", "peak_requests_per_second", "peak_concurrency")
    assert [report[name] for name in names] == [2, 1, 1, 2]
    assert not done.stderr


def test_text_keeps_a_path_as_text_and_shows_progress_on_a_terminal(logs):
    ours, theirs = pty.openpty()

    shown = logs("-", stderr=theirs).stdout

    assert "/\\x1b[2Jslow" in shown
    assert "1 broken line" in shown
    assert b"B of logs" in os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)


def test_a_named_log_gets_its_format_from_the_configuration_and_counts_once(logs):
    report = json.loads(logs("/l/a", "/l/b", "/l/a", "--format", "json").stdout)

    assert report["requests"] == 1
    assert "left out" in report["unread"][0]["reason"]


def test_since(logs):
    done = logs("-", "--since", "2023-11-14 22:13:21", "--format", "json")

    assert json.loads(done.stdout)["requests"] == 1


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (("-", "--log-format", "odd"), "do not fit the format '%{sec}t;%U'"),
        (("-", "--log-format", "combind"), "did you mean combined"),
        (("-", "--log-format", "%h %s"), "no date and time"),
        (("-", "--since", "soon"), "--since takes"),
        (("/no/such.log",), "no such file"),
    ],
)
def test_bad_input_is_named(logs, args, cause):
    done = logs(*args)

    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_the_peak_rate_is_placed_within_the_log(logs):
    week = "".join(line(T0 + n * 600) for n in range(1000)) + line(T0 + 600_001) * 9

    shown = " ".join(logs("-", text=week).stdout.split())

    end = re.search(r"Period \S+ \S+ to (\S+ \S+)", shown)[1]
    assert re.search(rf"9 requests in one second, between .{{19}} and {end}", shown)
