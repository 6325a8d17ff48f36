"""What one source of evidence says, and the arithmetic that all sources share."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from tuner.model.budget import Basis, Figure
from tuner.model.evidence import BLOCKING_TIMEOUT_S as BLOCKING_TIMEOUT_S
from tuner.model.facts import Facts

ACCEPT_QUEUE, WORKERS, KEEP_ALIVE, PHP_FPM = "accept-queue", "workers", "keep-alive", "php-fpm"
DATABASE, CPU, MEMORY, APPLICATION = "database", "cpu", "memory", "application"
DESCRIPTORS, TASKS = "descriptors", "tasks"

HEADROOM = 1.25
CPU_FULL_SHARE = 0.85  # Of the CPUs that the server may use.
# With twice the workers that fill the CPUs, one is always ready; more only lengthen the tail.
WORKERS_PER_BUSY_CPU = 2

# Where one of these is the limit, a further worker only competes for it.
NO_RAISE = {
    CPU: "the CPU, which is the limit",
    DATABASE: "the database, which is the limit",
    MEMORY: "memory, which has run out",
    TASKS: "the failures to start a process or thread",
}


@dataclass(frozen=True)
class Observation:
    """Its figures depend only on the evidence, so that they hold still when the limits change."""

    bottleneck: str | None = None
    sentence: str = ""
    confidence: str = "none"
    full: str | None = None  # The key of the consumer whose workers ran out.
    # Workers with headroom, by consumer key. Apache's leaves out those that wait for a pool.
    needs: dict[str, Figure] = field(default_factory=dict)
    useful: dict[str, Figure] = field(default_factory=dict)  # The most that the CPUs can feed.
    connections: Figure | None = None  # Open and waiting, where some were turned away.
    queue: Figure | None = None  # The accept queue that would have held every connection.
    downloads: bool = False  # Most workers were waiting for slow clients to take large files.
    killed: bool = False  # The kernel ended a process for lack of memory.
    active: int = 0  # The most connections that were making requests at once, more than once.


def greatest(*figures: Figure | None) -> Figure | None:
    return max(filter(None, figures), key=lambda figure: figure.value, default=None)


def with_headroom(count: float) -> int:
    return math.ceil(round(count * HEADROOM, 6))


def useful_workers(cpus: float, on_cpu: float, blocked: float) -> Figure:
    """`on_cpu` and `blocked` divide a worker's time in a request, in any one unit."""
    share = on_cpu / (on_cpu + max(0, blocked))
    amount = f"about {share:.0%}" if share >= 0.01 else "under 1%"
    note = f"the CPUs, since a request spends {amount} of its time on one"
    return Figure(
        math.ceil(round(WORKERS_PER_BUSY_CPU * max(cpus, 1) / share, 6)), Basis.MEASURED, note
    )


def is_behind_a_proxy(facts: Facts) -> bool:
    return bool(facts.apache.front_proxy or facts.servers.main.own("RemoteIPHeader"))


def duration_text(seconds: float) -> str:
    for unit, length_s in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds / length_s:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 2 else f"{seconds:.1f} s"


def times_text(count: int) -> str:
    return "once" if count == 1 else f"{count} times"


def pool_name(key: str) -> str:
    return key.rpartition("/")[2]
