"""Prefork in 2 GiB; 400 browsers fetch five files and then read for 2 to 8 s, for 15 s."""

from __future__ import annotations

from benchmarks.contest import Outcome, Scenario, contest, prestarted
from benchmarks.load import own_clients
from benchmarks.results import Result, Target
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 2 << 30

SCENARIO = Scenario(
    server=lambda: Sandbox("prefork", memory_bytes=LIMIT_BYTES),
    site=lambda box: box.write("/var/www/html/small.png", "x" * 2048),
    load=lambda box: own_clients(box, "browsers", 400, 15, "/small.png"),
    memory_bytes=LIMIT_BYTES,
    sweep={
        **{
            f"timeout {seconds} s, {workers} workers": {
                "KeepAliveTimeout": seconds,
                **prestarted(workers),
            }
            for seconds in (1, 2, 5)
            for workers in (150, 300, 450)
        },
        **{
            f"no keep-alive, {n} workers": {"KeepAlive": "Off", **prestarted(n)}
            for n in (25, 50, 150)
        },
    },
    optimize=("/small.png",),
    side_by_side=True,
)


def targets(outcome: Outcome) -> list[Target]:
    return [Target("p99, stock over recommend", outcome.p99_gain(), ">=", 100)]


def run(repeats: int) -> Result:
    return contest(SCENARIO, repeats, targets)
