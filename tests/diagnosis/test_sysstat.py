"""A peak from before a restart, by files that the real sadc writes and the real sadf reads."""

import os
import re
import time
from pathlib import Path

import pytest

from tests.diagnosis.loads import changes, recommend
from tests.support.sandbox import Sandbox
from tests.support.sysstat import add_sysstat

DAY_FILE = "/var/log/sysstat/sa01"
STRETCH_S = 600
CPUS = os.cpu_count()
UNKNOWN = "Could not check whether the CPUs had room"


@pytest.fixture(scope="module")
def box():
    with Sandbox("event", "fpm") as made:
        add_sysstat(made)
        made.run("mkdir", "-p", "/var/log/sysstat")
        made.run("find", "/etc/apache2", "/etc/php", "-exec", "touch", "-chd", "-1 day", "{}", "+")
        made.start()
        yield made


def log_a_peak(box, seconds):
    """Pool www was full, at 20 pages a second. Both servers have started since."""
    start = int(time.time()) - STRETCH_S + 60

    def at(form, second):
        return time.strftime(form, time.localtime(start + second))

    line = '127.0.0.1 - - [{}] "GET /page.php HTTP/1.1" 200 900 "-" "Mozilla/5.0"\n'
    lines = (line.format(at("%d/%b/%Y:%H:%M:%S %z", x)) * 20 for x in range(seconds))
    box.write("/var/log/apache2/access.log", "".join(lines))
    full = "WARNING: [pool www] server reached pm.max_children setting (5), consider raising it"
    box.write(f"/var/log/php{box.php_version}-fpm.log", f"[{at('%d-%b-%Y %H:%M:%S', 2)}] {full}\n")


def collect(box, user=0.0, nice=0.0, *, swapping=False):
    """The last ten minutes, as sadc records them from counters that were moved on by that much."""
    box.run("rm", "-f", DAY_FILE)
    for readings in (1, 2):
        ticks = [round(x * readings * STRETCH_S * 100) for x in (user, nice, 0, 1 - user - nice)]
        rows = {"cpu ": [x * CPUS for x in ticks], **{f"cpu{n}": ticks for n in range(CPUS)}}
        memory = Path("/proc/meminfo").read_text()
        files = {
            "stat": "".join(f"{x} {' '.join(map(str, y))} 0 0 0 0 0 0\n" for x, y in rows.items()),
            "uptime": f"{readings * STRETCH_S}.00 0.00\n",
            "loadavg": "1.00 1.00 1.00 8/200 999\n",
            "vmstat": f"pswpin {readings * STRETCH_S * 1024 * swapping}\npswpout 0\n",
            "meminfo": re.sub(r"(MemAvailable: +)\d+", r"\g<1>9216", memory)
            if swapping
            else memory,
        }
        for name, text in files.items():
            box.write(f"/tmp/proc/{name}", text)
        mounts = "".join(f"mount --bind /tmp/proc/{x} /proc/{x} && " for x in files)
        box.run("unshare", "--mount", "sh", "-c", f"{mounts}sadc 1 1 {DAY_FILE}")


@pytest.mark.parametrize(
    ("peak_s", "machine", "bottleneck", "words"),
    [
        (300, {"user": 0.05}, "php-fpm", "The CPUs had room"),
        (300, {"user": 0.96}, "cpu", "96% busy over 10 min, with a run queue of 7"),
        pytest.param(20, {"user": 0.05}, "php-fpm", UNKNOWN, id="a short peak is diluted"),
        pytest.param(300, {"user": 0.5}, "php-fpm", UNKNOWN, id="half the time at twice the mean"),
        pytest.param(300, {"nice": 0.96}, "php-fpm", UNKNOWN, id="nice work gives way"),
        (300, {"user": 0.05, "swapping": True}, "memory", "swapped in over 10 min, with 9"),
    ],
)
def test_what_the_means_prove(box, peak_s, machine, bottleneck, words):
    log_a_peak(box, peak_s)
    collect(box, **machine)

    report = recommend(box)
    assert report["diagnosis"]["bottleneck"] == bottleneck
    assert words in report["diagnosis"]["sentence"]
    assert "sysstat's files" in report["diagnosis"]["basis"]
    assert (int(changes(report).get("pm.max_children", 5)) > 5) == (words == "The CPUs had room")


def test_a_snapshot_keeps_it_and_runs_nothing(box, tmp_path):
    log_a_peak(box, 300)
    collect(box, 0.96)
    assert "sadf" in box.tuner("probe", "-v", "--output", tmp_path / "host.json").stderr

    replayed = box.tuner("recommend", "-v", "--snapshot", tmp_path / "host.json")
    assert "The CPU is the limit" in replayed.stdout
    assert "sadf" not in replayed.stderr


@pytest.mark.parametrize(
    ("spoil", "words"),
    [("truncate -s 40", "sadf cannot read"), ("chmod 666", "not only root can write")],
)
def test_a_file_that_cannot_be_used_is_named(box, spoil, words):
    log_a_peak(box, 300)
    collect(box, 0.05)
    box.run(*spoil.split(), DAY_FILE)

    shown = " ".join(box.tuner("recommend").stdout.split())
    assert UNKNOWN in shown
    assert words in shown
