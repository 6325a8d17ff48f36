"""Describes Apache and each PHP-FPM pool as a consumer of memory, or as a fixed reserve."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Union

from tuner.budget import workers
from tuner.budget.demand import Demand, least
from tuner.budget.mpm import intended_workers, threads_for
from tuner.budget.pools import PoolUse, pool_uses
from tuner.budget.witnesses import witnesses
from tuner.model.budget import APACHE, Basis, Consumer, Figure, Reserve
from tuner.model.mpm import hard_limit
from tuner.model.process import ProcessMemory
from tuner.model.setting import Setting
from tuner.model.units import counted
from tuner.model.unknown import Unknown, known, need

# This many ondemand pools are meant to overcommit: they are never all busy at once.
MANY_ONDEMAND_POOLS = 10
NEED_TOLERANCE = 1.05

Part = Union[Consumer, Reserve, Unknown]


def apache_parts(demand: Demand, limits: frozenset[str]) -> tuple[Consumer, Reserve]:
    facts = demand.facts
    config, service, main = facts.apache.config, facts.apache.service, facts.servers.main
    mpm = need(config.mpm)
    current = need(main.setting("MaxRequestWorkers").number)
    threads = 1 if mpm == "prefork" else need(main.setting("ThreadsPerChild").number)
    children = service.children if service else ()
    runs_code = config.has_mod_php or config.has_module("perl", "python")
    worst = None
    if runs_code:
        size = _code_size(demand, APACHE, children, service.parent if service else None, threads)
        worst = workers.worst_bytes(children if threads == 1 else (), _limit(facts.apache.php_ini))
    else:
        size = workers.plain_worker_bytes(config, children, threads)
    needed = demand.apache_workers()
    if needed and demand.threads_per_connection < 1:
        parked = (1 / demand.threads_per_connection - 1) * workers.PARKED_CONNECTION_BYTES
        note = f"a thread and its {1 / demand.threads_per_connection:.0f} connections"
        size = Figure(size.value + int(parked), Basis.ASSUMED, note)

    # Prefork needs a worker for every connection, idle ones too, so the CPUs do not bound it.
    hard = Figure(hard_limit(mpm, "ServerLimit") * threads, Basis.CONFIGURED, "httpd's hard limit")
    database = demand.database_room() if config.has_mod_php else None
    most = least(hard, demand.most_tasks(), demand.no_raise(current), database)
    wanted = max(intended_workers(facts.servers), _wanted(current, needed))
    wanted = min(wanted, most.value) if most else wanted
    pins = demand.profile.pin.apache
    step = threads_for(facts.servers, pins, wanted)
    if needed and wanted == needed.value > current:
        wanted = math.ceil(wanted / step) * step
    elif wanted > step:
        wanted -= wanted % step
    pinned = int(pins.get("MaxRequestWorkers", 0)) or None
    consumer = Consumer(
        APACHE,
        "Apache",
        size,
        current,
        limits,
        runs_code,
        worst,
        needed,
        wanted,
        most,
        step,
        pinned,
    )
    cold = config.has_mod_php and size.basis is Basis.ASSUMED
    shared = workers.shared_bytes(service, opcache_is_cold=cold)
    return consumer, Reserve("Apache shared", shared, limits)


def fpm_parts(
    demand: Demand,
    limits: Mapping[str, frozenset[str]],
    apache: int,
    idle: frozenset[str] = frozenset(),
) -> Iterator[Part]:
    """`limits` is by master; `apache` is how many workers can send requests at once.

    `idle` are the pools that the plan makes ondemand.
    """
    uses = pool_uses(demand.facts)
    ondemand = {x.key for x in uses if x.pool.setting("pm").effective == "ondemand"} | idle
    observed = ondemand if len(ondemand) >= MANY_ONDEMAND_POOLS else set()
    in_use = [x for x in uses if x.key not in observed and _is_in_use(x, demand)]
    serving = [x for x in uses if x.referenced]
    needs = demand.pool_children(serving, apache)
    total = sum(known(x.pool.setting("pm.max_children").number) or 0 for x in in_use)
    for fpm in demand.facts.fpms:
        service = known(fpm.service)
        if isinstance(fpm.pools, Unknown) and fpm.service is not None:
            yield fpm.pools
        sized = [
            _pool_consumer(demand, use, limits[fpm.name], needs.get(use.key), total)
            for use in in_use
            if use.fpm is fpm
        ]
        yield from sized
        keys = {use.key for use in in_use}
        others = [use for use in uses if use.fpm is fpm and use.key not in keys]
        if others and (service or observed):
            count = sum(x.key in observed for x in others)
            yield _observed_use(others, limits[fpm.name], count, idle)
        if sized or service:
            sizes = [part.worker_bytes for part in sized if isinstance(part, Consumer)]
            cold = bool(sizes) and all(size.basis is Basis.ASSUMED for size in sizes)
            shared = workers.shared_bytes(service, opcache_is_cold=cold)
            yield Reserve(f"{fpm.name} shared", shared, limits[fpm.name])


def _is_in_use(use: PoolUse, demand: Demand) -> bool:
    service = known(use.fpm.service)
    if use.key in demand.observed.needs:
        return True
    if use.referenced or workers.warm(use.pool.workers, service.parent if service else None):
        return True
    # A handler may also be set in .htaccess, or by another web server. That is unlikely where
    # the master is stopped, or where mod_php is there to run the pages.
    return use.fpm.service is not None and not demand.facts.apache.config.has_mod_php


def _pool_consumer(
    demand: Demand, use: PoolUse, limits: frozenset[str], needed: Figure | None, all_children: int
) -> Consumer | Unknown:
    pool = use.pool
    current = pool.setting("pm.max_children").number
    if isinstance(current, Unknown):
        return Unknown(f"pool {pool.name}: {current.reason}", current.remedy)
    size = pool_worker_bytes(demand, use)
    most = least(
        demand.no_raise(current),
        demand.most_code_workers(use.key, all_children - current),
        Figure(cap, Basis.CONFIGURED, f"process.max {cap}")
        if (cap := use.fpm.process_max)
        else None,
    )
    wanted = _wanted(current, needed)
    pins = demand.profile.pin.php_fpm.get(pool.name, {})
    return Consumer(
        use.key,
        f"pool {pool.name}" if len(demand.facts.fpms) == 1 else use.key,
        size,
        max(1, current),
        limits,
        runs_code=True,
        worst_bytes=workers.worst_bytes(pool.workers, _limit(pool.settings)),
        need=needed,
        wanted=min(wanted, most.value) if most else wanted,
        most=most,
        pinned=int(pins.get("pm.max_children", 0)) or None,
    )


def pool_worker_bytes(demand: Demand, use: PoolUse) -> Figure:
    service = known(use.fpm.service)
    return _code_size(demand, use.key, use.pool.workers, service.parent if service else None)


def _observed_use(
    uses: Sequence[PoolUse], limits: frozenset[str], ondemand: int, idle: frozenset[str]
) -> Reserve:
    label = counted(len(uses), "other pool")
    children = [worker for use in uses if use.key not in idle for worker in use.pool.workers]
    size = sum(workers.peak_bytes(worker) + workers.KERNEL_BYTES for worker in children)
    # A quiet moment shows no child at all.
    floor = math.ceil(ondemand / MANY_ONDEMAND_POOLS) * workers.ASSUMED_CODE_WORKER_BYTES
    if size < floor:
        return Reserve(label, Figure(floor, Basis.ASSUMED, "a tenth of them active"), limits)
    note = f"{counted(len(children), 'child', 'children')} running now"
    return Reserve(label, Figure(size, Basis.MEASURED, note), limits)


def _code_size(
    demand: Demand,
    key: str,
    children: Sequence[ProcessMemory],
    parent: ProcessMemory | None,
    threads: int = 1,
) -> Figure:
    if given := demand.profile.php_worker_size:
        return Figure(given, Basis.CONFIGURED, "php_worker_size in the profile")
    remembered = demand.facts.remembered_bytes.get(key)
    evidence = demand.facts.evidence
    if evidence.counters and evidence.counters.oom_kills:
        children = [workers.after_reclaim(each, parent) for each in children]
    size = workers.code_worker_bytes(children, parent, remembered and remembered * threads)
    recorded = evidence.recording.worker_bytes.get(key, 0) if evidence.recording else 0
    if recorded and (size.basis is Basis.ASSUMED or recorded > size.value):
        size = Figure(recorded, Basis.MEASURED, "the busiest moment of the recording")
    elif size.basis is Basis.ASSUMED and _ran_its_pages(demand, key):
        present = witnesses(demand.facts, key, children)
        if present:
            size = Figure(proven_bytes(present), Basis.MEASURED, "peaks under full load")
    return size if size.basis is Basis.ASSUMED else replace(size, value=size.value // threads)


def _ran_its_pages(demand: Demand, key: str) -> bool:
    """Workers that stayed small through an overload are small. Apache's may have served files."""
    if demand.observed.full != key:
        return False
    logs = demand.facts.evidence.logs
    traffic = logs.traffic if logs else None
    return key != APACHE or bool(traffic and traffic.dynamic_requests * 2 > traffic.requests)


def proven_bytes(children: Sequence[ProcessMemory]) -> int:
    """The size of workers that are known to have run the site's pages."""
    return max(workers.WARM_BYTES, workers.typical_bytes(children))


def _wanted(current: int, needed: Figure | None) -> int:
    return needed.value if needed and needed.value > current * NEED_TOLERANCE else current


def _limit(settings: Mapping[str, Setting]) -> int | None:
    size = known(settings["memory_limit"].number) if "memory_limit" in settings else None
    return size if size and size > 0 else None
