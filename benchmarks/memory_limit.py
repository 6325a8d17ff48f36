"""Prefork and mod_php in 512 MiB; 150 clients for 10 s on a page that holds 20 MiB for 50 ms."""

from __future__ import annotations

import statistics
from dataclasses import replace

from benchmarks.contest import RECOMMEND, STOCK, Outcome, Scenario, contest, prestarted
from benchmarks.load import Load, ab
from benchmarks.results import Result, Target
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 512 << 20
CLIENTS = 150
BODY = "done"
# In pieces, as an application allocates: PHP would map and unmap one large string every time.
# The pieces differ, or opcache would fold them into one constant.
PAGE = f"""<?php
for ($piece = 0; $piece < 320; $piece++) $held[] = str_repeat(chr($piece), 65500);
usleep(50000);
echo '{BODY}';
"""


def load(box: Sandbox) -> Load:
    kills = box.oom_kills()
    done = ab(box, "/page.php", body_bytes=len(BODY), count=CLIENTS, seconds=10)
    return replace(done, extra=box.oom_kills() - kills)


SCENARIO = Scenario(
    server=lambda: Sandbox("prefork", "mod_php", memory_bytes=LIMIT_BYTES),
    site=lambda box: box.write("/var/www/html/page.php", PAGE),
    load=load,
    memory_bytes=LIMIT_BYTES,
    # Closest together round 512 MiB over the 22 MiB of a busy worker.
    sweep={
        f"{workers} workers": prestarted(workers) for workers in (14, 18, 20, 21, 22, 23, 24, 28)
    },
    optimize=("/page.php", "--allow-backends"),
    extra="OOM kills",
)


def targets(outcome: Outcome) -> list[Target]:
    stock_kills = statistics.median(run.extra for run in outcome.every_run(STOCK))
    return [
        Target("stock: OOM kills", stock_kills, ">=", 1),
        Target("recommend: OOM kills", sum(x.extra for x in outcome.every_run(RECOMMEND)), "==", 0),
        Target("requests/s over stock, cold", outcome.gain(cold=True), ">=", 3),
        Target("requests/s over stock, warm", outcome.gain(), ">=", 3),
    ]


def run(repeats: int) -> Result:
    return contest(SCENARIO, repeats, targets)
