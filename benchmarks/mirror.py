"""Event in 4 GB; 27,000 clients each read a large file at 4 KiB a second.

Memory is the cgroup's peak plus the peak of the kernel's TCP memory, the clients' included.
tuner is told `--profile static-mirror --concurrency 27000`: stock drops most of the crowd unseen.
There is no larger load, which would fill the whole machine's TCP memory.
"""

from __future__ import annotations

import mmap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.load import Load, own_clients
from benchmarks.scenario import Scenario, prestarted, setting
from benchmarks.targets import at_most
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 4_000_000_000
CLIENTS = 27_000
PROCESSES = 3  # Each has a limit on descriptors.
BY_HAND = {"EnableSendfile": "On", "AsyncRequestWorkerFactor": 64, "ListenBacklog": 4096}


def tcp_bytes() -> int:
    """The kernel counts this for the whole machine."""
    line = next(x for x in Path("/proc/net/sockstat").read_text().splitlines() if x[:4] == "TCP:")
    return int(line.split()[-1]) * mmap.PAGESIZE


def load(box: Sandbox, count: float, seconds: int) -> Load:
    each = round(count / PROCESSES)
    arguments = ("downloads", each, seconds, "/large.iso")
    with ThreadPoolExecutor(PROCESSES) as pool:
        crowds = [
            pool.submit(own_clients, box, *arguments, f"127.0.1.{n + 1}") for n in range(PROCESSES)
        ]
        peak_bytes = 0
        while not all(crowd.done() for crowd in crowds):
            peak_bytes = max(peak_bytes, tcp_bytes())
            time.sleep(0.2)
    served = sum(crowd.result().rate for crowd in crowds)
    return Load(served, 0, each * PROCESSES - int(served), (peak_bytes + box.peak_bytes()) / 1e6)


SCENARIO = Scenario(
    title="27,000 slow downloads",
    server=lambda: Sandbox("event", memory_bytes=LIMIT_BYTES),
    site=lambda box: box.run("truncate", "--size", "100M", "/var/www/html/large.iso"),
    load=load,
    clients=CLIENTS,
    peak_s=12,
    load_s=12,
    by_hand=setting({**BY_HAND, "SendBufferSize": 8 << 10, **prestarted(10, 64)}),
    by_hand_means="sendfile, 8 KiB send buffers, 640 workers and `AsyncRequestWorkerFactor 64`",
    shares=(0.7, 1.0),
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
    told=("--profile", "static-mirror", "--concurrency", str(CLIENTS)),
    rate_counts="Served at once",
    extra_counts="Memory, MB",
    own_targets=lambda outcome: [
        *at_most(outcome, "failed", "downloads not served"),
        *at_most(outcome, "extra", "MB", LIMIT_BYTES / 1e6),
    ],
)
