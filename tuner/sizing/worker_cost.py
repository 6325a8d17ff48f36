"""Which measurement, or which assumption, stands for the size of a pool's busy worker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tuner.diagnosis.from_samples import recorded_peaks
from tuner.diagnosis.hits import full_hit
from tuner.diagnosis.traffic import recent_traffic
from tuner.model.budget import Basis, Figure
from tuner.model.facts import Facts
from tuner.model.pool import WorkerPool
from tuner.model.process import ProcessMemory
from tuner.model.units import KIB
from tuner.model.unknown import known
from tuner.sizing import workers
from tuner.sizing.demand import Demand
from tuner.sizing.limits import capacity
from tuner.sizing.threads import thread_cost

SLACK_S = 2  # Both a log's time and the boot time, on which a start rests, are whole seconds.
# An assumed size lowers a limit only if the workers would not fit even at these sizes.
RESTING_WORKER_BYTES = 1536 * KIB  # On a server that has carried traffic: what any process takes.
CHOSEN_LIMIT_SHARE = 0.25  # Of the assumed size, against a limit that somebody chose.
ENOUGH_SURVIVORS = 3  # With more, the very largest is left out as an outlier.
CUT_SHORT_FACTOR = 1.25  # Within this, the survivors agree.
RAISE_CAUTION = 2  # A full pool grows as if its workers were this many times the assumed size.
BOUNDED = "at most, by the most memory that its cgroup has held"


def worker_bytes(demand: Demand, pool: WorkerPool) -> Figure:
    """What one of its workers costs when busy."""
    key, children, threads = pool.key, pool.processes, pool.threads
    if pool.plain_bytes:
        return _plain_bytes(demand, pool, pool.plain_bytes)
    if pool.thread_bytes:
        return thread_cost(demand, pool, pool.thread_bytes)
    if not pool.assumed_bytes and (given := demand.profile.php_worker_size):
        return Figure(given, Basis.CONFIGURED, "php_worker_size in the profile")
    if inherited := demand.known_size(pool):
        return inherited
    remembered = demand.facts.remembered_bytes.get(key)
    evidence = demand.facts.evidence
    if evidence.counters and evidence.counters.oom_kills:
        children = tuple(workers.after_reclaim(each, pool.parent) for each in children)
    size = workers.code_worker_bytes(children, pool.parent, remembered and remembered * threads)
    if evidence.counters and evidence.counters.oom_kills:
        size = _before_the_kills(size, children)
    if pool.assumed_bytes and size.basis is Basis.ASSUMED:
        size = replace(size, value=max(size.value, pool.assumed_bytes))
    recorded = evidence.recording.worker_bytes.get(key, 0) if evidence.recording else 0
    if recorded and (size.basis is Basis.ASSUMED or recorded > size.value):
        size = Figure(recorded, Basis.MEASURED, "the busiest moment of the recording")
    elif size.basis is Basis.ASSUMED and _ran_its_pages(demand, pool):
        present = present_when_full(demand.facts, pool, children)
        if present:
            size = Figure(workers.proven_bytes(present), Basis.MEASURED, "peaks under full load")
        elif (most := _most_bytes(demand)) and most < size.value * RAISE_CAUTION:
            return Figure(most, Basis.ASSUMED, BOUNDED)
    if size.basis is Basis.ASSUMED and pool.runs_pages_of in demand.by_key:
        return worker_bytes(demand, demand.by_key[pool.runs_pages_of][1])
    if size.basis is Basis.ASSUMED and not pool.assumed_bytes:  # Each thread has a PHP of its own.
        return size
    return replace(size, value=size.value // threads)


def _plain_bytes(demand: Demand, pool: WorkerPool, floor: Figure) -> Figure:
    """Processes that have had a page in every thread need no guess at what clients send."""
    children: Sequence[ProcessMemory] = pool.processes
    if pool.request_bytes and _ran_its_pages(demand, pool):
        is_held = any(peak.front.idle or peak.front.long_lived for peak in demand.observed.peaks)
        if not is_held and (present := present_when_full(demand.facts, pool, children)):
            floor, children = replace(floor, value=floor.value - pool.request_bytes), present
    return workers.plain_worker_bytes(floor, children, pool.threads)


def _before_the_kills(size: Figure, children: Sequence[ProcessMemory]) -> Figure:
    """The kernel kills the largest first, and the rest may never have got to their full size."""
    sizes = sorted(map(workers.peak_bytes, children))
    largest = sizes[-2 if len(sizes) > ENOUGH_SURVIVORS else -1] if sizes else 0
    if largest < size.value * CUT_SHORT_FACTOR:
        return size
    note = "the largest that the kernel did not kill"
    return Figure(largest + workers.KERNEL_BYTES, Basis.MEASURED, note)


def certain_bytes(demand: Demand, pool: WorkerPool, size: Figure) -> int | None:
    """What a worker takes for certain, where `size` is a guess that may lower nothing by itself.

    A package's limit on a server without traffic yields to the guess, and so does any limit once
    the kernel has killed workers for lack of memory.
    """
    counters = demand.facts.evidence.counters
    if (
        size.basis is not Basis.ASSUMED
        or demand.observed.killed
        or (counters and counters.oom_kills)
    ):
        return None
    if demand.has_carried_traffic:
        return min(size.value, RESTING_WORKER_BYTES)
    if pool.is_packaged:
        return None
    return int(size.value * CHOSEN_LIMIT_SHARE) if pool.runs_code else size.value


def raise_bytes(demand: Demand, pool: WorkerPool, size: Figure) -> int | None:
    """What to count for a worker when a full pool grows, and none is left to measure."""
    is_guess = pool.runs_code and size.basis is Basis.ASSUMED and size.note != BOUNDED
    if not (is_guess and demand.seen(pool).may_raise):
        return None
    cautious, worst = size.value * RAISE_CAUTION, pool.memory_limit_bytes or 0
    # A measurement may yet show that today's limit is too high, and the advice must not turn round.
    memory = known(capacity(demand.facts, demand.options).memory_bytes)
    may_be_over = memory is not None and worst * (known(pool.limit) or 0) > memory.value
    return max(cautious, worst) if may_be_over else cautious


def _most_bytes(demand: Demand) -> int | None:
    """All that the server's cgroups grew by at their peak, over the workers that were busy."""
    counters = demand.facts.evidence.counters
    if not (counters and counters.memory_growth_bytes) or counters.oom_kills:
        return None
    full = [x for _, x in demand.by_key.values() if x.runs_code and demand.seen(x).was_full]
    if not all(demand.seen(pool).may_raise for pool in full):  # The totals are from after the peak.
        return None
    held = sum(workers.peak_bytes(each) for pool in full for each in pool.processes)
    busy = max(known(pool.limit) or 1 for pool in full)  # They may have been full in turn.
    return max(workers.WARM_BYTES, (counters.memory_growth_bytes + held) // busy)


def present_when_full(
    facts: Facts, pool: WorkerPool, children: Sequence[ProcessMemory]
) -> list[ProcessMemory]:
    """Only their size is that of a busy worker: one forked by a later reload has run nothing."""
    live = recorded_peaks(facts.evidence.moment) if facts.evidence.moment else []
    if any(load.key == pool.key and load.is_full for peak in live for load in peak.loads):
        return list(children)
    at = _full_at(facts, pool)
    return [each for each in children if at is not None and each.started_at <= at + SLACK_S]


def _ran_its_pages(demand: Demand, pool: WorkerPool) -> bool:
    """Workers that stayed small through an overload are small. The front may have served files."""
    traffic, counters = recent_traffic(demand.facts), demand.facts.evidence.counters
    if counters and counters.oom_kills:  # Then they are the ones that never got to run.
        return False
    is_dynamic = traffic is not None and traffic.dynamic_share * 2 > 1
    return demand.seen(pool).was_full and (pool is not demand.front or is_dynamic)


def _full_at(facts: Facts, pool: WorkerPool) -> float | None:
    if hit := full_hit(facts, pool):
        return hit.last_at
    traffic = recent_traffic(facts)
    return traffic.end_at - SLACK_S if traffic else None
