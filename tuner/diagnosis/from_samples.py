"""Peaks, as a recording or a live sample measured them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from tuner.diagnosis.peak import (
    ACCEPT_QUEUE,
    BACKEND,
    DESCRIPTORS,
    FULL_SHARE,
    KEEP_ALIVE,
    MEMORY,
    WORKERS,
    Cpu,
    Peak,
    PoolLoad,
    Span,
    exactly,
)
from tuner.model.applications import NAMES
from tuner.model.budget import APACHE
from tuner.model.evidence import BLOCKING_TIMEOUT_S, LINGER_S, Recording, Sample, Strain, Workers
from tuner.model.lane import source_of
from tuner.model.units import MIB, counted, format_size
from tuner.pools.backends import backend_noun

USED_UP_SHARE = 0.95  # Of memory, or of the descriptors.
TIGHT_MEMORY_SHARE = 0.8  # Below this, paging is old pages coming back, or somebody else's.
SWAPPING_BYTES_PER_S = MIB
MEMORY_STALL_SHARE = 0.1
MACHINE_FULL_SHARE = 0.9
THROTTLED_SHARE = 0.75
SHORT_WAIT = 5  # Under its limit, a server forks its way through a queue shorter than this.

# One sample may have caught a hiccup. Lost memory and lost connections count at once.
ENOUGH_SAMPLES = 2
ENOUGH_SHARE = 0.01  # Of the recording, unless it lasted as long as the next.
ENOUGH_S = 30
# Over days, hiccups add up to any total, and the worst peak is a tiny share. So for the recorder
# a limit counts once it has held this long without a break, or has cost this many connections.
UNBROKEN_S, ENOUGH_DROPS = 5, 10
CONVINCING_S = 3
MEASURABLE_S = 1.0  # Of workers' time in requests; less says nothing of how it divides.
CLOCK_TICK_S = 0.01


def peak_of(sample: Sample) -> Peak:
    apache = sample.apache
    front = _load(apache, APACHE, WORKERS, "Apache", "Apache", "workers")
    front = front._replace(tunnels=sample.tunnels, streams=sample.streams)
    if sample.dropped:  # It proves that the queue was full, and no more.
        front = front._replace(present=Span(apache.busy + max(apache.queued, sample.backlog)))
    behind = tuple(_load(pool, key, *_names(key)) for key, pool in sample.pools.items())
    ran_out = {MEMORY: _memory_evidence(sample)} if is_short_of_memory(sample) else {}
    if sample.descriptor_share >= USED_UP_SHARE:
        ran_out[DESCRIPTORS] = f"{sample.descriptor_share:.0%} were in use"
    cpu = Cpu(
        allowed=sample.cpus,
        server=sample.server_cpus,
        runnable=sum(each.runnable for each in (apache, *sample.pools.values())),
        database=sample.database_cpus,
        machine=(sample.server_cpus + sample.database_cpus) / (sample.machine_busy_share or 1e-3),
        is_contended=sample.machine_busy_share >= MACHINE_FULL_SHARE,
        is_throttled=sample.throttled_share >= THROTTLED_SHARE,
        stolen_share=sample.steal_share,
    )
    return Peak(
        front,
        behind,
        cpu,
        sample.length_s,
        ran_out=ran_out,
        killed=sample.oom_kills > 0,
        backlog=sample.backlog,
        dropped=sample.dropped,
        connections=sample.connections,
        downloads=sample.sending * 2 > apache.busy > 0,
    )


def recorded_peaks(recording: Recording) -> list[Peak]:
    """The worst moment of each limit that lasted, longest first; then each pool's busiest."""
    samples = current_samples(recording)
    lasting = sorted(
        _lasting(recording, samples),
        key=lambda x: (x.bottleneck == MEMORY, x.seconds),
        reverse=True,
    )
    # Clients that have only just gone idle look busy, so idle ones explain those samples too.
    if lasting and lasting[0].bottleneck == KEEP_ALIVE:
        lasting = [each for each in lasting if each.bottleneck != WORKERS]
    per_cpu = _workers_per_cpu(recording.blocked_s, samples)
    share = _briefly_idle_share(recording, samples)
    peaks = []
    for strain in lasting:
        if recording.unattended and strain.total:  # Quiet days say nothing of a peak's costs.
            own = _workers_per_cpu(strain.blocked_s, [strain.total])
            peak = _completed(_strained(strain, [strain.total]), own, share)
            peaks.append(replace(peak, during=(strain.total.at, strain.last_at)))
        else:
            peaks.append(_completed(_strained(strain, samples), per_cpu, share))
    return peaks + [_completed(_unstrained(x), per_cpu, share) for x in _busiest(samples)]


def current_samples(recording: Recording) -> list[Sample]:
    return [x for x in recording.timeline if x.at + x.length_s > recording.limits_since]


def most_active(recording: Recording) -> int:
    """The most connections that were making requests at once, more than once."""
    samples = current_samples(recording)
    if recording.unattended:  # A whole peak may lie in one stretch.
        samples += (x.total for x in recording.strains if x.total and x.longest_run_s)
    counts = sorted(sample.active for sample in samples)
    return counts[-ENOUGH_SAMPLES] if len(counts) >= ENOUGH_SAMPLES else 0


def is_full(workers: Workers) -> bool:
    """Requests wait although every worker that has started is busy."""
    least = 1 if workers.started >= workers.limit else SHORT_WAIT
    return workers.queued >= least and workers.busy >= max(1, workers.started * FULL_SHARE)


def is_short_of_memory(sample: Sample) -> bool:
    stalled = sample.pressure.get("memory", 0) >= MEMORY_STALL_SHARE
    paging = (_is_swapping(sample) or stalled) and sample.memory_share >= TIGHT_MEMORY_SHARE
    return sample.oom_kills > 0 or paging or sample.memory_share >= USED_UP_SHARE


def _is_swapping(sample: Sample) -> bool:
    return sample.swapped_in_bytes > SWAPPING_BYTES_PER_S * sample.length_s


def _names(key: str) -> tuple[str, str, str, str]:
    """A pool's kind, runtime, label and noun."""
    owner, _, name = key.partition("/")
    if owner in NAMES:
        runtime, noun = NAMES[owner]
        return owner, runtime, f"group {name}" if name else runtime, noun
    if owner != BACKEND:
        return "php-fpm", "PHP-FPM", f"pool {key.rpartition('/')[2]}", "children"
    program = name.partition(" ")[0]
    return BACKEND, program, name, backend_noun(program)


def _load(workers: Workers, key: str, kind: str, runtime: str, label: str, noun: str) -> PoolLoad:
    is_lane = source_of(key) is not None  # It is meant to fill, and holds no visitor back.
    return PoolLoad(
        key,
        kind,
        runtime,
        label,
        noun,
        workers.limit,
        workers.started,
        workers.busy,
        exactly(workers.busy + workers.queued),
        is_full(workers) and not is_lane,
        workers.keep_alive,
    )


def _memory_evidence(sample: Sample) -> str:
    used = f"{format_size(sample.memory_bytes)} of {format_size(sample.memory_limit_bytes)}"
    if kills := sample.oom_kills:
        return f"the kernel killed {counted(kills, 'process', 'processes')}, with {used} in use"
    if _is_swapping(sample):
        rate = format_size(sample.swapped_in_bytes / sample.length_s)
        return f"the host swapped in {rate} a second, with {used} in use"
    return f"{used} was in use, with no room for the page cache"


def _completed(peak: Peak, per_cpu: Mapping[str, float], briefly_idle_share: float) -> Peak:
    front, *behind = (
        x._replace(workers_per_cpu=per_cpu.get(x.key), briefly_idle=x.idle * briefly_idle_share)
        for x in peak.loads
    )
    return replace(peak, front=front, behind=tuple(behind))


def _lasting(recording: Recording, samples: list[Sample]) -> list[Strain]:
    if recording.unattended:
        return [each for each in recording.strains if _lasted_unbroken(each)]
    seconds = sum(sample.length_s for sample in samples)
    return [each for each in recording.strains if samples and _lasted(each, seconds)]


def _lasted_unbroken(strain: Strain) -> bool:
    dropped = (strain.total or strain.worst).dropped
    if strain.bottleneck == ACCEPT_QUEUE:
        return dropped >= ENOUGH_DROPS
    return strain.worst.oom_kills > 0 or strain.longest_run_s >= UNBROKEN_S


def _lasted(strain: Strain, seconds: float) -> bool:
    if strain.bottleneck == ACCEPT_QUEUE or strain.worst.oom_kills:
        return True
    enough_s = min(ENOUGH_S, seconds * ENOUGH_SHARE)
    return strain.samples >= ENOUGH_SAMPLES and strain.seconds >= enough_s


def _strained(strain: Strain, samples: list[Sample]) -> Peak:
    """Its worst moment, with the kills and the overflows of the whole recording."""
    worst = strain.worst
    if strain.bottleneck == MEMORY:
        fullest = max((worst, *samples), key=lambda sample: sample.memory_share)
        worst = replace(
            worst,
            oom_kills=max(worst.oom_kills, sum(sample.oom_kills for sample in samples)),
            memory_bytes=fullest.memory_bytes,
            memory_limit_bytes=fullest.memory_limit_bytes,
        )
    if worst.dropped or is_full(worst.apache):
        worst = replace(worst, dropped=max(worst.dropped, sum(x.dropped for x in samples)))
    confidence = "high" if strain.seconds >= CONVINCING_S else "medium"
    return replace(peak_of(worst), seconds=strain.seconds, confidence=confidence)


def _busiest(samples: list[Sample]) -> list[Sample]:
    best: dict[str, tuple[int, int]] = {}
    for index, sample in enumerate(samples):
        for key, workers in {APACHE: sample.apache, **sample.pools}.items():
            best[key] = max(best.get(key, (0, 0)), (workers.busy, index))
    return [samples[index] for index in sorted({index for _, index in best.values()})]


def _unstrained(sample: Sample) -> Peak:
    """What did not last is no shortage. Nor is a worker that only waits for a CPU or a pool."""
    queued = sum(pool.queued for pool in sample.pools.values())

    def calm(workers: Workers, waiting: int = 0, long_lived: int = 0) -> Workers:
        held = workers.keep_alive + long_lived
        busy = max(min(held, workers.busy), workers.busy - workers.runnable - waiting)
        return replace(workers, busy=busy, queued=0)

    pools = {key: calm(pool) for key, pool in sample.pools.items()}
    apache = calm(sample.apache, queued, sample.tunnels + sample.streams)
    peak = peak_of(replace(sample, apache=apache, pools=pools, dropped=0))
    cpu = peak.cpu and peak.cpu._replace(runnable=0, is_contended=False)
    return replace(peak, cpu=cpu, ran_out={}, killed=False, downloads=False)


def _workers_per_cpu(blocked_s: Mapping[str, float], samples: list[Sample]) -> dict[str, float]:
    """A master's CPU time is not kept by pool, so all pools share one figure."""
    pools = ({key for x in samples for key in x.pools} | set(blocked_s)) - {APACHE}
    all_s = sum((x.server_cpus + x.database_cpus) * x.length_s for x in samples)
    found = {}
    for keys, own_s in (
        ({APACHE}, sum(x.apache_cpus * x.length_s for x in samples)),
        (pools, sum((x.php_cpus + x.backend_cpus) * x.length_s for x in samples)),
    ):
        held_s = own_s + sum(blocked_s.get(key, 0) for key in keys)
        if held_s >= MEASURABLE_S:
            found.update(dict.fromkeys(keys, held_s / max(all_s, CLOCK_TICK_S)))
    return found


def _briefly_idle_share(recording: Recording, samples: list[Sample]) -> float:
    short_s = BLOCKING_TIMEOUT_S.get(recording.limits.get("MPM", ""), 0)
    try:
        timeout_s = float(recording.limits.get("KeepAliveTimeout", ""))
    except ValueError:
        return 1.0
    if timeout_s <= short_s:
        return 1.0
    aged = [x for x in samples if x.apache.briefly_idle is not None]
    if held_s := sum(x.apache.keep_alive * x.length_s for x in aged):
        return sum((x.apache.briefly_idle or 0) * x.length_s for x in aged) / held_s
    return min(1.0, (short_s + LINGER_S) / timeout_s)
