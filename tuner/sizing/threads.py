"""Pools that grow by threads: more of those for pages that wait, and processes for the CPUs."""

from __future__ import annotations

import math
from typing import NamedTuple

from tuner.diagnosis.bottleneck import WORKERS_PER_BUSY_CPU
from tuner.model.budget import Allocation, Basis, Figure
from tuner.model.pool import WorkerPool
from tuner.sizing import workers
from tuner.sizing.demand import Demand

COMPUTING_SHARE = 0.5  # Of a request's time. Where more is on a CPU, a thread would only wait.


class ProcessesAndThreads(NamedTuple):
    processes: int
    threads: int  # In each.


def thread_cost(demand: Demand, pool: WorkerPool, thread: Figure) -> Figure:
    """One more worker, with its share of the processes that it takes to add them."""
    added = _added_processes(demand, pool)
    if not added:
        return thread
    process = workers.code_worker_bytes(pool.processes, pool.parent, None)
    more = max(1, demand.seen(pool).working - pool.process_count * pool.threads)
    note = f"{thread.note}, and its share of new processes"
    return Figure(thread.value + added * process.value // more, Basis.ASSUMED, note)


def processes_and_threads(
    demand: Demand, pool: WorkerPool, allocation: Allocation
) -> ProcessesAndThreads:
    """Neither is less than today's."""
    count, consumer = allocation.workers, allocation.consumer
    # Past a bound, even a few too many can fail.
    is_bounded = count >= min(
        allocation.ceiling, consumer.most.value if consumer.most else count + 1
    )
    whole = math.floor if is_bounded else math.ceil
    if pool.thread_bytes is None or _computes(demand, pool):
        return ProcessesAndThreads(
            max(pool.process_count, whole(count / pool.threads)), pool.threads
        )
    wanted = max(1, demand.seen(pool).working - consumer.current)
    granted = min(1, max(0, count - consumer.current) / wanted)
    processes = pool.process_count + math.floor(_added_processes(demand, pool) * granted)
    return ProcessesAndThreads(processes, max(pool.threads, whole(count / processes)))


def regrouped(demand: Demand, pool: WorkerPool, count: int, *, risky: bool) -> ProcessesAndThreads:
    """For a pool whose worker costs a share of today's process: so a raise makes none smaller.

    Unless `risky`, one process stays one, and so does one thread.
    """
    processes, threads = pool.process_count, pool.threads
    whole = count // threads
    if count <= processes * threads:
        return ProcessesAndThreads(max(1, whole), min(threads, count))
    if computes(demand, pool) or (threads == 1 and not (risky and _cpu_share(demand, pool))):
        return ProcessesAndThreads(whole if risky or processes > 1 else 1, threads)
    if risky or processes > 1:
        cpus = math.ceil(min(demand.cpus or 1, count * _cpu_share(demand, pool)))
        processes = max(processes, min(whole, cpus))
    return ProcessesAndThreads(processes, count // processes)


def most_without_risk(demand: Demand, pool: WorkerPool) -> Figure | None:
    """What a pool of one process can use, if it is to stay one."""
    if pool.process_count > 1:
        return None
    if pool.threads == 1 or computes(demand, pool):
        return Figure(pool.threads, Basis.CONFIGURED, "its one process")
    if share := _cpu_share(demand, pool):
        most = max(pool.threads, round(WORKERS_PER_BUSY_CPU / share))
        return Figure(most, Basis.MEASURED, "its one process, which runs on one CPU at a time")
    return None


def computes(demand: Demand, pool: WorkerPool) -> bool:
    """Whether its requests need more CPUs, and not more threads to wait in."""
    return demand.seen(pool).lacked_processes or _computes(demand, pool)


def _cpu_share(demand: Demand, pool: WorkerPool) -> float:
    """Of a request's time. 0 where it is not known, or where threads can use every CPU."""
    useful = demand.seen(pool).useful
    if not (pool.has_one_cpu_each and useful and demand.cpus):
        return 0
    return WORKERS_PER_BUSY_CPU * max(demand.cpus, 1) / useful.value


def _computes(demand: Demand, pool: WorkerPool) -> bool:
    return pool.threads == 1 and _cpu_share(demand, pool) >= COMPUTING_SHARE


def _added_processes(demand: Demand, pool: WorkerPool) -> int:
    count = demand.seen(pool).working
    for_the_cpus = math.ceil(min(demand.cpus or 1, count * _cpu_share(demand, pool)))
    return max(0, (count if _computes(demand, pool) else for_the_cpus) - pool.process_count)
