"""Which limit, if any, held the server back at a peak."""

from __future__ import annotations

import math
from typing import NamedTuple, Optional

from tuner.diagnosis.peak import (
    ACCEPT_QUEUE,
    APPLICATION,
    BACKEND,
    CPU,
    DATABASE,
    DESCRIPTORS,
    KEEP_ALIVE,
    MEMORY,
    TASKS,
    WORKERS,
    Cpu,
    Peak,
    PoolLoad,
)

CPU_FULL_SHARE = 0.85
# With twice the workers that fill the CPUs, one is always ready; more only lengthen the tail.
WORKERS_PER_BUSY_CPU = 2

# Where one of these is the limit, a further worker only competes for it.
NO_RAISE = {
    CPU: "the CPUs, which are already full",
    DATABASE: "the database, which is already at its limit",
    MEMORY: "memory, which has run out",
    TASKS: "the failures to start a process or thread",
}


class Bottleneck(NamedTuple):
    kind: str
    pool: Optional[PoolLoad] = None  # The one whose workers ran out.


def bottleneck_of(peak: Peak) -> Bottleneck | None:
    """A limit further down the path fills everything before it, so the search starts there."""
    for kind in (MEMORY, DESCRIPTORS, TASKS, DATABASE):
        if kind in peak.ran_out:
            return Bottleneck(kind)
    if peak.cpu and (by_cpu := _cpu_limit(peak, peak.cpu)):
        return Bottleneck(by_cpu)
    front = peak.front
    if full := [load for load in peak.behind if load.is_full]:
        last = max(full, key=lambda load: load.present.least - load.busy)
        if (front.idle + front.tunnels) * 2 < front.busy or not front.is_full:
            return Bottleneck(BACKEND if last.key in peak.failing else last.kind, last)
    # Workers that are only slow to start would get through a longer queue.
    if front.is_full and (front.started >= front.limit or not peak.dropped):
        if front.idle * 2 >= front.busy:
            return Bottleneck(KEEP_ALIVE, front)
        is_behind = front.key in peak.failing or peak.waited_for
        return Bottleneck(BACKEND if is_behind else WORKERS, front)
    if peak.dropped:
        return Bottleneck(ACCEPT_QUEUE)
    return Bottleneck(APPLICATION) if peak.slow_pages else None


def uses_all_its_cpu(cpu: Cpu) -> bool:
    return cpu.is_throttled or cpu.server >= CPU_FULL_SHARE * cpu.allowed > 0


def _cpu_limit(peak: Peak, cpu: Cpu) -> str | None:
    waits = any(load.present.least > load.busy or load.is_full for load in peak.loads)
    if uses_all_its_cpu(cpu) and (waits or cpu.runnable > cpu.allowed):
        return CPU
    at_work = _at_work(peak)
    shared_out = cpu.spare_factor * CPU_FULL_SHARE <= 1
    if cpu.database > max(cpu.server, cpu.allowed / 2) and at_work > 1:
        return DATABASE if cpu.is_contended or shared_out else None
    if shared_out and waits:
        return CPU
    # Other work has the machine, and the workers spend most of their time waiting for a CPU.
    crowd = max(cpu.allowed, 1) * (1 if waits else WORKERS_PER_BUSY_CPU)
    among = at_work if peak.seconds is not None else _in_full_pools(peak)
    if cpu.is_contended and cpu.runnable > crowd and cpu.runnable * 2 > among:
        return ACCEPT_QUEUE if peak.dropped else CPU
    return None


def _in_full_pools(peak: Peak) -> float:
    """The workers that the kernel's totals of waiting for a CPU are set against.

    Workers that start or wake together wait for each other, however idle the machine is. So the
    totals count only where they account for what kept a full pool busy: without one, never.
    """
    behind = sum(load.busy for load in peak.behind if load.is_full)
    return behind or (peak.front.busy if peak.front.is_full else math.inf)


def _at_work(peak: Peak) -> float:
    """Workers with a request of their own: not an idle client's, and not one passed to a pool."""
    own = peak.front.busy - peak.front.idle - peak.front.long_lived
    own -= sum(load.present.most for load in peak.behind)
    return max(0, own) + sum(load.busy for load in peak.behind)
