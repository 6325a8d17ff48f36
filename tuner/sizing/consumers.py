"""Each pool as a consumer of memory: its workers' size, and the limit that it should have."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tuner.diagnosis.diagnosis import covers_a_peak
from tuner.diagnosis.traffic import recent_traffic
from tuner.model.budget import Basis, Consumer, Figure
from tuner.model.pool import WorkerPool
from tuner.model.units import counted
from tuner.model.unknown import known, need
from tuner.sizing import workers
from tuner.sizing.demand import Demand, greatest, least
from tuner.sizing.limits import capacity
from tuner.sizing.need import SeenNeed
from tuner.sizing.threads import most_without_risk
from tuner.sizing.worker_cost import certain_bytes, raise_bytes, worker_bytes

NEED_TOLERANCE = 1.05
TENANT_SHARE = 0.75  # Of the workers that several sites share: the most that one may have.
MOST_ASSUMED_WORKERS = 64
WAITING_SHARE = 0.5  # Of a timeout, that a request may spend in a queue.


def front_consumer(
    demand: Demand, limits: frozenset[str], fed: Mapping[str, int], idle: int
) -> Consumer:
    """`fed` has the limits of the pools that were full; `idle` workers are for idle clients."""
    pool, seen = demand.front, demand.seen(demand.front)
    current, size = need(pool.limit), worker_bytes(demand, pool)
    passing = sum(fed.values())
    # More would only stand in a pool's queue, or wait for clients that never came.
    count = min(seen.working + idle + passing, max(seen.everyone, current))
    tenants = (x for key, x in fed.items() if demand.by_key[key][1].is_tenant)
    count = max(count, math.ceil(max(tenants, default=0) / TENANT_SHARE))
    needed = _stated_for_front(demand)
    is_parked = demand.threads_per_connection < 1
    if count > current and (seen.may_raise or passing) and not (is_parked and seen.was_full):
        note = seen.note if passing * 2 < count else f"a backend that takes {passing} at once"
        is_bound = any(demand.seen(demand.by_key[key][1]).basis is Basis.ASSUMED for key in fed)
        needed = greatest(needed, Figure(count, Basis.ASSUMED if is_bound else seen.basis, note))
    if needed and is_parked:
        parked = (1 / demand.threads_per_connection - 1) * workers.PARKED_CONNECTION_BYTES
        note = f"a thread and its {1 / demand.threads_per_connection:.0f} connections"
        size = Figure(size.value + int(parked), Basis.ASSUMED, note)

    database = demand.database_room() if pool.uses_database else None
    most = least(*pool.bounds, demand.most_tasks(), demand.no_raise(pool), database)
    most = least(most, _most_before_a_backend(demand, max(current, count)))
    wanted = max(pool.written, _wanted(current, needed))
    wanted = min(wanted, most.value) if most else wanted
    # Large processes are for many workers. Where memory holds few, they would waste a part of it.
    memory = known(capacity(demand.facts, demand.options).memory_bytes)
    feasible = min(wanted, max(current, memory.value // size.value)) if memory else wanted
    step = pool.step_for(feasible) if pool.step_for else 1
    if needed and wanted == needed.value > current:
        wanted = math.ceil(wanted / step) * step
    elif wanted > step:
        wanted -= wanted % step
    # Workers without an interpreter cost next to nothing to keep ready.
    ready = seen.ready + idle + passing if pool.runs_code else count
    is_short = (seen.was_full and seen.may_raise) or bool(passing)
    return replace(
        _consumer(demand, pool, size, limits),
        need=needed,
        wanted=wanted,
        most=most,
        step=step,
        ready=_ready(demand, pool, needed, ready if is_short else 0),
        is_proven=needed is not None and needed.value == count,
    )


def consumers_behind(
    demand: Demand, pools: Sequence[WorkerPool], limits: Mapping[str, frozenset[str]]
) -> list[Consumer]:
    """`limits` is by the pools' keys. Each pool's own limit must be known."""
    needs = {pool.key: _need_behind(demand, pool) for pool in pools}
    users = [pool for pool in pools if pool.uses_database]
    rising = [x for x in users if _wanted(need(x.limit), needs[x.key]) > need(x.limit)]
    staying = sum(need(x.limit) for x in users) - sum(need(x.limit) for x in rising)
    database = demand.database_room(staying, len(rising)) if rising else None
    consumers = []
    for pool in pools:
        seen, needed = demand.seen(pool), needs[pool.key]
        most = least(
            demand.no_raise(pool),
            _most_by_cpu(demand, pool, seen),
            database if pool.uses_database else None,
            *pool.bounds,
        )
        wanted = _wanted(need(pool.limit), needed)
        at_a_risk = min(wanted, most.value) if most else wanted
        if pool.is_regrouped and not demand.options.risky:
            most = least(most, most_without_risk(demand, pool))
        consumers.append(
            replace(
                _consumer(demand, pool, worker_bytes(demand, pool), limits[pool.key]),
                need=needed,
                wanted=min(wanted, most.value) if most else wanted,
                most=most,
                wanted_at_a_risk=at_a_risk,
                step=pool.threads if pool.is_regrouped else 1,
                ready=_ready(demand, pool, needed, seen.ready if seen.may_raise else 0),
                is_proven=needed is not None and needed.value == seen.working,
            )
        )
    return consumers


def _consumer(demand: Demand, pool: WorkerPool, size: Figure, limits: frozenset[str]) -> Consumer:
    alone = pool.processes if pool.threads == 1 and not pool.thread_bytes else ()
    return Consumer(
        pool.key,
        pool.label,
        size,
        max(1, need(pool.limit)),
        limits,
        pool.runs_code,
        workers.worst_bytes(alone, pool.memory_limit_bytes) if pool.runs_code else None,
        pinned=pool.pinned,
        is_stand_in=pool.is_stand_in,
        was_full=demand.seen(pool).was_full,
        certain_bytes=certain_bytes(demand, pool, size),
        raise_bytes=raise_bytes(demand, pool, size),
    )


def _most_before_a_backend(demand: Demand, feeding: int) -> Figure | None:
    """Only what feeds a full backend's advised size, and what it can answer in time until then."""
    current, traffic = need(demand.front.limit), recent_traffic(demand.facts)
    bounds = []
    for pool in (x for x in demand.behind if x.is_changed_by_hand and demand.seen(x).was_full):
        bounds.append(Figure(feeding, Basis.MEASURED, f"{pool.label}, which is full"))
        if pool.timeout_s and traffic:
            in_time = int(traffic.dynamic_per_s * pool.timeout_s * WAITING_SHARE)
            note = f"{pool.label}: until it is changed, more requests would time out in its queue"
            bounds.append(Figure(max(current, in_time), Basis.MEASURED, note))
    return least(*bounds)


def _stated_for_front(demand: Demand) -> Figure | None:
    """Where connections need no worker, those that were seen count like stated ones."""
    share = demand.threads_per_connection
    stated = demand.connections if share < 1 else demand.stated_connections
    return stated and replace(stated, value=math.ceil(stated.value * share))


def _need_behind(demand: Demand, pool: WorkerPool) -> Figure | None:
    if pool.is_meant_to_fill:
        return None
    seen, is_blocked = demand.seen(pool), demand.no_raise(pool) is not None
    stated = _stated_behind(demand, pool)
    if seen.may_raise and not is_blocked:
        return greatest(stated, Figure(seen.working, seen.basis, seen.note))
    if stated and not (is_blocked and stated.basis is Basis.ASSUMED):
        return stated
    # What was seen beats a guess, whether it was a shortage or a peak without one.
    if is_blocked or seen.was_full or covers_a_peak(demand.facts):
        return None
    return _guess(demand, pool)


def _stated_behind(demand: Demand, pool: WorkerPool) -> Figure | None:
    connections, share = demand.stated_connections, demand.profile.php_share
    if connections is None or demand.sole_pool is not pool:
        return None
    if not pool.language:
        return connections if connections.basis is Basis.CONFIGURED else None
    note = f"{connections.note}, {share:.0%} of them in {pool.language}"
    return Figure(math.ceil(connections.value * share), connections.basis, note)


def _guess(demand: Demand, pool: WorkerPool) -> Figure | None:
    profile, cpus = demand.profile, demand.cpus
    if not (pool.is_placeholder and demand.sole_pool is pool and cpus and profile.php_share):
        return None
    senders = max(need(demand.front.limit), demand.front.written)
    count = min(math.ceil(profile.php_children_per_cpu * cpus), senders, MOST_ASSUMED_WORKERS)
    note = f"{profile.php_children_per_cpu} {pool.noun} per CPU on {counted(cpus, 'CPU')}"
    return Figure(count, Basis.ASSUMED, note)


def _most_by_cpu(demand: Demand, pool: WorkerPool, seen: SeenNeed) -> Figure | None:
    """Past this, more workers would only queue for a CPU."""
    if seen.useful and seen.may_raise:
        return replace(seen.useful, note=f"what {seen.useful.note}")
    if not demand.cpus or pool.thread_bytes:
        return None
    per_cpu = demand.profile.most_php_children_per_cpu
    return Figure(math.ceil(per_cpu * demand.cpus), Basis.ASSUMED, f"{per_cpu} workers per CPU")


def _ready(demand: Demand, pool: WorkerPool, needed: Figure | None, at_the_peak: int) -> int:
    """How many should not have to be forked when traffic arrives."""
    seen = at_the_peak if demand.ramp_would_hurt and not demand.no_raise(pool) else 0
    if needed is None or (at_the_peak and needed.basis is not Basis.CONFIGURED):
        return seen
    if needed.basis is Basis.ASSUMED:
        return needed.value // 2
    return max(seen, needed.value) if needed.basis is Basis.CONFIGURED else seen


def _wanted(current: int, needed: Figure | None) -> int:
    return needed.value if needed and needed.value > current * NEED_TOLERANCE else current
