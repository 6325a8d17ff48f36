"""What one busy worker costs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from tuner.model.budget import Basis, Figure
from tuner.model.process import ProcessMemory, Service
from tuner.model.units import KIB, MIB, counted
from tuner.model.unknown import Unknown, known

# The method behind these figures is in docs/sizing.md.
KERNEL_BYTES = 300 * KIB  # Stack, page tables and sockets: charged to the cgroup, not in smaps.
ASSUMED_CODE_WORKER_BYTES = 32 * MIB
PARKED_CONNECTION_BYTES = (37 + 170) * KIB  # Held by event without a thread: httpd's and TCP's.
ASSUMED_PARENT_BYTES = 12 * MIB
ASSUMED_OPCACHE_BYTES = 32 * MIB

# An interpreter that has run no real page stays under this size, and under this CPU time.
WARM_BYTES = 3 * MIB
WARM_CPU_S = 1.0
ENOUGH_WARM_WORKERS = 3  # With fewer, an outlier cannot be told from the rule.
MOST_RECLAIMED_SHARE = 0.3  # Of a worker's peak. A greater fall is memory that a page freed.


def peak_bytes(process: ProcessMemory) -> int:
    """The most private memory that it has held.

    VmHWM counts shared pages, so only its excess over today's RSS is added.
    """
    private = known(process.private_bytes)
    now = process.anon_bytes if private is None else private
    return now + max(0, process.peak_rss_bytes - process.rss_bytes)


def after_reclaim(worker: ProcessMemory, parent: ProcessMemory | None) -> ProcessMemory:
    """For a server that ran out of memory, whose processes all lost shared pages of code.

    The parent runs no page, so a small fall from VmHWM that it has had too is only that.
    """
    lost = parent.peak_rss_bytes - parent.rss_bytes if parent else 0
    most = min(lost, peak_bytes(worker) * MOST_RECLAIMED_SHARE)
    explained = worker.peak_rss_bytes - worker.rss_bytes <= most
    return replace(worker, peak_rss_bytes=worker.rss_bytes) if explained else worker


def warm(workers: Sequence[ProcessMemory], parent: ProcessMemory | None) -> list[ProcessMemory]:
    """The workers that have done real work."""

    def grown_bytes(worker: ProcessMemory) -> int:
        # Without smaps, the pages inherited from the parent count as the worker's own.
        inherited = parent and isinstance(worker.private_bytes, Unknown) and parent.anon_bytes
        return peak_bytes(worker) - (inherited or 0)

    return [each for each in workers if grown_bytes(each) >= WARM_BYTES or each.cpu_s >= WARM_CPU_S]


def typical_bytes(workers: Sequence[ProcessMemory]) -> int:
    """The upper quartile, or the mean if a heavy minority lifts it, without the one largest."""
    sizes = sorted(peak_bytes(worker) for worker in workers)
    sizes = sizes[:-1] or sizes
    return max(sizes[math.ceil(0.75 * len(sizes)) - 1], sum(sizes) // len(sizes)) + KERNEL_BYTES


def proven_bytes(children: Sequence[ProcessMemory]) -> int:
    """The size of workers that are known to have run the site's pages."""
    return max(WARM_BYTES, typical_bytes(children))


def code_worker_bytes(
    workers: Sequence[ProcessMemory], parent: ProcessMemory | None, remembered_bytes: int | None
) -> Figure:
    """The cost of a process that holds an interpreter."""
    seen = warm(workers, parent)
    if len(seen) >= ENOUGH_WARM_WORKERS or (seen and len(seen) == len(workers)):
        size = typical_bytes(seen)
        # Size follows the last pages served, so a quiet hour must not erase a busy one.
        if remembered_bytes is None or size >= remembered_bytes:
            rough = any(isinstance(worker.private_bytes, Unknown) for worker in seen)
            note = f"peaks of {counted(len(seen), 'busy worker')}"
            return Figure(size, Basis.MEASURED, note + (", roughly, without root" if rough else ""))
    if remembered_bytes is not None:
        return Figure(remembered_bytes, Basis.CONFIGURED, "measured by an earlier run")
    size = max(ASSUMED_CODE_WORKER_BYTES, typical_bytes(seen) if len(seen) > 1 else 0)
    note = "too few workers have run a real page" if workers else "no worker is running"
    return Figure(size, Basis.ASSUMED, note)


def plain_worker_bytes(floor: Figure, workers: Sequence[ProcessMemory], threads: int) -> Figure:
    """The cost of a worker without an interpreter."""
    # A process is as large as its busiest moment so far, which is only a lower bound.
    measured = typical_bytes(workers) // threads if workers else 0
    if measured > floor.value:
        return Figure(
            measured, Basis.MEASURED, f"peaks of {counted(len(workers), 'child', 'children')}"
        )
    return floor


def worst_bytes(workers: Sequence[ProcessMemory], memory_limit_bytes: int | None) -> Figure | None:
    """The most that one worker could take, as far as anything says."""
    largest = max((peak_bytes(worker) for worker in workers), default=0)
    if memory_limit_bytes is not None and memory_limit_bytes > largest:
        return Figure(memory_limit_bytes, Basis.CONFIGURED, "memory_limit")
    return Figure(largest, Basis.MEASURED, "the largest seen") if largest >= WARM_BYTES else None


def shared_bytes(service: Service | None, *, opcache_is_cold: bool) -> Figure:
    """The parent, and the pages that workers share: paid once, however many there are."""
    if service is None:
        figure = Figure(ASSUMED_PARENT_BYTES, Basis.ASSUMED, "not running")
    else:
        figure = Figure(_measured_shared_bytes(service), Basis.MEASURED, "parent and shared pages")
    if opcache_is_cold:
        size = max(figure.value, ASSUMED_PARENT_BYTES + ASSUMED_OPCACHE_BYTES)
        return Figure(size, Basis.ASSUMED, "parent, shared pages and opcache")
    return figure


def _measured_shared_bytes(service: Service) -> int:
    total = known(service.parent.pss_bytes)
    if total is None:
        return service.parent.rss_bytes
    for child in service.children:
        total += max(0, (known(child.pss_bytes) or 0) - (known(child.private_bytes) or 0))
    return total
