"""Describes each pool as a consumer of memory, or as part of a fixed reserve."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Union

from tuner.budget import workers
from tuner.budget.demand import Demand, least
from tuner.budget.witnesses import witnesses
from tuner.model.budget import Basis, Consumer, Figure, Reserve
from tuner.model.pool import WorkerPool
from tuner.model.process import ProcessMemory
from tuner.model.units import counted
from tuner.model.unknown import Unknown, known, need

# This many ondemand pools are meant to overcommit: they are never all busy at once.
MANY_ONDEMAND_POOLS = 10
NEED_TOLERANCE = 1.05

Part = Union[Consumer, Reserve, Unknown]


def front_parts(demand: Demand, limits: frozenset[str]) -> tuple[Consumer, Reserve]:
    group, pool = demand.groups[0], demand.front
    current, size = need(pool.limit), worker_bytes(demand, pool)
    needed = demand.front_workers()
    if needed and demand.threads_per_connection < 1:
        parked = (1 / demand.threads_per_connection - 1) * workers.PARKED_CONNECTION_BYTES
        note = f"a thread and its {1 / demand.threads_per_connection:.0f} connections"
        size = Figure(size.value + int(parked), Basis.ASSUMED, note)

    # Prefork needs a worker for every connection, idle ones too, so the CPUs do not bound it.
    database = demand.database_room() if pool.uses_database else None
    most = least(*pool.bounds, demand.most_tasks(), demand.no_raise(current), database)
    wanted = max(pool.written, _wanted(current, needed))
    wanted = min(wanted, most.value) if most else wanted
    step = pool.step_for(wanted) if pool.step_for else 1
    if needed and wanted == needed.value > current:
        wanted = math.ceil(wanted / step) * step
    elif wanted > step:
        wanted -= wanted % step
    consumer = _consumer(pool, size, limits)
    consumer = replace(consumer, need=needed, wanted=wanted, most=most, step=step)
    cold = group.has_opcache and size.basis is Basis.ASSUMED
    shared = workers.shared_bytes(known(group.service), opcache_is_cold=cold)
    return consumer, Reserve(f"{group.name} shared", shared, limits)


def parts_behind(
    demand: Demand,
    limits: Mapping[str, frozenset[str]],
    senders: int,
    idle: frozenset[str] = frozenset(),
) -> Iterator[Part]:
    """`limits` is by group; `senders` is how many workers can send requests at once.

    `idle` are the pools that the plan leaves with no resting worker.
    """
    pools = demand.behind
    ondemand = {x.key for x in pools if not x.can_rest_empty} | idle
    observed = ondemand if len(ondemand) >= MANY_ONDEMAND_POOLS else set()
    in_use = {x.key: x for x in pools if x.key not in observed and _is_in_use(x, demand)}
    needs = demand.pool_children([x for x in pools if x.caller], senders)
    total = sum(known(x.limit) or 0 for x in in_use.values())
    for group in demand.groups[1:]:
        service, own = known(group.service), known(group.pools) or ()
        if isinstance(group.pools, Unknown) and group.service is not None:
            yield group.pools
        sized = [
            _pool_consumer(demand, pool, limits[group.name], needs.get(pool.key), total)
            for pool in own
            if pool.key in in_use
        ]
        yield from sized
        others = [pool for pool in own if pool.key not in in_use]
        if others and (service or observed):
            count = sum(x.key in observed for x in others)
            yield _observed_use(others, limits[group.name], count, idle)
        if sized or service:
            sizes = [part.worker_bytes for part in sized if isinstance(part, Consumer)]
            cold = bool(sizes) and all(size.basis is Basis.ASSUMED for size in sizes)
            shared = workers.shared_bytes(service, opcache_is_cold=cold and group.has_opcache)
            yield Reserve(f"{group.name} shared", shared, limits[group.name])


def _is_in_use(pool: WorkerPool, demand: Demand) -> bool:
    seen = pool.key in demand.observed.needs or workers.warm(pool.processes, pool.parent)
    return bool(seen or pool.caller or pool.may_be_used)


def _consumer(pool: WorkerPool, size: Figure, limits: frozenset[str]) -> Consumer:
    alone = pool.processes if pool.threads == 1 else ()
    worst = workers.worst_bytes(alone, pool.memory_limit_bytes) if pool.runs_code else None
    current = max(1, need(pool.limit))
    return Consumer(
        pool.key, pool.label, size, current, limits, pool.runs_code, worst, pinned=pool.pinned
    )


def _pool_consumer(
    demand: Demand, pool: WorkerPool, limits: frozenset[str], needed: Figure | None, total: int
) -> Consumer | Unknown:
    current = pool.limit
    if isinstance(current, Unknown):
        return current
    others = total - current
    most = least(demand.no_raise(current), demand.most_code_workers(pool.key, others), *pool.bounds)
    wanted = _wanted(current, needed)
    consumer = _consumer(pool, worker_bytes(demand, pool), limits)
    wanted = min(wanted, most.value) if most else wanted
    return replace(consumer, need=needed, wanted=wanted, most=most)


def _observed_use(
    pools: Sequence[WorkerPool], limits: frozenset[str], ondemand: int, idle: frozenset[str]
) -> Reserve:
    label = counted(len(pools), "other pool")
    children = [worker for pool in pools if pool.key not in idle for worker in pool.processes]
    size = sum(workers.peak_bytes(worker) + workers.KERNEL_BYTES for worker in children)
    # A quiet moment shows no child at all.
    floor = math.ceil(ondemand / MANY_ONDEMAND_POOLS) * workers.ASSUMED_CODE_WORKER_BYTES
    if size < floor:
        return Reserve(label, Figure(floor, Basis.ASSUMED, "a tenth of them active"), limits)
    note = f"{counted(len(children), 'child', 'children')} running now"
    return Reserve(label, Figure(size, Basis.MEASURED, note), limits)


def worker_bytes(demand: Demand, pool: WorkerPool) -> Figure:
    """What one of its workers costs when busy."""
    key, children, threads = pool.key, pool.processes, pool.threads
    if pool.plain_bytes:
        return workers.plain_worker_bytes(pool.plain_bytes, children, threads)
    if given := demand.profile.php_worker_size:
        return Figure(given, Basis.CONFIGURED, "php_worker_size in the profile")
    remembered = demand.facts.remembered_bytes.get(key)
    evidence = demand.facts.evidence
    if evidence.counters and evidence.counters.oom_kills:
        children = tuple(workers.after_reclaim(each, pool.parent) for each in children)
    size = workers.code_worker_bytes(children, pool.parent, remembered and remembered * threads)
    recorded = evidence.recording.worker_bytes.get(key, 0) if evidence.recording else 0
    if recorded and (size.basis is Basis.ASSUMED or recorded > size.value):
        size = Figure(recorded, Basis.MEASURED, "the busiest moment of the recording")
    elif size.basis is Basis.ASSUMED and _ran_its_pages(demand, pool):
        present = witnesses(demand.facts, key, children)
        if present:
            size = Figure(proven_bytes(present), Basis.MEASURED, "peaks under full load")
    return size if size.basis is Basis.ASSUMED else replace(size, value=size.value // threads)


def _ran_its_pages(demand: Demand, pool: WorkerPool) -> bool:
    """Workers that stayed small through an overload are small. The front may have served files."""
    if demand.observed.full != pool.key:
        return False
    logs = demand.facts.evidence.logs
    traffic = logs.traffic if logs else None
    is_dynamic = bool(traffic and traffic.dynamic_requests * 2 > traffic.requests)
    return pool is not demand.front or is_dynamic


def proven_bytes(children: Sequence[ProcessMemory]) -> int:
    """The size of workers that are known to have run the site's pages."""
    return max(workers.WARM_BYTES, workers.typical_bytes(children))


def _wanted(current: int, needed: Figure | None) -> int:
    return needed.value if needed and needed.value > current * NEED_TOLERANCE else current
