"""Event and PHP-FPM's stock pool in 2 GiB; 100 clients on a page that waits 90 ms."""

from __future__ import annotations

from benchmarks import sites
from benchmarks.load import ab
from benchmarks.scenario import Scenario, prestarted, setting
from tests.support.sandbox import Sandbox

SCENARIO = Scenario(
    title="The stock pool and a 90 ms page",
    server=lambda: Sandbox("event", "fpm", memory_bytes=2 << 30),
    site=lambda box: box.write("/var/www/html/page.php", sites.page(wait_ms=90)),
    load=lambda box, count, seconds: ab(
        box, "/page.php", body_bytes=len(sites.BODY), count=count, seconds=seconds
    ),
    clients=100,
    peak_s=8,
    load_s=4,
    by_hand=setting({"pm": "static", "pm.max_children": 130, **prestarted(3, 64)}),
    by_hand_means="130 static children, 192 workers",
    optimize=("/page.php", "--allow-backends"),
    side_by_side=True,
)
