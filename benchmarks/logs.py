"""`tuner logs` against GoAccess on a generated log, and `tuner recommend` beside a 10 GB one.

Lines are in the combined format with %D: 200 requests a second, 60% of them static, over 40,000
paths with a long tail, from 250 clients. Few clients favour GoAccess, which keeps each one.
"""

from __future__ import annotations

import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from benchmarks.results import Result, Target, progress, ratio, spread
from tests.support.programs import require
from tests.support.sandbox import Sandbox

FEW, MANY = 500_000, 5_000_000
HUGE_BYTES = 10_000_000_000
RATE = 200
PATHS = 40_000
AGENTS = [
    f"Mozilla/5.0 (X11; Linux) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{n}.0 Safari/537.36"
    for n in range(110, 130)
]
TUNER = [sys.executable, "-m", "tuner"]
GOACCESS_OPTIONS = [
    "--no-global-config",
    "--no-progress",
    '--log-format=%h %^[%d:%t %^] "%r" %s %b "%R" "%u" %D',
    "--date-format=%d/%b/%Y",
    "--time-format=%T",
    "--output=json",
]


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    requests: int


def write_logs(few: Path, many: Path) -> None:
    chance = random.Random(1)
    kinds = ("/img/photo-{}.jpg", "/css/site-{}.css", "/js/app-{}.js", "/post/{}", "/shop/item-{}/")
    paths = [kinds[n % len(kinds)].format(n) for n in range(PATHS)]
    weights = list(itertools.accumulate(1 / (n + 1) for n in range(PATHS)))
    with few.open("w") as short, many.open("w") as long:
        for second in range(MANY // RATE):
            lines = []
            for path in chance.choices(paths, cum_weights=weights, k=RATE):
                took_s = chance.lognormvariate(-7 if "." in path else -2.5, 1)
                began = time.gmtime(1_700_000_000 + second + chance.random() - took_s)
                lines.append(
                    f"198.51.100.{chance.randrange(250)} - -"
                    f' [{time.strftime("%d/%b/%Y:%H:%M:%S", began)} +0000] "GET {path} HTTP/1.1"'
                    f" {chance.choice((200, 200, 200, 304, 404))} {chance.randrange(90_000)}"
                    f' "https://example.org/" "{chance.choice(AGENTS)}" {int(took_s * 1e6)}\n'
                )
            long.writelines(lines)
            short.writelines(lines if second < FEW // RATE else ())


def measure(command: list[str]) -> Cost:
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        wall_s = time.perf_counter() - start
        output.seek(0)
        report = json.load(output)
    requests = report["general"]["valid_requests"] if "general" in report else report["requests"]
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, requests)


def window_costs(lines: Path, repeats: int) -> dict[str, list[float]]:
    """The 10 GB are a hole and then real lines, which is all the same to a reader that seeks."""
    times: dict[str, list[float]] = defaultdict(list)
    with Sandbox("event", "fpm") as box:
        log = box.path("/var/log/apache2/access.log")
        box.tuner("recommend")
        for _ in range(repeats):
            for name, size_bytes in (("empty log", 0), ("10 GB log", HUGE_BYTES)):
                with log.open("wb") as stream, lines.open("rb") as source:
                    if size_bytes:
                        stream.seek(size_bytes)
                        shutil.copyfileobj(source, stream)
                start = time.perf_counter()
                box.tuner("recommend")
                times[name].append(time.perf_counter() - start)
    return times


def run(repeats: int) -> Result:
    goaccess = require("goaccess")
    costs: dict[tuple[str, int], list[Cost]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        files = {count: Path(directory, f"{count}.log") for count in (FEW, MANY)}
        progress("writing the logs")
        write_logs(files[FEW], files[MANY])
        for repeat in range(repeats):
            progress(f"round {repeat + 1} of {repeats}")
            for count, file in files.items():
                costs["tuner logs", count].append(
                    measure([*TUNER, "logs", str(file), "--format=json"])
                )
            costs["GoAccess", MANY].append(measure([goaccess, str(files[MANY]), *GOACCESS_OPTIONS]))
        window = window_costs(files[FEW], repeats)

    walls, cpus, peaks = (
        {key: [cost[column] for cost in runs] for key, runs in costs.items()} for column in range(3)
    )
    ours, theirs = ("tuner logs", MANY), ("GoAccess", MANY)
    added_s = statistics.median(window["10 GB log"]) - statistics.median(window["empty log"])
    rows = [
        [x[0], f"{x[1]:,} lines", spread(walls[x], 1), spread(cpus[x], 1), spread(peaks[x])]
        for x in costs
    ]
    rows += [["tuner recommend", name, spread(x, 2), "", ""] for name, x in window.items()]
    return Result(
        header=["Command", "Input", "Seconds", "CPU seconds", "Peak MB"],
        rows=rows,
        targets=[
            Target("requests that tuner missed", MANY - costs[ours][0].requests, "==", 0),
            Target("requests that GoAccess missed", MANY - costs[theirs][0].requests, "==", 0),
            Target("time, over GoAccess's", ratio(walls[ours], walls[theirs]), "<=", 1),
            Target("CPU time, over GoAccess's", ratio(cpus[ours], cpus[theirs]), "<=", 1),
            Target("peak MB", max(peaks[ours]), "<", 200),
            Target(
                f"memory, over that for {FEW:,} lines",
                ratio(peaks[ours], peaks["tuner logs", FEW]),
                "<=",
                1.15,
            ),
            Target("seconds that a 10 GB log adds to recommend", added_s, "<=", 1),
        ],
    )
