"""Event with the stock accept queue of 511; 3,000 connections at once, cut off after 6 s."""

from __future__ import annotations

from dataclasses import replace

from benchmarks.load import Load, own_clients
from benchmarks.scenario import Scenario, prestarted, setting
from benchmarks.targets import at_most
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 2 << 30


def overflows(box: Sandbox) -> int:
    names, values = box.run("grep", "^TcpExt", "/proc/net/netstat").stdout.splitlines()
    return int(values.split()[names.split().index("ListenOverflows")])


def load(box: Sandbox, count: float, seconds: int) -> Load:
    before = overflows(box)
    done = own_clients(box, "burst", round(count), seconds, "/small.png")
    return replace(done, extra=overflows(box) - before)


SCENARIO = Scenario(
    title="3,000 connections at once",
    server=lambda: Sandbox("event", memory_bytes=LIMIT_BYTES),
    site=lambda box: box.write("/var/www/html/small.png", "x" * 2048),
    load=load,
    clients=3000,
    peak_s=6,
    load_s=6,
    by_hand=setting({"ListenBacklog": 4096, **prestarted(4, 64)}),
    by_hand_means="a queue of 4,096, and 256 workers",
    sweep={
        f"queue {queue}, {processes} x {threads} threads": {
            "ListenBacklog": queue,
            **prestarted(processes, threads),
        }
        for queue in (1024, 2048, 4096)
        for processes, threads in ((2, 25), (6, 25), (4, 64))
    },
    optimize=("/small.png",),
    extra_counts="Overflows",
    own_targets=lambda outcome: at_most(outcome, "extra", "listen overflows"),
)
