"""Which limit, if any, holds the server back in one sample."""

from __future__ import annotations

from tuner.budget.evidence.observation import (
    ACCEPT_QUEUE,
    CPU,
    CPU_FULL_SHARE,
    DATABASE,
    DESCRIPTORS,
    KEEP_ALIVE,
    MEMORY,
    PHP_FPM,
    WORKERS,
    WORKERS_PER_BUSY_CPU,
)
from tuner.model.evidence import Sample, Workers
from tuner.model.units import MIB

FULL_SHARE = 0.95  # Of memory, or of the descriptors.
TIGHT_MEMORY_SHARE = 0.8  # Below this, paging is old pages coming back, or somebody else's.
SWAPPING_BYTES_PER_S = MIB
MEMORY_STALL_SHARE = 0.1
MACHINE_FULL_SHARE = 0.9
THROTTLED_SHARE = 0.75
# Workers are counted one after another, so some are always caught between two requests.
ALL_BUSY_SHARE = 0.75
SHORT_WAIT = 5  # Under its limit, a server forks its way through a queue shorter than this.


def bottleneck_of(sample: Sample) -> str | None:
    """A limit further down the chain fills everything before it, so the search starts there."""
    if is_short_of_memory(sample):
        return MEMORY
    if sample.descriptor_share >= FULL_SHARE:
        return DESCRIPTORS
    if uses_all_its_cpu(sample) and (runnable(sample) > sample.cpus or _anyone_waits(sample)):
        return CPU
    if _database_has_the_cpu(sample):
        return DATABASE
    if _is_starved(sample):
        # Workers that are merely slow to be scheduled would get through a longer queue.
        return ACCEPT_QUEUE if sample.dropped else CPU
    if full_pool(sample):
        return PHP_FPM
    apache = sample.apache
    if is_full(apache) and (apache.started >= apache.limit or not sample.dropped):
        return KEEP_ALIVE if apache.keep_alive * 2 >= apache.busy else WORKERS
    return ACCEPT_QUEUE if sample.dropped else None


def is_full(workers: Workers) -> bool:
    """Requests wait although every worker that has started is busy."""
    least = 1 if workers.started >= workers.limit else SHORT_WAIT
    return workers.queued >= least and workers.busy >= max(1, workers.started * ALL_BUSY_SHARE)


def full_pool(sample: Sample) -> str | None:
    full = [key for key, pool in sample.pools.items() if is_full(pool)]
    return max(full, key=lambda key: sample.pools[key].queued, default=None)


def is_short_of_memory(sample: Sample) -> bool:
    stalled = sample.pressure.get("memory", 0) >= MEMORY_STALL_SHARE
    paging = (is_swapping(sample) or stalled) and sample.memory_share >= TIGHT_MEMORY_SHARE
    return sample.oom_kills > 0 or paging or sample.memory_share >= FULL_SHARE


def is_swapping(sample: Sample) -> bool:
    return sample.swapped_in_bytes > SWAPPING_BYTES_PER_S * sample.length_s


def uses_all_its_cpu(sample: Sample) -> bool:
    used = sample.cpus > 0 and sample.server_cpus >= CPU_FULL_SHARE * sample.cpus
    return used or sample.throttled_share >= THROTTLED_SHARE


def runnable(sample: Sample) -> int:
    return sample.apache.runnable + sum(pool.runnable for pool in sample.pools.values())


def at_work(sample: Sample) -> int:
    """Workers with a request of their own: not an idle client's, and not one passed to a pool."""
    own = max(0, sample.apache.busy - sample.apache.keep_alive - sample.in_php)
    return own + sum(pool.busy for pool in sample.pools.values())


def _anyone_waits(sample: Sample) -> bool:
    return any(workers.queued for workers in (sample.apache, *sample.pools.values()))


def _is_starved(sample: Sample) -> bool:
    """The machine's CPUs are taken, and the workers spend most of their time waiting for one."""
    crowd = max(sample.cpus, 1) * (1 if _anyone_waits(sample) else WORKERS_PER_BUSY_CPU)
    waiting = runnable(sample) > crowd and runnable(sample) * 2 > at_work(sample)
    return waiting and sample.machine_busy_share >= MACHINE_FULL_SHARE


def _database_has_the_cpu(sample: Sample) -> bool:
    heavy = sample.database_cpus > max(sample.server_cpus, sample.cpus / 2)
    return heavy and sample.machine_busy_share >= MACHINE_FULL_SHARE and at_work(sample) > 1
