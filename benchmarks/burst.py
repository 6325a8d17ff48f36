"""Event with the stock accept queue of 511; 3,000 connections at once, cut off after 6 s."""

from __future__ import annotations

from dataclasses import replace

from benchmarks.contest import RECOMMEND, Outcome, Scenario, contest, prestarted
from benchmarks.load import Load, own_clients
from benchmarks.results import Result, Target
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 2 << 30


def overflows(box: Sandbox) -> int:
    names, values = box.run("grep", "^TcpExt", "/proc/net/netstat").stdout.splitlines()
    return int(values.split()[names.split().index("ListenOverflows")])


def load(box: Sandbox) -> Load:
    before = overflows(box)
    done = own_clients(box, "burst", 3000, 6, "/small.png")
    return replace(done, extra=overflows(box) - before)


SCENARIO = Scenario(
    server=lambda: Sandbox("event", memory_bytes=LIMIT_BYTES),
    site=lambda box: box.write("/var/www/html/small.png", "x" * 2048),
    load=load,
    memory_bytes=LIMIT_BYTES,
    sweep={
        f"queue {queue}, {processes} x {threads} threads": {
            "ListenBacklog": queue,
            **prestarted(processes, threads),
        }
        for queue in (1024, 2048, 4096)
        for processes, threads in ((2, 25), (6, 25), (4, 64))
    },
    optimize=("/small.png",),
    extra="Overflows",
)


def targets(outcome: Outcome) -> list[Target]:
    dropped = sum(run.extra for run in outcome.every_run(RECOMMEND))
    return [Target("recommend: listen overflows", dropped, "==", 0)]


def run(repeats: int) -> Result:
    return contest(SCENARIO, repeats, targets)
