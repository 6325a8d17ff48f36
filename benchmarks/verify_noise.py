"""`tuner verify` on two identical configurations, 20 times, and on a deliberately worse one.

Stock event serves a 10 KiB page to 16 clients, in 6 pairs of 0.5 s trials. The worse configuration
has one PHP-FPM child for a page that waits 20 ms.
"""

from __future__ import annotations

import json
from typing import Any

from benchmarks.results import Result, Target, progress, spread
from tests.support.sandbox import Sandbox

RUNS = 20
SAME = "no measurable difference"
LOAD = ("--concurrency", "16", "--trials", "6", "--duration", "0.5", "--warm-up", "0.2")
# With no pin the plan is empty, so both sides are the same files.
PLAN = ("--only", "pinned", "--no-logs")


def verify(box: Sandbox, *arguments: str) -> dict[str, Any]:
    done = box.tuner("verify", *arguments, *LOAD, *PLAN, "--format", "json", check=False)
    if not done.stdout:
        raise RuntimeError(done.stderr)
    return dict(json.loads(done.stdout))


def row(name: str, reports: list[dict[str, Any]]) -> list[str]:
    verdicts = [report["verdict"] for report in reports]
    return [
        name,
        *(str(verdicts.count(verdict)) for verdict in (SAME, "better", "worse")),
        *(spread((x[key]["ratio"] for x in reports), 2) for key in ("throughput", "p99_ms")),
    ]


def run(repeats: int) -> Result:
    """The number of runs is part of the target, so `repeats` does not change it."""
    with Sandbox("event", "fpm") as box:
        box.write("/var/www/html/wait.php", "<?php usleep(20000); echo 'done';")
        box.write("/srv/worse.yaml", "pin: {php-fpm: {www: {pm.max_children: 1}}}\n")
        worse = verify(box, "/wait.php", "--allow-backends", "--profile", "/srv/worse.yaml")
        identical = []
        for number in range(1, RUNS + 1):
            identical.append(verify(box, "/index.html", "--always"))
            progress(f"run {number} of {RUNS}: {identical[-1]['verdict']}")
    same = sum(report["verdict"] == SAME for report in identical)
    return Result(
        header=[
            "Configurations",
            "No difference",
            "Better",
            "Worse",
            "Requests/s, B/A",
            "p99, B/A",
        ],
        rows=[row("identical", identical), row("one child", [worse])],
        targets=[
            Target(f"identical: no measurable difference, of {RUNS}", same, ">=", RUNS - 1),
            Target("one child: worse", worse["verdict"] == "worse", "==", 1),
        ],
    )
