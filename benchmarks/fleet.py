"""`tuner fleet recommend` on 100 and 1,000 snapshots, one of each set corrupt.

They are copies of a running stock Debian with PHP-FPM, under each MPM.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.results import Result, Target, progress, ratio, spread
from tests.support.sandbox import MPMS, Sandbox

FEW, MANY = 100, 1_000
CORRUPT = "host0007"
COMMAND = [sys.executable, "-m", "tuner", "fleet", "recommend", "--snapshots"]

# A process of its own, so that the peak is this run's: that of the parent or the largest worker.
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def snapshot(mpm: str) -> str:
    with Sandbox(mpm, "fpm") as box:
        box.start()
        return str(box.tuner("probe", "--output", "-").stdout)


def write_fleet(directory: Path, count: int, snapshots: list[str]) -> None:
    directory.mkdir()
    for number in range(count):
        name, text = f"host{number:04}", snapshots[number % len(snapshots)]
        (directory / f"{name}.json").write_text(text[: len(text) // 2] if name == CORRUPT else text)


def measure(directory: Path) -> Cost:
    command = [sys.executable, "-Ic", STOPWATCH, *COMMAND, str(directory)]
    return Cost(*map(float, subprocess.check_output(command).split()))


def run(repeats: int) -> Result:
    snapshots = [snapshot(mpm) for mpm in MPMS]
    costs: dict[int, list[Cost]] = {FEW: [], MANY: []}
    with tempfile.TemporaryDirectory() as scratch:
        for count in costs:
            write_fleet(Path(scratch, str(count)), count, snapshots)
        output = subprocess.check_output([*COMMAND, f"{scratch}/{MANY}", "--format", "json"])
        for repeat in range(repeats):
            progress(f"round {repeat + 1} of {repeats}")
            for count, runs in costs.items():
                runs.append(measure(Path(scratch, str(count))))

    report = json.loads(output)
    named = [each["host"] for each in report["skipped"]].count(CORRUPT)
    (few_s, _, few_mb), (many_s, many_cpu_s, many_mb) = (zip(*runs) for runs in costs.values())
    busy = ratio(many_cpu_s, many_s) / len(os.sched_getaffinity(0))
    return Result(
        header=["Snapshots", "Seconds", "CPU seconds", "Peak MB"],
        rows=[[f"{n:,}", *(spread(x, 1) for x in zip(*runs))] for n, runs in costs.items()],
        targets=[
            Target("hosts advised on", len(report["hosts"]), "==", MANY - 1),
            Target("corrupt snapshots named", named, "==", 1),
            Target(f"time on {MANY:,}, over {FEW}", ratio(many_s, few_s), "<=", 12),
            Target(f"peak memory on {MANY:,}, over {FEW}", ratio(many_mb, few_mb), "<=", 1.25),
            Target("share of all cores that was used", busy, ">=", 0.7),
        ],
    )
