"""A five-minute incident in a week of 10 GB of plain log: `recommend` against `--no-logs`.

The log has a daily peak of five times the night's rate, and 0.5% errors. An outage has the usual
rate with every page failing; a flood adds five times the mean rate. "Cold" is with the log dropped
from the page cache. It needs 10 GB of free disk, and deletes the log afterwards.
A child inherits the peak memory of this program, so a figure that `--no-logs` shares is too high.
"""

from __future__ import annotations

import json
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.results import Result, Target, progress, spread
from tests.probe.logs import weeks
from tests.support.programs import unavailable
from tuner.httpd.semantics.log_format import COMBINED

SIZE_BYTES = 10_000_000_000
WEEK_S = 7 * weeks.DAY
INCIDENT_S = 300
STAMP = b"01/Jan/1970:00:00:00"
FLOOD_FACTOR = 5


class Run(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    starts: list[float]  # Of the incidents.


class WeekLog:
    """Each second is a run of ready-made lines with its time put in, which is quick to write."""

    def __init__(self, path: Path, start_at: int) -> None:
        chance = random.Random(1)
        self.path, self.start_at = path, start_at
        self._visits = [
            line.encode()
            for n in range(20_000)
            for status in [500 if chance.random() < 0.015 else 200]
            for _, line in weeks.visit(0, n, f"/post-{chance.randrange(900)}/", status=status)
        ]
        self._bots = [line.encode() for _, line in weeks.crawler(4000, 0)]
        self._bots = [x.replace(x[x.index(b"[") + 1 :][: len(STAMP)], STAMP) for x in self._bots]
        self._per_s = SIZE_BYTES / WEEK_S / statistics.fmean(map(len, self._visits))
        self._offsets = [0] * (WEEK_S + 1)

    def write(self, first: int = 0, flood: int | None = None) -> None:
        with self.path.open("ab") as log:
            log.truncate(self._offsets[first])
            for second in range(first, WEEK_S):
                day = second % weeks.DAY / weeks.DAY
                count = math.ceil(self._per_s * (1 - math.cos(day * 2 * math.pi) / 1.5))
                lines = self._visits[(at := second * 997 % 50_000) : at + count]
                if flood is not None and 0 <= second - flood < INCIDENT_S:
                    bots = self._bots[(at := second * 97 % 3000) :]
                    lines += bots[: round(self._per_s * FLOOD_FACTOR)]
                stamp = time.strftime("%d/%b/%Y:%H:%M:%S", time.gmtime(self.start_at + second))
                written = log.write(b"".join(lines).replace(STAMP, stamp.encode()))
                self._offsets[second + 1] = self._offsets[second] + written

    def swap(self, second: int, old: bytes, new: bytes) -> None:
        start, end = self._offsets[second], self._offsets[second + INCIDENT_S]
        with self.path.open("r+b") as log:
            text = os.pread(log.fileno(), end - start, start)
            os.pwrite(log.fileno(), text.replace(old, new), start)

    def drop_from_cache(self) -> None:
        with self.path.open("rb") as log:
            os.fsync(log.fileno())
            os.posix_fadvise(log.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def recommend(root: Path, *options: str) -> Run:
    command = [sys.executable, "-m", "tuner", "recommend", f"--root={root}", "--format=json"]
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        child = subprocess.Popen([*command, "--config=/httpd.conf", *options], stdout=output)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        wall_s = time.perf_counter() - start
        output.seek(0)
        starts = [x["began_at"] for x in json.load(output)["incidents"]]
    return Run(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, starts)


def run(repeats: int) -> Result:
    if shutil.disk_usage(tempfile.gettempdir()).free < SIZE_BYTES * 1.5:
        unavailable("there is too little free disk for a log of 10 GB")
    runs: dict[str, list[Run]] = {}
    missed = 0
    chance, start_at = random.Random(2), int(time.time()) - WEEK_S

    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        (root / "httpd.conf").write_text(f"CustomLog /access.log '{COMBINED} %D'\n")
        log = WeekLog(root / "access.log", start_at)

        def measure(name: str, *seconds: int) -> None:
            nonlocal missed
            runs.setdefault("--no-logs", []).append(recommend(root, "--no-logs"))
            runs.setdefault(name, []).append(found := recommend(root))
            late = (abs(at - start_at - x) > 60 for at, x in zip(found.starts, seconds))
            missed += len(found.starts) != len(seconds) or any(late)

        progress("writing the log")
        log.write()
        os.sync()
        for _ in range(repeats):
            measure("a healthy week")
        quietest = 3 * weeks.DAY - INCIDENT_S // 2
        anywhere = (chance.randrange(WEEK_S - INCIDENT_S) for _ in range(repeats))
        for second in (0, quietest, WEEK_S - INCIDENT_S, *anywhere):
            log.swap(second, b'/ HTTP/1.1" 200', b'/ HTTP/1.1" 503')
            measure("an outage", second)
            log.swap(second, b'/ HTTP/1.1" 503', b'/ HTTP/1.1" 200')
        flood = chance.randrange(5 * weeks.DAY, 6 * weeks.DAY)
        log.write(flood, flood)
        os.sync()
        for _ in range(repeats):
            measure("a flood", flood)
        for _ in range(repeats):
            log.drop_from_cache()
            measure("a flood, cold", flood)
        size_gb = log.path.stat().st_size / 1e9

    walls = {name: [x.wall_s for x in each] for name, each in runs.items()}
    base_s = statistics.median(walls.pop("--no-logs"))
    return Result(
        header=[f"{size_gb:.1f} GB with", "Seconds", "CPU seconds", "Peak MB"],
        rows=[
            [
                name,
                spread((x.wall_s for x in each), 2),
                spread((x.cpu_s for x in each), 2),
                spread(x.peak_mb for x in each),
            ]
            for name, each in runs.items()
        ],
        targets=[
            Target("runs with a wrong incident, or a start over a minute off", missed, "==", 0),
            *(
                Target(f"seconds more, with {name}", statistics.median(each) - base_s, "<=", 2)
                for name, each in walls.items()
            ),
            Target("peak MB", max(x.peak_mb for each in runs.values() for x in each), "<", 150),
        ],
    )
