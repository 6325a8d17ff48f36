"""The words for an allocation, shared by the rules that size Apache and PHP-FPM."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tuner.diagnosis.bottleneck import NO_RAISE
from tuner.model.budget import APACHE, Allocation, Basis, Figure, Limit
from tuner.model.change import MEMORY, Change, Exactly
from tuner.model.finding import Finding, Severity
from tuner.model.size_notes import size_note
from tuner.model.units import counted, format_size
from tuner.model.unknown import need
from tuner.rules.apache.serving import is_a_copy
from tuner.rules.base import Context
from tuner.sizing.consumers import NEED_TOLERANCE

# A pool that is cut to this few is filled by the traffic that swamped it, so all are kept ready.
SMALL_POOL = 64
OVER_TOLERANCE = 1.1  # A limit that is over the ceiling by less is within the measurement's noise.

HOW_TO_MEASURE = (
    "To get a worker measured, run tuner again just after the heaviest pages have been served,"
    " and before any reload."
)
_LOADS = {Basis.ASSUMED: "likely", Basis.CONFIGURED: "expected", Basis.MEASURED: "observed"}


def ready_workers(ctx: Context, allocation: Allocation) -> int:
    """How many should not have to be forked when traffic arrives."""
    consumer, workers, counters = (
        allocation.consumer,
        allocation.workers,
        ctx.facts.evidence.counters,
    )
    was_swamped = (
        consumer.was_full or ctx.demand.observed.killed or (counters and counters.oom_kills)
    )
    is_small_cut = workers < consumer.current and workers <= SMALL_POOL and consumer.step == 1
    if is_small_cut and was_swamped and ctx.demand.ramp_would_hurt:
        return workers
    return min(consumer.ready, workers)


def as_proposed(allocation: Allocation) -> Allocation:
    """With the cut that a guess calls for, which the report shows even where the plan lacks it."""
    return replace(allocation, workers=allocation.fitting)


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
        return f"Raised for {consumer.need.note}. {fit}"
    return fit


def as_limit(change: Change, allocation: Allocation) -> Change:
    """Marks the change of a worker limit: it wins conflicts, and carries the measurement."""
    consumer = allocation.consumer
    measured = consumer.runs_code and consumer.worker_bytes.basis is Basis.MEASURED
    note = size_note(consumer.key, consumer.worker_bytes.value) if measured else ""
    return replace(change, priority=MEMORY, note=note)


def withholds_guesses(ctx: Context) -> bool:
    """A server that has coped so far gets no number to cut to from a guess, unless it asks."""
    return ctx.demand.has_carried_traffic and not ctx.options.risky


def awaits_a_measurement(ctx: Context, allocation: Allocation) -> bool:
    return allocation.is_guess and withholds_guesses(ctx)


def waits_for_others(ctx: Context, allocation: Allocation) -> bool:
    """Whether small workers lack room only because of the guess at an application's."""
    if allocation.consumer.runs_code or not awaits_a_measurement(ctx, allocation):
        return False
    beside = need(ctx.budget).within(allocation.limit)
    return any(x.is_guess and x.consumer.runs_code for x in beside)


def unmeasured(who: str, pools: Sequence[tuple[int, Figure]], limit: Limit) -> Finding:
    """In place of a cut that only a guess calls for. Each pool is its limit and a worker's size."""
    sizes = [size for _, size in pools]
    size = max(sizes, key=lambda x: x.value)
    total_bytes = sum(count * each.value for count, each in pools)
    why = (
        f"If each took {'up to ' * (len({x.value for x in sizes}) > 1)}{sized(size)}, they would"
        f" need {format_size(total_bytes)}, more than is left of"
        f" {format_size(limit.total_bytes.value)} ({limit.label}). Nothing shows that memory ran"
        " out, so tuner advises no cut on that guess, though --risky would plan one."
        if size.basis is Basis.ASSUMED
        else f"At {sized(size)} a worker, they fit only if the workers beside them are smaller"
        " than tuner assumes. It advises no cut on that guess, though --risky would plan one."
    )
    return Finding(
        f"Could not measure whether {who} fit in memory",
        why,
        steps=(HOW_TO_MEASURE,),
        severity=Severity.WARNING,
        estimate=True,
    )


def started_early(changes: Sequence[Change], workers: int) -> str:
    """Why a raised pool starts most of its children at once, or nothing if it does not."""
    starts = (x.constraint for x in changes if x.target.name == "pm.start_servers")
    count = max((int(x.value) for x in starts if isinstance(x, Exactly)), default=0)
    if count * 2 <= workers:
        return ""
    return (
        f" {'All' if count == workers else 'Most'} start with the pool: the peak seems to have"
        " come suddenly, and forking them would take seconds."
    )


def too_many(
    ctx: Context, allocation: Allocation, who: str, changes: tuple[Change, ...]
) -> Finding:
    consumer, limit, budget = allocation.consumer, allocation.limit, need(ctx.budget)
    size = consumer.worker_bytes
    if awaits_a_measurement(ctx, allocation):
        return unmeasured(who, [(consumer.current, size)], limit)
    assumed = size.basis is Basis.ASSUMED
    demand_bytes = consumer.current * size.value
    total = format_size(limit.total_bytes.value)
    others = sum(
        x.fitting * x.consumer.worker_bytes.value
        for x in budget.within(limit)
        if x.consumer.key != consumer.key
    )
    left = format_size(max(0, limit.keepable_bytes - others))
    why = (
        f"A busy worker takes {sized(size)}, so {consumer.current} take"
        f" {format_size(demand_bytes)}."
        f" Of {total} ({limit.label}), {left} is left for them. Past that the host swaps or the"
        f" kernel kills workers; with {allocation.workers}, further requests wait in the queue."
    )
    starts = (x for x in changes if x.target.name in ("StartServers", "pm.start_servers"))
    if any(starts) and ready_workers(ctx, allocation) == allocation.workers:
        why += " All of them start with the server, to be ready for a burst."
    if allocation.is_guess:
        why += " The size is a guess and nothing shows that memory ran out, so a cut is risky."
    if assumed:
        why += " Run tuner again after real traffic to replace the estimate with a measurement."
    # Only reserves are at stake below this point, and they may never be claimed in full.
    is_over = demand_bytes > limit.total_bytes.value
    certain = is_over and (not assumed or ctx.demand.observed.killed)
    return Finding(
        f"{who} {'may' if assumed else 'can'} outgrow memory",
        why,
        changes,
        severity=Severity.CRITICAL if certain else Severity.WARNING,
        risky=allocation.is_guess,
        estimate=assumed,
        gain=1.0 if allocation.is_guess else ctx.gain,
    )


def tolerated(ctx: Context, allocation: Allocation, who: str) -> Finding | None:
    """For a limit that stays although memory does not hold it."""
    consumer = allocation.consumer
    is_over = allocation.workers == consumer.current > allocation.ceiling * OVER_TOLERANCE
    if not (is_over and consumer.runs_code and allocation.ceiling):
        return None
    assumed = consumer.worker_bytes.basis is Basis.ASSUMED
    because = (
        "the size is only a guess, and they would fit if it were a quarter less"
        if assumed
        else "they take only memory that is kept spare, and only when all are busy"
    )
    return Finding(
        f"{who} may not all fit in memory",
        f"Memory holds {allocation.ceiling} at {sized(consumer.worker_bytes)}. The limit stays"
        f" because {because}.",
        steps=("Run tuner again after the next peak, while the workers are at their largest.",),
        severity=Severity.INFO,
        estimate=assumed,
        minor=assumed and is_a_copy(ctx),
    )


def _estimated_need(ctx: Context, allocation: Allocation, wanted: Figure) -> str:
    """What was seen of a peak that is not known exactly, and how the number follows from it."""
    key, clients = allocation.consumer.key, need(ctx.budget).idle_clients
    seen = ctx.demand.seen(ctx.demand.by_key[key][1])
    if not seen.peak or wanted.note != seen.note:
        return f"It needs {wanted.value} for {wanted.note}."
    aim = f"tuner aims for {wanted.value}"
    if wanted.value >= seen.everyone:
        reason = f"To be safe, {aim}."
    elif key == APACHE and clients and clients.must_shorten and clients.briefly < clients.now:
        reason = f"A shorter KeepAliveTimeout frees the idle ones sooner, so {aim}."
    elif seen.useful and seen.note != seen.peak:
        reason = f"{aim}, which is as many as {seen.useful.note}."
    else:
        reason = f"{aim}: more would only wait for the other workers on a request's way."
    return f"The logs are not exact, and show {seen.peak}. {reason}"


def too_few(ctx: Context, allocation: Allocation, who: str, changes: tuple[Change, ...]) -> Finding:
    """The need is above the limit in effect, whether or not there is room to raise it."""
    consumer = allocation.consumer
    wanted = consumer.need or Figure(allocation.workers, Basis.ASSUMED, "")
    is_bound = consumer.is_proven and wanted.basis is Basis.ASSUMED
    takes_over = ctx.move is not None and ctx.move.pool == consumer.key
    if takes_over:
        why = f"Its limit is {consumer.current}, and it takes {wanted.value} for {wanted.note}."
    elif is_bound:
        why = f"Requests had to wait, because all {consumer.current} were busy."
        why += f" {_estimated_need(ctx, allocation, wanted)}"
    else:
        why = (
            f"The limit is {consumer.current}, and the need is {wanted.value}"
            f" ({wanted.basis.value}: {wanted.note}). Requests past the limit wait."
        )
    why += (
        f" Memory holds {counted(allocation.ceiling, 'worker')} at {sized(consumer.worker_bytes)}."
    )
    if changes and wanted.value < allocation.workers < wanted.value + consumer.step:
        why += f" The limit is rounded up to {allocation.workers}, for whole processes."
    step = "Add memory, or move part of the load to another machine."
    is_futile = False
    if allocation.workers < wanted.value:
        if consumer.most and consumer.most.value < min(wanted.value, allocation.ceiling):
            why += (
                f" tuner goes no higher than {allocation.workers} because of {consumer.most.note}."
            )
            step = "Deal with that first, then run tuner again."
            # The workers filled up only because something else ran out, which has its own finding.
            is_futile = is_bound and not changes and consumer.most.note in NO_RAISE.values()
        elif consumer.raise_bytes:
            why += f" Until one is measured, tuner allows {format_size(consumer.raise_bytes)} each."
            step = "Run tuner again after real traffic, when it can measure a worker."
        elif allocation.ceiling < wanted.value + consumer.step:
            why += f" So the limit stops at {allocation.workers}." * bool(changes)
            rest = "If requests still wait, that" if is_bound else "The rest"
            why += f" {rest} needs more memory or another machine."
    why += started_early(changes, allocation.workers) * consumer.was_full
    is_pressing = (consumer.firm_need or changes) and not is_futile
    load = _LOADS[Basis.MEASURED if is_bound else wanted.basis]
    purpose = "to take over from mod_php" if takes_over else f"for the {load} load"
    return Finding(
        f"{who} has too few workers {purpose}",
        why,
        changes,
        steps=() if changes else (step,),
        severity=Severity.WARNING if is_pressing else Severity.INFO,
        minor=is_futile,
        estimate=Basis.ASSUMED in (wanted.basis, consumer.worker_bytes.basis),
        gain=ctx.gain if consumer.is_proven else 1.0,
    )


def is_short(allocation: Allocation) -> bool:
    """Whether the need is worth a finding: the limit rises for it, or a firm one is not met."""
    consumer, wanted = allocation.consumer, allocation.consumer.need
    if wanted is None or consumer.pinned or wanted.value <= consumer.current:
        return False
    unmet = consumer.firm_need is not None and wanted.value > consumer.current * NEED_TOLERANCE
    return allocation.workers > consumer.current or unmet
