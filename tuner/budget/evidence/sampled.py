"""What a recording says: the limit that held longest, and the demand behind it."""

from __future__ import annotations

from dataclasses import replace

from tuner.budget.evidence import strain as judged
from tuner.budget.evidence.observation import (
    ACCEPT_QUEUE,
    BLOCKING_TIMEOUT_S,
    CPU,
    DATABASE,
    DESCRIPTORS,
    KEEP_ALIVE,
    MEMORY,
    PHP_FPM,
    WORKERS,
    Observation,
    duration_text,
    greatest,
    is_behind_a_proxy,
    pool_name,
    times_text,
    useful_workers,
    with_headroom,
)
from tuner.model.budget import APACHE, Basis, Figure
from tuner.model.evidence import LINGER_S, Recording, Sample, Strain, Workers
from tuner.model.facts import Facts
from tuner.model.units import counted, format_size

# One sample may have caught a hiccup. Lost memory and lost connections count at once.
ENOUGH_SAMPLES = 2
ENOUGH_SHARE = 0.01  # Of the recording, unless it lasted as long as the next.
ENOUGH_S = 30
CONVINCING_S = 3
MEASURABLE_S = 1.0  # Of workers' time in requests; less says nothing of how it divides.
CLOCK_TICK_S = 0.01
NOTABLE_STEAL_SHARE = 0.1

_OUT_OF_WORKERS = (WORKERS, KEEP_ALIVE, PHP_FPM)


def observe_recording(recording: Recording, facts: Facts) -> Observation:
    samples = [x for x in recording.timeline if x.at + x.length_s > recording.limits_since]
    if not samples:
        return Observation()
    seconds = sum(sample.length_s for sample in samples)
    lasting = [each for each in recording.strains if _counts(each, seconds)]
    useful = _useful(recording, samples)
    found = Observation(
        needs=_near_limits(samples),
        useful=useful,
        queue=_queue(recording, samples),
        active=_repeated_peak([sample.active for sample in samples]),
    )
    if not lasting:
        return found
    main = max(lasting, key=lambda each: (each.bottleneck == MEMORY, each.seconds))
    needs, kept_share = dict(found.needs), _kept_share(recording, samples, facts)
    for each in lasting:
        # Clients that have only just gone idle look busy, so idle ones explain those samples too.
        explained = (main.bottleneck, each.bottleneck) == (KEEP_ALIVE, WORKERS)
        if each.bottleneck in _OUT_OF_WORKERS and not explained:
            for key, need in _demand(each.worst, useful, kept_share).items():
                needs[key] = greatest(need, needs.get(key)) or need
    worst = main.worst
    downloads = main.bottleneck == WORKERS and worst.sending * 2 > worst.apache.busy
    connections = None
    if found.queue or downloads:
        count = (
            with_headroom(worst.connections) + worst.apache.queued + _turned_away(samples, worst)
        )
        connections = Figure(count, Basis.MEASURED, "those open and waiting, with headroom")
    return replace(
        found,
        bottleneck=main.bottleneck,
        sentence=_sentence(main, samples, recording),
        confidence="high" if main.seconds >= CONVINCING_S else "medium",
        full=(judged.full_pool(worst) or APACHE) if main.bottleneck in _OUT_OF_WORKERS else None,
        needs=needs,
        connections=connections,
        downloads=downloads,
        killed=worst.oom_kills > 0,
    )


def _repeated_peak(counts: list[int]) -> int:
    return sorted(counts)[-ENOUGH_SAMPLES] if len(counts) >= ENOUGH_SAMPLES else 0


def _counts(strain: Strain, seconds: float) -> bool:
    worst = strain.worst
    if strain.bottleneck == ACCEPT_QUEUE or worst.oom_kills:
        return True
    return strain.samples >= ENOUGH_SAMPLES and strain.seconds >= min(
        ENOUGH_S, seconds * ENOUGH_SHARE
    )


def _demand(sample: Sample, useful: dict[str, Figure], kept_share: float) -> dict[str, Figure]:
    """Those in the accept queue are taken to want what those being served want."""
    apache = sample.apache
    growth = 1 + apache.queued / max(1, apache.busy)
    needs = {}
    for key, pool in sample.pools.items():
        wanted = round((pool.busy + pool.queued) * growth)
        if judged.is_full(pool) or with_headroom(wanted) > pool.limit:
            note = f"at least {counted(wanted, 'request')} at once"
            needs[key] = Figure(with_headroom(wanted), Basis.MEASURED, note)
    in_short_pools = sum(sample.pools[key].busy + sample.pools[key].queued for key in needs)
    working = max(0, apache.busy - apache.keep_alive - in_short_pools)
    working = with_headroom(working * growth)
    if APACHE in useful:
        working = min(working, useful[APACHE].value)
    held = with_headroom(apache.keep_alive * kept_share * growth)
    note = f"at least {counted(apache.busy + apache.queued, 'connection')} at once"
    return {**needs, APACHE: Figure(working + held, Basis.MEASURED, note)}


def _kept_share(recording: Recording, samples: list[Sample], facts: Facts) -> float:
    """Of the workers that idle clients hold: those that a short KeepAliveTimeout will not free."""
    short_s = BLOCKING_TIMEOUT_S.get(recording.limits.get("MPM", ""))
    try:
        timeout_s = float(recording.limits.get("KeepAliveTimeout", ""))
    except ValueError:
        return 1.0
    fixable = short_s and timeout_s > max(BLOCKING_TIMEOUT_S.values())
    if not (short_s and fixable) or is_behind_a_proxy(facts):
        return 1.0
    aged = [x for x in samples if x.apache.briefly_idle is not None]
    if held_s := sum(x.apache.keep_alive * x.length_s for x in aged):
        return sum((x.apache.briefly_idle or 0) * x.length_s for x in aged) / held_s
    return min(1.0, (short_s + LINGER_S) / timeout_s)


def _near_limits(samples: list[Sample]) -> dict[str, Figure]:
    """Nobody waited yet, but the peak leaves less than the headroom."""
    peaks: dict[str, int] = {}
    for sample in samples:
        for key, workers in {APACHE: sample.apache, **sample.pools}.items():
            own = workers.busy - workers.keep_alive - workers.runnable
            own -= sum(pool.queued for pool in sample.pools.values()) if key == APACHE else 0
            if with_headroom(own) > workers.limit > 0:
                peaks[key] = max(own, peaks.get(key, 0))
    return {
        key: Figure(with_headroom(peak), Basis.MEASURED, f"a peak of {peak} busy")
        for key, peak in peaks.items()
    }


def _useful(recording: Recording, samples: list[Sample]) -> dict[str, Figure]:
    """A master's CPU time is not kept by pool, so all pools share one figure."""
    pools = sorted({key for x in samples for key in x.pools} | set(recording.blocked_s))
    groups = (
        ([APACHE], sum(x.apache_cpus * x.length_s for x in samples)),
        ([x for x in pools if x != APACHE], sum(x.php_cpus * x.length_s for x in samples)),
    )
    useful = {}
    for keys, cpu_s in groups:
        blocked_s = sum(recording.blocked_s.get(key, 0) for key in keys)
        if cpu_s + blocked_s >= MEASURABLE_S:
            cpu_s = max(cpu_s, CLOCK_TICK_S)
            most = useful_workers(samples[-1].cpus, cpu_s, blocked_s)
            useful.update(dict.fromkeys(keys, most))
    return useful


def _burst(sample: Sample) -> int:
    """A client tries again after a second, so a longer stretch counts it more than once."""
    return round(sample.dropped / max(1.0, sample.length_s))


def _turned_away(samples: list[Sample], worst: Sample) -> int:
    """The most clients that were dropped within a second, in which each tries once."""
    pairs = (
        round((a.dropped + b.dropped) / max(1.0, a.length_s + b.length_s))
        for a, b in zip(samples, samples[1:])
    )
    return max(_burst(worst), *map(_burst, samples), *pairs)


def _queue(recording: Recording, samples: list[Sample]) -> Figure | None:
    seen = [*samples, *(strain.worst for strain in recording.strains)]
    if not any(sample.dropped for sample in seen):
        return None
    # The burst may have been cut in two by the end of a sample.
    halves = [
        a.dropped + b.dropped for a, b in zip(samples, samples[1:]) if a.length_s + b.length_s < 2.5
    ]
    burst = max(1, *halves, *map(_burst, seen))
    backlog = max(sample.backlog for sample in seen)
    note = f"a burst that overflowed it {times_text(burst)}"
    return Figure(with_headroom(backlog + burst), Basis.MEASURED, note)


def _sentence(strain: Strain, samples: list[Sample], recording: Recording) -> str:
    worst, apache = strain.worst, strain.worst.apache
    lasted = f"for {duration_text(strain.seconds)}"
    if strain.bottleneck == MEMORY:
        return f"Memory is the limit: {_memory_evidence(worst, samples)}."
    if strain.bottleneck == CPU:
        return (
            f"The CPU is the limit: {lasted} {_cpu_evidence(worst)}, so more workers will not help."
        )
    if strain.bottleneck == DATABASE:
        return (
            f"The database is the limit: {lasted} it used {worst.database_cpus:.1f} CPUs of a full"
            " machine while pages waited, so more workers will not help."
        )
    if strain.bottleneck == DESCRIPTORS:
        return f"File descriptors are the limit: {worst.descriptor_share:.0%} were in use {lasted}."
    if strain.bottleneck == ACCEPT_QUEUE:
        dropped = counted(sum(sample.dropped for sample in samples), "connection attempt")
        return (
            f"The accept queue is the limit: it holds {worst.backlog}, and the kernel dropped"
            f" {dropped}, each of which waited a second or more to try again."
        )
    if key := judged.full_pool(worst):
        waiting = worst.pools[key].queued + apache.queued
        return (
            f"PHP-FPM is the limit: {lasted} {_all_of(worst.pools[key], 'children')} of pool"
            f" {pool_name(key)} were busy with up to {waiting} requests waiting and CPU to spare;"
            " more Apache workers alone will not help."
        )
    if strain.bottleneck == KEEP_ALIVE:
        return (
            f"Idle keep-alive connections are the limit: {lasted} they held up to"
            f" {apache.keep_alive} of {apache.started} {recording.limits.get('MPM', '')} workers"
            f" while {apache.queued} clients waited."
        )
    doing = ", most of them sending to slow clients," if worst.sending * 2 > apache.busy else ""
    return (
        f"Apache's workers are the limit: {lasted} {_all_of(apache, 'workers')} were busy{doing}"
        f" with up to {apache.queued} connections waiting and CPU to spare."
    )


def _all_of(workers: Workers, noun: str) -> str:
    if workers.started >= workers.limit:
        return f"all {workers.limit} {noun}"
    return f"the {workers.started} {noun} (of {workers.limit}, started too slowly)"


def _memory_evidence(worst: Sample, samples: list[Sample]) -> str:
    fullest = max((worst, *samples), key=lambda sample: sample.memory_share)
    used = f"{format_size(fullest.memory_bytes)} of {format_size(fullest.memory_limit_bytes)}"
    if kills := sum(sample.oom_kills for sample in samples):
        return f"the kernel killed {counted(kills, 'process', 'processes')}, with {used} in use"
    if judged.is_swapping(worst):
        rate = format_size(worst.swapped_in_bytes / worst.length_s)
        return f"the host swapped in {rate} a second, with {used} in use"
    return f"{used} was in use, with no room for the page cache"


def _cpu_evidence(worst: Sample) -> str:
    allowed = counted(round(worst.cpus, 2), "CPU")
    if judged.uses_all_its_cpu(worst):
        held = " and its quota throttled it" if worst.throttled_share else ""
        return (
            f"the server used {min(1, worst.server_cpus / worst.cpus):.0%} of its {allowed}{held}"
        )
    stolen = worst.steal_share >= NOTABLE_STEAL_SHARE
    rest = f"the hypervisor took {worst.steal_share:.0%}" if stolen else "other work had the rest"
    return (
        f"up to {judged.runnable(worst)} workers were ready to run on a full machine, where the"
        f" server got {worst.server_cpus:.1f} of {allowed} and {rest}"
    )
