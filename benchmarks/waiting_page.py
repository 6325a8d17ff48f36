"""Event and PHP-FPM in 2 GiB; 200 clients on a page that waits 50 to 100 ms."""

from __future__ import annotations

from benchmarks.load import ab
from benchmarks.scenario import Scenario, prestarted, setting
from benchmarks.targets import gain
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 2 << 30
PAGE = "<?php usleep(random_int(50000, 100000)); echo 'done';"

SCENARIO = Scenario(
    title="PHP-FPM, a page that waits on a backend",
    server=lambda: Sandbox("event", "fpm", memory_bytes=LIMIT_BYTES),
    site=lambda box: box.write("/var/www/html/page.php", PAGE),
    load=lambda box, count, seconds: ab(
        box, "/page.php", body_bytes=4, count=count, seconds=seconds
    ),
    clients=200,
    peak_s=10,
    load_s=4,
    by_hand=setting({"pm": "static", "pm.max_children": 260, **prestarted(8, 64)}),
    by_hand_means="260 static children, 512 workers",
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
    own_targets=lambda outcome: [*gain(outcome, 20), *gain(outcome, 16, "p99_ms")],
)
