"""WordPress with TLS and MariaDB in 1 GiB, from Debian's stock prefork, through each remedy.

A plugin holds 12 MiB a request. The loads are 8 views a second, 12 visitors in a loop, and 4 views
a second beside 200 bots. Only tuner's commands change the server. Each sees the loads before it.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from benchmarks import wordpress, wordpress_site, wordpress_tls
from benchmarks.load import drain
from benchmarks.results import Result, Target, progress
from benchmarks.scenario import setting
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 1 << 30
PLUGIN = "<?php for ($n = 0; $n < 192; $n++) $GLOBALS['held'][] = str_repeat(chr($n), 65500);\n"
# What plain `apply` of commit ff490ab wrote on this host, after the same peak.
SIZED_PREFORK = {
    **dict.fromkeys(("MaxRequestWorkers", "StartServers", "MaxSpareServers"), 32),
    "KeepAliveTimeout": 1,
}
VIEWS_A_SECOND, LOOPING, BOTS, VIEWS_IN_A_FLOOD = 8, 12, 200, 4
WARM_UP_S, LOAD_S, FLOOD_S, DRAIN_S = 3, 10, 15, 10
PREFORK, EVENT, CACHED = "prefork, sized", "mpm-choice", "with page-cache and slow-lane"


class Views(NamedTuple):
    outcomes: dict[str, int]  # By status, or "timeout".
    median_ms: float

    @property
    def served(self) -> int:
        return self.outcomes.get("200", 0)

    @property
    def asked(self) -> int:
        return sum(self.outcomes.values())

    @property
    def failed(self) -> int:
        return self.asked - self.served

    def __str__(self) -> str:
        return f"{self.served} of {self.asked}, {self.median_ms:,.0f} ms"


class Flood(NamedTuple):
    views: Views
    searches: Views
    bots: Views


@contextmanager
def host() -> Iterator[Sandbox]:
    with Sandbox("prefork", "mod_php", memory_bytes=LIMIT_BYTES) as box:
        wordpress_tls.site(box)
        box.write("/var/lib/wordpress/wp-content/mu-plugins/held.php", PLUGIN)
        yield box


def read(box: Sandbox, seconds: float, kind: str, count: int) -> Views:
    files = wordpress_tls.FILES * (kind in ("arrivals", "loop"))
    program = (sys.executable, "-m", "benchmarks.blog_readers", "https://127.0.0.1")
    done = box.run(*program, wordpress_site.POSTS, seconds, kind, count, *files)
    progress(f"{count} {kind} for {seconds} s: {done.stdout.strip()}")
    return Views(**json.loads(done.stdout))


def ordinary(box: Sandbox) -> Views:
    read(box, WARM_UP_S, "arrivals", VIEWS_A_SECOND)
    return read(box, LOAD_S, "arrivals", VIEWS_A_SECOND)


def full_cpu(box: Sandbox) -> Views:
    return read(box, LOAD_S, "loop", LOOPING)


def flood(box: Sandbox) -> Flood:
    """The bots come first, and stay until the last visitor has had time to give up."""
    with ThreadPoolExecutor(2) as pool:
        bots = pool.submit(read, box, WARM_UP_S + FLOOD_S + 6, "bots", BOTS)
        time.sleep(WARM_UP_S)
        searches = pool.submit(read, box, FLOOD_S, "searches", 1)
        views = read(box, FLOOD_S, "arrivals", VIEWS_IN_A_FLOOD)
    drain(box, DRAIN_S)
    return Flood(views, searches.result(), bots.result())


def offered(box: Sandbox) -> set[str]:
    progress(box.tuner("recommend").stdout)
    report = json.loads(box.tuner("recommend", "--format=json").stdout)
    return {x["rule"] for x in report["findings"] if x["remedy"]}


def change(box: Sandbox, *command: str) -> str:
    """Services that tuner starts are in the servers' cgroup, as they would be in a container."""
    done = box.tuner(*command, "--yes", "--allow-restart", limited=True)
    progress(f"$ tuner {' '.join(command)}\n{done.stdout.rpartition('Then tuner will:')[2]}")
    return str(done.stdout)


def run(repeats: int) -> Result:
    """Once, whatever `repeats` is: each step rests on the one before."""
    with host() as box:
        setting(SIZED_PREFORK)(box)
        box.start()
        before = ordinary(box)
    with host() as box:
        box.start()
        files = wordpress.configuration(box)
        stock = read(box, LOAD_S, "arrivals", VIEWS_A_SECOND)
        offers = offered(box)
        said = change(box, "apply", "--with", "mpm-choice")
        moved = ordinary(box)
        full_cpu(box)
        offers |= offered(box)
        said += change(box, "apply")
        sized, exposed = full_cpu(box), flood(box)
        offers |= offered(box)
        said += change(box, "apply", "--with", "page-cache,slow-lane")
        calm, searches = ordinary(box), read(box, WARM_UP_S, "searches", VIEWS_A_SECOND)
        cached, shielded = full_cpu(box), flood(box)
        offered(box)
        for _ in range(said.count("Applied as number")):
            change(box, "rollback")
        kills, unrestored = box.oom_kills(), len(files ^ wordpress.configuration(box))
    header = ["Server", "8 views/s", "Views/s at full CPU", "Views in a flood", "Searches in it"]
    rows = [
        ["stock", str(stock), "", "", ""],
        [PREFORK, str(before), "", "", ""],
        [EVENT, str(moved), _rate(sized), str(exposed.views), str(exposed.searches)],
        [CACHED, str(calm), _rate(cached), str(shielded.views), str(shielded.searches)],
    ]
    views = shielded.views
    targets = [
        Target("8 views/s: times lower, mpm-choice", before.median_ms / moved.median_ms, ">=", 10),
        Target("8 views/s: times lower, all three", before.median_ms / calm.median_ms, ">=", 10),
        Target("full CPU: times the views", cached.served / sized.served, ">=", 4),
        Target("flood: share of views served", views.served / views.asked, ">=", 0.95),
        Target("flood: times lower", exposed.views.median_ms / views.median_ms, ">=", 10),
        Target("8 views or searches/s: failed", calm.failed + searches.failed, "==", 0),
        Target("remedies that plain recommend offered", len(offers), "==", 3),
        Target("OOM kills", kills, "==", 0),
        Target("differences in /etc after rollback", unrestored, "==", 0),
    ]
    return Result(header, rows, targets)


def _rate(views: Views) -> str:
    return f"{views.served / LOAD_S:.0f}, {views.failed} failed"
