"""The size of each PHP-FPM pool."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tuner.model.budget import Allocation, Basis, Budget, Limit
from tuner.model.change import MEMORY, AtMost, Change, Exactly
from tuner.model.finding import Finding, Severity
from tuner.model.units import format_size
from tuner.model.unknown import CannotCheckError, known, need
from tuner.pools.fpm_routes import PoolUse, pool_uses
from tuner.pools.fpm_settings import CHILDREN, HIGH, LOW, START, pool_values
from tuner.rules import allocation_text
from tuner.rules.apache.serving import is_files_only
from tuner.rules.base import BOOK, PHP, Context, Results, rule
from tuner.rules.changes import pool_change
from tuner.rules.runtimes.fpm.table import as_one
from tuner.sizing.memory import group_limits
from tuner.sizing.quiet_pools import is_in_use
from tuner.sizing.worker_cost import certain_bytes, worker_bytes

# A dynamic pool forks only as many children a second as it lacks spares. With spares under this
# share of its limit, it cannot reach the limit while a burst lasts.
SLOW_SPARE_SHARE = 1 / 20
SLOW_POOL_CHILDREN = 20
ONE_POOL_SHARE = 0.5  # Of memory, for one among many ondemand pools.

_REASONS = {
    START: "How many start with the pool, ready for a burst.",
    LOW: "Idle children kept for a burst. With few, the pool grows slowly.",
    HIGH: "PHP-FPM stops idle children above this number.",
}


@rule(
    "fpm-sizing",
    Severity.WARNING,
    risk="More children open more database connections; fewer make PHP requests queue.",
    activation="A reload of PHP-FPM.",
    sources=(BOOK, PHP),
)
def fpm_sizing(ctx: Context) -> Results:
    """Fit each PHP-FPM pool, spare servers included, to memory and to the expected load.

    A pool serves `pm.max_children` requests at once, however many workers Apache has. The limit
    comes down when that many busy children would not fit in the budget that all pools share with
    Apache. It goes up for a need: from `--concurrency`, observed traffic, or, where the one pool
    still has the packaged limit of 5, the profile's children per CPU. It stays under a local
    database's `max_connections`, and under `process.max`. Where that already holds all the pools
    within memory, none is lowered.

    Ten or more pools never peak together, whatever their `pm`. There the quiet ones keep their
    limits and share one reserve, and a pool that was full gets the memory that they do not use.

    The spare settings change with it. PHP-FPM refuses to start if they exceed the limit, and with
    the packaged ones a pool grows by about one child a second, so a higher limit gains little.
    """
    uses = pool_uses(ctx.facts)
    if not uses or all(not x.referenced and x.fpm.service is None for x in uses):
        return
    budget = need(ctx.budget)
    allocations = {each.consumer.key: each for each in budget.allocations}
    found: list[tuple[Allocation | None, Finding]] = []
    for use in uses:
        allocation = allocations.get(use.key)
        try:
            if allocation is None:
                found += ((None, x) for x in _check_alone(ctx, use, budget))
            elif allocation.limit not in budget.exhausted:
                found += ((allocation, x) for x in _check_pool(ctx, use, allocation, budget))
        except CannotCheckError as error:
            yield error.unknown
    yield from as_one(ctx, found, has_peak=not is_files_only(ctx))


def _check_pool(
    ctx: Context, use: PoolUse, allocation: Allocation, budget: Budget
) -> Iterator[Finding]:
    consumer, who = allocation.consumer, f"PHP-FPM {allocation.consumer.label}"
    allocation = allocation_text.as_proposed(allocation)
    slow = _grows_slowly(use, allocation.workers) and allocation.workers == consumer.current
    ready = max(
        allocation_text.ready_workers(ctx, allocation), allocation.workers // 4 if slow else 0
    )
    changes = _changes(ctx, use, allocation, ready)
    if consumer.pinned:
        return
    cap, wanted, children = use.fpm.process_max, consumer.firm_need, f"{consumer.current} children"
    if cap and wanted and cap < consumer.current:
        yield from _held_back(use, cap, min(wanted.value, allocation.workers), who)
    if allocation.workers < consumer.current:
        if not _is_held_within(use, budget):
            yield allocation_text.too_many(ctx, allocation, f"{children} of {who}", changes)
    elif allocation_text.is_short(allocation):
        yield allocation_text.too_few(ctx, allocation, who, changes)
    elif not (cap or changes) and (
        over := allocation_text.tolerated(ctx, allocation, f"{children} of {who}")
    ):
        yield over
    elif changes and use.pool.name not in ctx.profile.pin.php_fpm:
        start, low = (use.pool.setting(key).effective for key in (START, LOW))
        yield Finding(
            f"The spare settings of {who} do not suit its limit",
            f"It starts with {start} children and forks at most {low} more a second, against a"
            f" limit of {allocation.workers}. A burst waits while it grows.",
            changes,
        )


def _is_held_within(use: PoolUse, budget: Budget) -> bool:
    """Whether process.max keeps this master within what the budget gives all its pools."""
    if not use.fpm.process_max:
        return False
    own = [x for x in budget.allocations if x.consumer.key.partition("/")[0] == use.fpm.name]
    largest = max(each.consumer.worker_bytes.value for each in own)
    return use.fpm.process_max * largest <= sum(
        x.fitting * x.consumer.worker_bytes.value for x in own
    )


def _held_back(use: PoolUse, cap: int, wanted: int, who: str) -> Iterator[Finding]:
    if cap < wanted:
        origin = use.fpm.settings["process.max"].origin
        yield Finding(
            f"process.max holds {who} below its limit",
            f"All pools together may have {cap} children, whatever pm.max_children says. This one"
            f" has the load and the memory for {wanted}.",
            evidence=(origin,) if origin else (),
            steps=(f"Raise process.max, then reload {use.fpm.name}.",),
        )


def _check_alone(ctx: Context, use: PoolUse, budget: Budget) -> Iterator[Finding]:
    """Quiet pools may overcommit together, but none may outgrow memory by itself."""
    is_pinned = use.pool.name in ctx.profile.pin.php_fpm
    group, pool = ctx.demand.by_key[use.key]
    if is_pinned or not is_in_use(ctx.demand, pool):
        return
    limit = min(group_limits(ctx.demand, group) or budget.limits, key=_total_bytes)
    size, children = worker_bytes(ctx.demand, pool), need(use.pool.setting(CHILDREN).number)
    if min(children, use.fpm.process_max or children) * size.value <= _total_bytes(limit):
        return
    fit = max(1, int(_total_bytes(limit) * ONE_POOL_SHARE) // size.value)
    change = pool_change(use, CHILDREN, AtMost(fit), "One pool alone must fit in memory.")
    changes = [change]
    changes += (
        pool_change(use, key, Exactly(str(value)), "Within pm.max_children.")
        for key, value in pool_values(use.pool, {}, fit).items()
        if key != CHILDREN and value != need(use.pool.setting(key).number)
    )
    certain = certain_bytes(ctx.demand, pool, size)
    assumed = size.basis is Basis.ASSUMED
    is_guess = certain is not None and children * certain <= _total_bytes(limit)
    if is_guess and allocation_text.withholds_guesses(ctx):
        yield allocation_text.unmeasured(
            f"{children} children of PHP-FPM {pool.label}", [(children, size)], limit
        )
        return
    yield Finding(
        "One PHP-FPM pool can outgrow memory by itself",
        f"A busy child takes {allocation_text.sized(size)}, so {children} take"
        f" {format_size(children * size.value)} of {format_size(_total_bytes(limit))}."
        " A rush on that one site would take down the others.",
        tuple(replace(each, priority=MEMORY) for each in changes),
        estimate=assumed,
        risky=is_guess,
    )


def _total_bytes(limit: Limit) -> int:
    return limit.total_bytes.value


def _grows_slowly(use: PoolUse, children: int) -> bool:
    low, high = (known(use.pool.setting(key).number) or 0 for key in (LOW, HIGH))
    few_spares = low < children * SLOW_SPARE_SHARE and high < children * SLOW_SPARE_SHARE * 4
    return use.referenced and children >= SLOW_POOL_CHILDREN and few_spares


def pinned_pool_changes(ctx: Context, use: PoolUse) -> tuple[Change, ...]:
    """The whole set around the pinned values."""
    allocation = ctx.allocation(use.key)
    return _changes(
        ctx, use, allocation, allocation_text.ready_workers(ctx, allocation) if allocation else 0
    )


def _changes(
    ctx: Context, use: PoolUse, allocation: Allocation | None, ready: int
) -> tuple[Change, ...]:
    pins = ctx.profile.pin.php_fpm.get(use.pool.name, {})
    children = allocation.workers if allocation else need(use.pool.setting(CHILDREN).number)
    changes = []
    for key, value in pool_values(use.pool, pins, int(pins.get(CHILDREN, children)), ready).items():
        if value == need(use.pool.setting(key).number):
            continue
        reason = "Pinned by the profile." if key in pins or key == CHILDREN else _REASONS[key]
        change = replace(pool_change(use, key, Exactly(str(value)), reason), priority=MEMORY)
        if key == CHILDREN and allocation:
            reason = allocation_text.limit_reason(allocation)
            change = allocation_text.as_limit(replace(change, reason=reason), allocation)
        changes.append(change)
    return tuple(changes)
