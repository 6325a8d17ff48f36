"""Prefork in 2 GiB; 400 browsers fetch five files and then read for 2 to 8 s."""

from __future__ import annotations

from benchmarks.load import browse
from benchmarks.scenario import Scenario, prestarted, setting
from benchmarks.targets import gain
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 2 << 30

SCENARIO = Scenario(
    title="400 idle browsers on prefork",
    server=lambda: Sandbox("prefork", memory_bytes=LIMIT_BYTES),
    site=lambda box: box.write("/var/www/html/small.png", "x" * 2048),
    load=lambda box, count, seconds: browse(
        box, "readers", "http://127.0.0.1/small.png", count, seconds
    ),
    clients=400,
    peak_s=20,
    load_s=12,
    by_hand=setting({"KeepAliveTimeout": 1, **prestarted(450)}),
    by_hand_means="`KeepAliveTimeout 1` and 450 workers",
    latencies=("p99_ms",),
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
    own_targets=lambda outcome: gain(outcome, 100, "p99_ms"),
)
