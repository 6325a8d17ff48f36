"""Event and PHP-FPM on one CPU; 64 clients for 3 s on a page that only computes."""

from __future__ import annotations

from benchmarks.contest import Outcome, Scenario, contest
from benchmarks.load import ab
from benchmarks.results import Result, Target
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 2 << 30
PAGE = "<?php for ($n = 0, $text = ''; $n < 20000; $n++) $text = md5($text); echo $text;"

SCENARIO = Scenario(
    server=lambda: Sandbox("event", "fpm", memory_bytes=LIMIT_BYTES, cpus=1),
    site=lambda box: box.write("/var/www/html/page.php", PAGE),
    load=lambda box: ab(box, "/page.php", body_bytes=32, count=64, seconds=3),
    memory_bytes=LIMIT_BYTES,
    sweep={f"{n} children": {"pm": "static", "pm.max_children": n} for n in (1, 2, 3, 5, 12, 50)},
    optimize=("/page.php", "--allow-backends"),
)


def targets(outcome: Outcome) -> list[Target]:
    return [
        # As in `tuner verify`, a difference under 5% is none.
        Target("requests/s over stock, warm", outcome.gain(), ">=", 0.95),
        Target("names the CPU as the limit", outcome.report["bottleneck"] == "cpu", "==", 1),
    ]


def run(repeats: int) -> Result:
    return contest(SCENARIO, repeats, targets)
