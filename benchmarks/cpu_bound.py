"""Event and PHP-FPM on one CPU; 64 clients on a page that only computes."""

from __future__ import annotations

from benchmarks.load import ab
from benchmarks.scenario import Scenario, stock
from benchmarks.targets import names_the_cpu
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 2 << 30
PAGE = "<?php for ($n = 0, $text = ''; $n < 20000; $n++) $text = md5($text); echo $text;"

SCENARIO = Scenario(
    title="A CPU-bound page",
    server=lambda: Sandbox("event", "fpm", memory_bytes=LIMIT_BYTES, cpus=1),
    site=lambda box: box.write("/var/www/html/page.php", PAGE),
    load=lambda box, count, seconds: ab(
        box, "/page.php", body_bytes=32, count=count, seconds=seconds
    ),
    clients=64,
    peak_s=6,
    load_s=3,
    by_hand=stock,
    by_hand_means="no change, since more children gain nothing",
    sweep={f"{n} children": {"pm": "static", "pm.max_children": n} for n in (1, 2, 3, 5, 12, 50)},
    optimize=("/page.php", "--allow-backends"),
    own_targets=names_the_cpu,
)
