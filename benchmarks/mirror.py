"""Event in 4 GB; 27,000 clients each read a large file at 4 KiB a second, for 14 s.

Memory is the cgroup's peak plus the peak of the kernel's TCP memory, the clients' included.
tuner is told `--profile static-mirror --concurrency 27000`: stock drops most of the crowd unseen.
"""

from __future__ import annotations

import mmap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.contest import RECOMMEND, Outcome, Scenario, contest, prestarted
from benchmarks.load import Load, own_clients
from benchmarks.results import Result, Target
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 4_000_000_000
CLIENTS = 27_000
PROCESSES = 3  # Each has a limit on descriptors.
BY_HAND = {"EnableSendfile": "On", "AsyncRequestWorkerFactor": 64, "ListenBacklog": 4096}


def tcp_bytes() -> int:
    """The kernel counts this for the whole machine."""
    line = next(x for x in Path("/proc/net/sockstat").read_text().splitlines() if x[:4] == "TCP:")
    return int(line.split()[-1]) * mmap.PAGESIZE


def load(box: Sandbox) -> Load:
    arguments = ("downloads", CLIENTS // PROCESSES, 14, "/large.iso")
    with ThreadPoolExecutor(PROCESSES) as pool:
        crowds = [
            pool.submit(own_clients, box, *arguments, f"127.0.1.{n + 1}") for n in range(PROCESSES)
        ]
        peak_bytes = 0
        while not all(crowd.done() for crowd in crowds):
            peak_bytes = max(peak_bytes, tcp_bytes())
            time.sleep(0.2)
    served = sum(crowd.result().rate for crowd in crowds)
    return Load(served, 0, CLIENTS - int(served), (peak_bytes + box.peak_bytes()) / 1e6)


SCENARIO = Scenario(
    server=lambda: Sandbox("event", memory_bytes=LIMIT_BYTES),
    site=lambda box: box.run("truncate", "--size", "100M", "/var/www/html/large.iso"),
    load=load,
    memory_bytes=LIMIT_BYTES,
    sweep={
        f"{kib} KiB send buffer, {processes} x 64 threads": {
            **BY_HAND,
            "SendBufferSize": kib << 10,
            **prestarted(processes, 64),
        }
        for kib in (8, 32)
        for processes in (5, 10)
    },
    optimize=("/index.html",),
    advice=("--profile", "static-mirror", "--concurrency", str(CLIENTS)),
    rate="Served at once",
    extra="Memory, MB",
    has_warm_run=False,
)


def targets(outcome: Outcome) -> list[Target]:
    runs = outcome.every_run(RECOMMEND)
    return [
        Target("recommend: served, at the least", min(run.rate for run in runs), "==", CLIENTS),
        Target("recommend: MB, at the most", max(x.extra for x in runs), "<=", LIMIT_BYTES / 1e6),
    ]


def run(repeats: int) -> Result:
    return contest(SCENARIO, repeats, targets)
