"""Many quiet PHP-FPM pools whose idle children hold much of the memory."""

from __future__ import annotations

from tuner.budget import workers
from tuner.budget.consumers import MANY_ONDEMAND_POOLS
from tuner.budget.demand import Demand
from tuner.budget.fpm import CHILDREN, LOW
from tuner.budget.pools import PoolUse, pool_uses
from tuner.model.budget import Allocation, Budget, IdlePools
from tuner.model.unknown import known

MOST_RESTING_SHARE = 0.25  # Of memory, for children that wait for a request.


def idle_pools(demand: Demand, budget: Budget) -> IdlePools | None:
    """Those that should become ondemand, by a budget that counts them as they are."""
    sized = {each.consumer.key: each for each in budget.allocations}
    quiet = [
        (use, sized[use.key])
        for use in pool_uses(demand.facts)
        if use.key in sized
        and sized[use.key].consumer.need is None
        and use.pool.name not in demand.profile.pin.php_fpm
        and known(use.pool.setting("pm").effective) in ("static", "dynamic")
    ]
    if len(quiet) < MANY_ONDEMAND_POOLS:
        return None
    size_bytes = sum(_resting_bytes(*each) for each in quiet)
    total_bytes = max(each.limit.total_bytes.value for _, each in quiet)
    if size_bytes <= total_bytes * MOST_RESTING_SHARE:
        return None
    return IdlePools(
        keys=frozenset(use.key for use, _ in quiet),
        children=sum(_resting_children(use) for use, _ in quiet),
        size_bytes=size_bytes,
        total_bytes=total_bytes,
        measured=all(use.pool.workers for use, _ in quiet),
        over_budget=any(
            each.workers < each.consumer.current or each.limit in budget.exhausted
            for _, each in quiet
        ),
    )


def _resting_children(use: PoolUse) -> int:
    is_static = use.pool.setting("pm").effective == "static"
    return known(use.pool.setting(CHILDREN if is_static else LOW).number) or 0


def _resting_bytes(use: PoolUse, allocation: Allocation) -> int:
    count = _resting_children(use)
    if use.pool.workers:
        return sum(sorted(map(workers.peak_bytes, use.pool.workers))[:count])
    return count * allocation.consumer.worker_bytes.value
