"""Event and PHP-FPM in 2 GiB; 200 clients for 5 s on a page that waits 50 to 100 ms."""

from __future__ import annotations

from benchmarks.contest import Outcome, Scenario, contest, prestarted
from benchmarks.load import ab
from benchmarks.results import Result, Target
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 2 << 30
PAGE = "<?php usleep(random_int(50000, 100000)); echo 'done';"

SCENARIO = Scenario(
    server=lambda: Sandbox("event", "fpm", memory_bytes=LIMIT_BYTES),
    site=lambda box: box.write("/var/www/html/page.php", PAGE),
    load=lambda box: ab(box, "/page.php", body_bytes=4, count=200, seconds=5),
    memory_bytes=LIMIT_BYTES,
    sweep={
        f"{children} children, {processes} x 64 threads": {
            "pm": "static",
            "pm.max_children": children,
            **prestarted(processes, 64),
        }
        for children in (100, 200, 250, 400)
        for processes in (4, 8)
    },
    optimize=("/page.php", "--allow-backends"),
)


def targets(outcome: Outcome) -> list[Target]:
    return [
        Target("requests/s over stock, cold", outcome.gain(cold=True), ">=", 20),
        Target("requests/s over stock, warm", outcome.gain(), ">=", 20),
        Target("p99, stock over recommend", outcome.p99_gain(), ">=", 16),
    ]


def run(repeats: int) -> Result:
    return contest(SCENARIO, repeats, targets)
