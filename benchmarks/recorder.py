"""What the recorder costs: beside an idle server, a full one, and one that is down.

It runs as its unit runs it. CPU time is counted after its start, which happens once a boot.
"""

from __future__ import annotations

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace

import psutil

from benchmarks.results import Result, Target, progress, spread
from tests.diagnosis import loads
from tests.support.sandbox import Sandbox
from tuner.diagnosis.recorder import MOST_UNATTENDED_STRETCHES
from tuner.formats.recording import KEPT_S, STORE_PART, load_recording
from tuner.model.evidence import RECORDER_STORE
from tuner.watch.unattended import PART_S

MEASURED_S = 60  # Long enough to hold a save.
SETTLE_S = 5
CLIENTS = 200
IDLE, FULL, DOWN = "Idle", f"Full, with {CLIENTS} clients", "Down"


def run(repeats: int) -> Result:
    cpu_ms: dict[str, list[float]] = {IDLE: [], FULL: [], DOWN: []}
    peaks: dict[str, list[float]] = {name: [] for name in cpu_ms}
    for repeat in range(repeats):
        with Sandbox("event", "fpm") as box, _recorder(loads.start(box)) as process:
            for name in cpu_ms:
                progress(f"round {repeat + 1} of {repeats}: {name}")
                load = loads.clients("wait.php", CLIENTS, MEASURED_S)
                if name == DOWN:
                    box.stop()
                with loads.running(box, load) if name == FULL else contextlib.nullcontext():
                    before_s = _cpu_s(process)
                    time.sleep(MEASURED_S)
                    cpu_ms[name].append((_cpu_s(process) - before_s) / MEASURED_S * 1000)
                peaks[name].append(_peak_mb(process))
            disk_mb = _fortnight_mb(box)
    return Result(
        header=["Apache is", "CPU ms a second", "Peak MB"],
        rows=[[name, spread(cpu_ms[name]), spread(peaks[name])] for name in cpu_ms],
        targets=[
            Target("% of a CPU", max(map(max, cpu_ms.values())) / 10, "<", 1),
            Target("peak MB", max(map(max, peaks.values())), "<", 50),
            Target("MB of disk for 14 days of such samples", disk_mb, "<=", 20),
        ],
    )


@contextlib.contextmanager
def _recorder(box: Sandbox) -> Iterator[psutil.Process]:
    duration_s = 4 * MEASURED_S + SETTLE_S
    command = (sys.executable, "-m", "tuner", "watch", "--recorder", "--duration", duration_s)
    with box.popen(*command, stderr=subprocess.PIPE) as started:
        assert "Recording" in started.stderr.readline()
        time.sleep(SETTLE_S)
        try:
            yield psutil.Process(started.pid).children(recursive=True)[-1]
        finally:
            started.terminate()


def _cpu_s(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:4])


def _peak_mb(process: psutil.Process) -> float:
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(x.split()[1]) for x in status if x.startswith("VmHWM")) * 1024 / 1e6


def _fortnight_mb(box: Sandbox) -> float:
    (part,) = (load_recording(str(x), STORE_PART) for x in box.path(RECORDER_STORE).glob("[0-9]*"))
    full = replace(part, timeline=(part.strains[0].worst,) * MOST_UNATTENDED_STRETCHES)
    return len(STORE_PART.dumps(full)) * (KEPT_S / PART_S) / 1e6
