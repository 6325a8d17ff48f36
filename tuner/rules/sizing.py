"""What the rules that size Apache and PHP-FPM have in common: the words for an allocation."""

from __future__ import annotations

from dataclasses import replace

from tuner.budget.consumers import NEED_TOLERANCE
from tuner.model.budget import Allocation, Basis, Budget, Figure
from tuner.model.change import MEMORY, Change
from tuner.model.finding import Finding, Severity
from tuner.model.notes import size_note
from tuner.model.units import counted, format_size

# A pool this small is reached by ordinary traffic, so all of it is kept ready.
SMALL_POOL = 64

_LOADS = {Basis.ASSUMED: "likely", Basis.CONFIGURED: "expected", Basis.MEASURED: "observed"}


def ready_workers(allocation: Allocation) -> int:
    """How many should not have to be forked when traffic arrives."""
    consumer, workers = allocation.consumer, allocation.workers
    if workers < consumer.current and workers <= SMALL_POOL and consumer.step == 1:
        return workers
    if consumer.need is None:
        return 0
    ready = min(consumer.need.value, workers)
    return ready // 2 if consumer.need.basis is Basis.ASSUMED else ready


def sized(size: Figure) -> str:
    return f"{format_size(size.value)} ({size.basis.value}: {size.note})"


def limit_reason(allocation: Allocation) -> str:
    """For the comment beside the limit."""
    consumer = allocation.consumer
    size = consumer.worker_bytes
    fit = (
        f"Memory holds {allocation.ceiling} at {format_size(size.value)} each ({size.basis.value})."
    )
    if consumer.pinned:
        return f"Pinned by the profile. {fit}"
    if allocation.workers > consumer.current and consumer.need:
        return f"Sized for {consumer.need.note}. {fit}"
    return fit


def as_limit(change: Change, allocation: Allocation) -> Change:
    """Marks the change of a worker limit: it wins conflicts, and carries the measurement."""
    consumer = allocation.consumer
    measured = consumer.runs_code and consumer.worker_bytes.basis is Basis.MEASURED
    note = size_note(consumer.key, consumer.worker_bytes.value) if measured else ""
    return replace(change, priority=MEMORY, note=note)


def too_many(
    allocation: Allocation, budget: Budget, who: str, changes: tuple[Change, ...]
) -> Finding:
    consumer, limit = allocation.consumer, allocation.limit
    size = consumer.worker_bytes
    assumed = size.basis is Basis.ASSUMED
    demand_bytes = consumer.current * size.value
    total = format_size(limit.total_bytes.value)
    others = sum(x.size_bytes for x in budget.within(limit) if x is not allocation)
    left = format_size(max(0, limit.available_bytes - others))
    why = (
        f"A busy one takes {sized(size)}, so {consumer.current} take {format_size(demand_bytes)}."
        f" Of {total} ({limit.label}), {left} is left for them. Past that the host swaps or the"
        f" kernel kills workers; with {allocation.workers}, further requests wait in the queue."
    )
    starts = (x for x in changes if x.target.name in ("StartServers", "pm.start_servers"))
    if any(starts) and ready_workers(allocation) == allocation.workers:
        why += " They start at once, so that a burst does not wait for forks."
    if assumed:
        why += " Run tuner again after real traffic to replace the estimate with a measurement."
    # Only reserves are at stake below this point, and they may never be claimed in full.
    certain = not assumed and demand_bytes > limit.total_bytes.value
    return Finding(
        f"{who} {'may' if assumed else 'can'} outgrow memory",
        why,
        changes,
        severity=Severity.CRITICAL if certain else Severity.WARNING,
        estimate=assumed,
        lowers_on_assumption=assumed,
    )


def too_few(allocation: Allocation, need: Figure, who: str, changes: tuple[Change, ...]) -> Finding:
    """The need is above the limit in effect, whether or not there is room to raise it."""
    consumer = allocation.consumer
    assumed = need.basis is Basis.ASSUMED
    why = (
        f"The limit is {consumer.current}, and the need is {need.value} ({need.basis.value}:"
        f" {need.note}). Requests past the limit wait. Memory holds"
        f" {counted(allocation.ceiling, 'worker')} at {sized(consumer.worker_bytes)}."
    )
    if allocation.workers < need.value:
        if consumer.most and consumer.most.value < min(need.value, allocation.ceiling):
            why += f" The limit stops at {allocation.workers} because of {consumer.most.note}."
        elif allocation.ceiling < need.value + consumer.step:
            why += " The rest needs more memory or another machine."
    return Finding(
        f"{who} has too few workers for the {_LOADS[need.basis]} load",
        why,
        changes,
        severity=Severity.INFO if assumed and not changes else Severity.WARNING,
        estimate=assumed or consumer.worker_bytes.basis is Basis.ASSUMED,
    )


def is_short(allocation: Allocation) -> Figure | None:
    """The need, if it is worth a finding: the limit rises for it, or a stated one is not met."""
    consumer, need = allocation.consumer, allocation.consumer.need
    if need is None or consumer.pinned or need.value <= consumer.current:
        return None
    unmet = need.basis is not Basis.ASSUMED and need.value > consumer.current * NEED_TOLERANCE
    return need if allocation.workers > consumer.current or unmet else None
