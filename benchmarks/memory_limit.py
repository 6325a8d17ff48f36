"""Prefork and mod_php in 512 MiB; 150 clients for 8 s on a page that holds 20 MiB for 50 ms.

tuner sees the stock server after that load. Every run is on a newly started Apache.
"""

from __future__ import annotations

import json
import statistics
import tempfile
from collections import defaultdict
from dataclasses import dataclass

from benchmarks.load import Load, drive
from benchmarks.results import Result, Target, progress, ratio, spread
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 512 << 20
CLIENTS = 150
DURATION_S = 8
STOCK_WORKERS = 150
SWEEP = (12, 16, 20, 22, 24, 28)  # Either side of 512 MiB / 22 MiB a busy worker.
BODY = "done"
# In pieces, as an application allocates: PHP would map and unmap one large string every time.
# The pieces differ, or opcache would fold them into one constant.
PAGE = f"""<?php
for ($piece = 0; $piece < 320; $piece++) $held[] = str_repeat(chr($piece), 65500);
usleep(50000);
echo '{BODY}';
"""


@dataclass(frozen=True)
class Trial:
    workers: int
    load: Load


def server() -> Sandbox:
    return Sandbox("prefork", "mod_php", memory_bytes=LIMIT_BYTES)


def start_and_load(box: Sandbox) -> Load:
    box.write("/var/www/html/page.php", PAGE)
    box.restart()
    return drive(box, "/page.php", body_bytes=len(BODY), clients=CLIENTS, duration_s=DURATION_S)


def stock_then_tuned() -> tuple[Trial, Trial, bool]:
    """Also says whether tuner, having seen its own settings under load, would change more."""
    with server() as box, tempfile.TemporaryDirectory() as out:
        stock = start_and_load(box)
        box.tuner("generate", "--out", out)
        box.install(out)
        box.run("sysctl", "--system", check=False)  # Only net.* can be set in a sandbox.
        tuned = start_and_load(box)
        second = box.tuner("diff", "--exit-code", check=False)
        if second.returncode:
            progress(second.stdout + second.stderr)
        settings = json.loads(box.tuner("recommend", "--format", "json").stdout)["apache"][
            "settings"
        ]
    workers = int(settings["MaxRequestWorkers"]["effective"])
    return Trial(STOCK_WORKERS, stock), Trial(workers, tuned), bool(second.returncode)


def fixed(workers: int) -> Trial:
    """All started at once, so that the sweep loses nothing to ramping up."""
    with server() as box:
        names = ("StartServers", "MaxSpareServers", "MaxRequestWorkers")
        lines = "".join(f"{name} {workers}\n" for name in names)
        box.write("/etc/apache2/mods-enabled/mpm_prefork.conf", lines, append=True)
        return Trial(workers, start_and_load(box))


def rates(trials: list[Trial]) -> list[float]:
    return [trial.load.requests_per_s for trial in trials]


def row(name: str, trials: list[Trial]) -> list[str]:
    return [
        name,
        spread(trial.workers for trial in trials),
        spread(rates(trials)),
        spread(trial.load.failed for trial in trials),
        spread(trial.load.oom_kills for trial in trials),
    ]


def run(repeats: int) -> Result:
    stock, tuned, unsettled = [], [], 0
    sweep: dict[int, list[Trial]] = defaultdict(list)
    for repeat in range(repeats):
        progress(f"round {repeat + 1} of {repeats}")
        before, after, proposes_more = stock_then_tuned()
        stock.append(before)
        tuned.append(after)
        unsettled += proposes_more
        for workers in SWEEP:
            sweep[workers].append(fixed(workers))

    best = max(sweep.values(), key=lambda trials: statistics.median(rates(trials)))
    stock_kills = statistics.median(trial.load.oom_kills for trial in stock)
    return Result(
        header=["Configuration", "Workers", "Requests/s", "Failed", "OOM kills"],
        rows=[row("stock", stock), row("tuner", tuned), *(row("sweep", t) for t in sweep.values())],
        targets=[
            Target("stock: OOM kills", stock_kills, ">=", 1),
            Target("tuner: OOM kills, all runs", sum(t.load.oom_kills for t in tuned), "==", 0),
            Target("tuner: failed requests, all runs", sum(t.load.failed for t in tuned), "==", 0),
            Target("requests/s, tuner over stock", ratio(rates(tuned), rates(stock)), ">=", 2.5),
            Target("requests/s, tuner over the best", ratio(rates(tuned), rates(best)), ">=", 0.8),
            Target("runs where a second diff proposes more", unsettled, "==", 0),
        ],
    )
