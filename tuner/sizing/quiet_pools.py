"""Pools that never peak together, and so share one reserve in place of their limits."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from tuner.model.budget import Basis, Figure, IdlePools, Limit, Reserve
from tuner.model.pool import WorkerPool
from tuner.model.units import counted, format_size
from tuner.model.unknown import known
from tuner.sizing import workers
from tuner.sizing.demand import Demand
from tuner.sizing.worker_cost import CHOSEN_LIMIT_SHARE, worker_bytes

MANY_POOLS = 10  # With as many, about one in this number is busy at a time.
MOST_RESTING_SHARE = 0.25  # Of memory, for workers that wait for a request.
MOST_GROWTH_SHARE = 0.25  # Of memory, for the quiet pools that get busy.
NAMED_SHARE, NAMED_OVER_MEAN = 0.15, 2  # The report names a pool that holds more than both.


def is_in_use(demand: Demand, pool: WorkerPool) -> bool:
    if demand.by_key[pool.key][0].is_neighbour:  # Until it needs to grow, it is no more than that.
        is_stated = demand.stated_connections and demand.sole_pool is pool
        return bool(known(pool.limit) and (demand.seen(pool).note or is_stated))
    seen = demand.seen(pool).note or workers.warm(pool.processes, pool.parent)
    return bool(seen or pool.caller or pool.may_be_used)


def quiet_pools(demand: Demand, pools: Sequence[WorkerPool]) -> list[WorkerPool]:
    """Among many, all that showed no need. Beside a full pool, those that have run no page."""
    calm = [pool for pool in pools if not (demand.seen(pool).note or pool.pinned)]
    if len(pools) >= MANY_POOLS:
        return calm
    if any(demand.seen(pool).was_full for pool in pools):
        return [x for x in calm if x.processes and not workers.warm(x.processes, x.parent)]
    return []


def idle_pools(demand: Demand, quiet: Sequence[WorkerPool], total_bytes: int) -> IdlePools | None:
    """Those whose resting workers hold so much memory that they should keep none."""
    pools = [pool for pool in quiet if pool.can_rest_empty and not pool.is_pinned_at_all]
    if len(pools) < MANY_POOLS or not demand.options.runs("fpm-mode", demand.profile.skip):
        return None
    size_bytes = sum(_resting_bytes(demand, pool) for pool in pools)
    if size_bytes <= total_bytes * MOST_RESTING_SHARE:
        return None
    measured = all(pool.processes for pool in pools)
    return IdlePools(
        keys=frozenset(pool.key for pool in pools),
        children=sum(pool.resting for pool in pools),
        size_bytes=size_bytes,
        total_bytes=total_bytes,
        measured=measured,
        is_guess=not measured and size_bytes * CHOSEN_LIMIT_SHARE <= total_bytes,
    )


def shared_reserve(
    demand: Demand,
    quiet: Sequence[WorkerPool],
    unused: Sequence[WorkerPool],
    emptied: frozenset[str],
    limits: Sequence[Limit],
) -> Reserve:
    """What they hold now, and room for the largest of them to fill.

    `emptied` are those that the plan leaves with no resting worker.
    """
    now = {x.key: 0 if x.key in emptied else _held_bytes(x) for x in (*quiet, *unused)}
    full = (worker_bytes(demand, x).value * (known(x.limit) or 1) - now[x.key] for x in quiet)
    busy = math.ceil(len(quiet) / MANY_POOLS)
    growth = sum(sorted((max(0, size) for size in full), reverse=True)[:busy])
    growth = min(growth, int(min(x.total_bytes.value for x in limits) * MOST_GROWTH_SHARE))
    running = sum(len(x.processes) for x in (*quiet, *unused) if x.key not in emptied)
    note = f"{format_size(sum(now.values()))} in {counted(running, 'worker')} running now"
    note += _largest_text((*quiet, *unused), now)
    note += f", and {format_size(growth)} for {counted(busy, 'pool')} to get busy" * bool(growth)
    size = Figure(sum(now.values()) + growth, Basis.ASSUMED if growth else Basis.MEASURED, note)
    keys = frozenset(limit.key for limit in limits)
    is_all = all(key in now for key in demand.by_key if key != demand.front.key)
    return Reserve(counted(len(now), "pool" if is_all else "other pool"), size, keys, growth)


def _largest_text(pools: Sequence[WorkerPool], held: Mapping[str, int]) -> str:
    """Names the few that hold much of it, such as those that were raised for an earlier peak."""
    total_bytes = sum(held.values())
    least_bytes = total_bytes * max(NAMED_SHARE, NAMED_OVER_MEAN / len(pools))
    large = sorted((x for x in pools if held[x.key] > least_bytes), key=lambda x: -held[x.key])
    named = (f"{x.label} has {len(x.processes)}, in {format_size(held[x.key])}" for x in large)
    return f" ({'; '.join(named)})" if large else ""


def _held_bytes(pool: WorkerPool) -> int:
    return sum(workers.peak_bytes(each) + workers.KERNEL_BYTES for each in pool.processes)


def _resting_bytes(demand: Demand, pool: WorkerPool) -> int:
    if pool.processes:
        return sum(sorted(map(workers.peak_bytes, pool.processes))[: pool.resting])
    return pool.resting * worker_bytes(demand, pool).value
