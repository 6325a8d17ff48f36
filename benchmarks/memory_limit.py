"""Prefork and mod_php in 512 MiB; 150 clients on a page that holds 20 MiB for 50 ms."""

from __future__ import annotations

from benchmarks import sites
from benchmarks.load import ab
from benchmarks.scenario import Scenario, prestarted, setting
from benchmarks.targets import at_most, gain
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 512 << 20

SCENARIO = Scenario(
    title="mod_php in 512 MiB",
    server=lambda: Sandbox("prefork", "mod_php", memory_bytes=LIMIT_BYTES),
    site=lambda box: box.write("/var/www/html/page.php", sites.page(held_mib=20, wait_ms=50)),
    load=lambda box, count, seconds: ab(
        box, "/page.php", body_bytes=len(sites.BODY), count=count, seconds=seconds
    ),
    clients=150,
    peak_s=15,
    load_s=6,
    by_hand=setting(prestarted(22)),
    by_hand_means="22 workers; with 23 the kernel kills some",
    # Closest together round 512 MiB over the 22 MiB of a busy worker.
    sweep={
        f"{workers} workers": prestarted(workers) for workers in (14, 18, 20, 21, 22, 23, 24, 28)
    },
    optimize=("/page.php", "--allow-backends"),
    own_targets=lambda outcome: [*gain(outcome, 3), *at_most(outcome, "oom_kills", "OOM kills")],
)
