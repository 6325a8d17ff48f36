"""Many quiet pools whose idle children hold much of the memory."""

from __future__ import annotations

from tuner.budget import workers
from tuner.budget.consumers import MANY_ONDEMAND_POOLS
from tuner.budget.demand import Demand
from tuner.model.budget import Allocation, Budget, IdlePools
from tuner.model.pool import WorkerPool

MOST_RESTING_SHARE = 0.25  # Of memory, for children that wait for a request.


def idle_pools(demand: Demand, budget: Budget) -> IdlePools | None:
    """Those that should become ondemand, by a budget that counts them as they are."""
    sized = {each.consumer.key: each for each in budget.allocations}
    quiet = [
        (pool, sized[pool.key])
        for pool in demand.behind
        if pool.key in sized
        and sized[pool.key].consumer.need is None
        and pool.can_rest_empty
        and not pool.is_pinned_at_all
    ]
    if len(quiet) < MANY_ONDEMAND_POOLS:
        return None
    size_bytes = sum(_resting_bytes(*each) for each in quiet)
    total_bytes = max(each.limit.total_bytes.value for _, each in quiet)
    if size_bytes <= total_bytes * MOST_RESTING_SHARE:
        return None
    return IdlePools(
        keys=frozenset(pool.key for pool, _ in quiet),
        children=sum(pool.resting for pool, _ in quiet),
        size_bytes=size_bytes,
        total_bytes=total_bytes,
        measured=all(pool.processes for pool, _ in quiet),
        over_budget=any(
            each.workers < each.consumer.current or each.limit in budget.exhausted
            for _, each in quiet
        ),
    )


def _resting_bytes(pool: WorkerPool, allocation: Allocation) -> int:
    if pool.processes:
        return sum(sorted(map(workers.peak_bytes, pool.processes))[: pool.resting])
    return pool.resting * allocation.consumer.worker_bytes.value
