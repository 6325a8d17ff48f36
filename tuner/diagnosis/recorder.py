"""Folds samples into a recording of bounded size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from tuner.diagnosis.bottleneck import bottleneck_of
from tuner.diagnosis.from_samples import peak_of
from tuner.httpd.semantics.mpm import MPM_DIRECTIVES
from tuner.model.applications import MODULES
from tuner.model.budget import APACHE
from tuner.model.evidence import Recording, Sample, Strain, Workers
from tuner.model.facts import Facts
from tuner.model.options import Options
from tuner.model.unknown import known
from tuner.pools.backends import backend_limit
from tuner.pools.fpm_routes import pool_uses
from tuner.sizing.limits import capacity

MOST_STRETCHES = 360
MOST_UNATTENDED_STRETCHES = 24  # In each of the parts that the recorder stores.
BREAK_S = 0.5  # Samples that follow each other are no further apart.
MOST_POOLS = 16  # A shared host has hundreds: a sample keeps the busiest.

_SUMS = ("length_s", "dropped", "syn_cookies", "oom_kills", "swapped_in_bytes")
_MEANS = (
    *("apache_cpus", "php_cpus", "backend_cpus", "database_cpus"),
    *("machine_busy_share", "steal_share", "throttled_share"),
)
_PEAKS = (
    "connections",
    "sending",
    "active",
    "descriptor_share",
    "tunnels",
    "streams",
    "unanswered",
)
_APACHE_LIMITS = ("KeepAlive", "KeepAliveTimeout", "ListenBacklog", "EnableSendfile")
_POOL_LIMITS = ("pm", "pm.max_children", "pm.start_servers", "pm.min_spare_servers")


def limits_of(facts: Facts) -> dict[str, str]:
    """What a recording's strains depend on."""
    mpm, room = known(facts.apache.config.mpm) or "", capacity(facts, Options())
    memory = known(room.memory_bytes)
    found: dict[str, object] = {
        "MPM": mpm,
        "CPUs": known(room.cpus),
        "memory": memory and memory.value >> 26,  # MemTotal moves a little from boot to boot.
        "net.core.somaxconn": known(facts.sysctls.running("net.core.somaxconn")),
    }
    for name in (*MPM_DIRECTIVES.get(mpm, ()), *_APACHE_LIMITS):
        found[name] = known(facts.servers.main.setting(name).effective)
    for use in pool_uses(facts):
        for key in _POOL_LIMITS:
            found[f"{use.key} {key}"] = known(use.pool.setting(key).effective)
    for address, fact in facts.backends.items():
        if backend := known(fact):
            found[f"the limit of {backend.program} on {address}"] = known(backend_limit(backend))
    if facts.apache.config.has_module(*MODULES):
        from tuner.pools.modules import module_pools

        found.update({f"{pool.key} limit": known(pool.limit) for pool in module_pools(facts)})
    return {name: str(value) for name, value in found.items() if value is not None}


def under_limits(recording: Recording, limits: dict[str, str], now: float) -> Recording:
    """New limits make history of the strains. The timeline and the sizes stay."""
    if limits == recording.limits:
        return recording
    return replace(
        recording, limits=limits, limits_since=now, strains=(), blocked_s={}, traffic_s=0.0
    )


def record(recording: Recording, sample: Sample, sizes_bytes: Mapping[str, int]) -> Recording:
    blocked_s = {
        key: blocked * sample.length_s
        for key, workers in {APACHE: sample.apache, **sample.pools}.items()
        for held in (workers.keep_alive + (sample.tunnels + sample.streams) * (key == APACHE),)
        if (blocked := max(0, workers.busy - held - workers.runnable))
    }
    most = MOST_UNATTENDED_STRETCHES if recording.unattended else MOST_STRETCHES
    sample = replace(sample, pools=_busiest(sample.pools))
    timeline = (*recording.timeline, sample)
    return replace(
        recording,
        samples=recording.samples + 1,
        timeline=_shortened(timeline) if len(timeline) > most else timeline,
        strains=_with_sample(recording.strains, sample, blocked_s),
        blocked_s=_sums(recording.blocked_s, blocked_s),
        worker_bytes=_peaks(recording.worker_bytes, sizes_bytes),
        traffic_s=round(recording.traffic_s + sample.length_s * (sample.connections > 0), 3),
    )


def joined(parts: Sequence[Recording]) -> Recording:
    """Recordings of one server as one, as if a single run had made them. Oldest first."""
    whole = parts[0]
    for part in parts[1:]:
        sizes_bytes = dict(whole.worker_bytes)
        if any(whole.limits.get(x) != part.limits.get(x) for x in ("MPM", "ThreadsPerChild")):
            sizes_bytes.pop(APACHE, None)  # Its processes are of another kind now.
        whole = under_limits(whole, part.limits, part.timeline[0].at)
        strains = whole.strains
        for strain in part.strains:
            strains = _with_strain(strains, strain)
        whole = replace(
            whole,
            samples=whole.samples + part.samples,
            restarts=whole.restarts + part.restarts,
            timeline=(*whole.timeline, *part.timeline),
            strains=strains,
            blocked_s=_sums(whole.blocked_s, part.blocked_s),
            worker_bytes=_peaks(sizes_bytes, part.worker_bytes),
            traffic_s=whole.traffic_s + part.traffic_s,
        )
    return whole


def limit_in(sample: Sample) -> str | None:
    found = bottleneck_of(peak_of(sample))
    return found.kind if found else None


def _with_sample(
    strains: tuple[Strain, ...], sample: Sample, blocked_s: dict[str, float]
) -> tuple[Strain, ...]:
    bottleneck = limit_in(sample)
    if bottleneck is None:
        return strains
    runs = (x for x in strains if x.bottleneck == bottleneck)
    before_s = next((x.run_s for x in runs if abs(sample.at - x.last_at) <= BREAK_S), 0.0)
    run_s = round(before_s + sample.length_s, 3)
    new = Strain(
        bottleneck,
        samples=1,
        seconds=sample.length_s,
        worst=sample,
        total=sample,
        blocked_s=blocked_s,
        last_at=round(sample.at + sample.length_s, 3),
        run_s=run_s,
        longest_run_s=run_s if before_s else 0.0,
    )
    return _with_strain(strains, new)


def _with_strain(strains: tuple[Strain, ...], new: Strain) -> tuple[Strain, ...]:
    others = tuple(each for each in strains if each.bottleneck != new.bottleneck)
    for old in (each for each in strains if each.bottleneck == new.bottleneck):
        new = replace(
            new,
            samples=old.samples + new.samples,
            seconds=old.seconds + new.seconds,
            worst=max(old.worst, new.worst, key=_severity),
            total=old.total and new.total and _merged(old.total, new.total),
            blocked_s=_sums(old.blocked_s, new.blocked_s),
            longest_run_s=max(old.longest_run_s, new.longest_run_s),
        )
    return (*others, new)


def _severity(sample: Sample) -> tuple[float, ...]:
    waiting = sample.apache.busy + sample.apache.queued + sample.dropped
    return (
        sample.oom_kills,
        waiting,
        sample.apache.keep_alive,
        sample.apache.started,
        sample.memory_share,
    )


def _shortened(timeline: tuple[Sample, ...]) -> tuple[Sample, ...]:
    """Joins the two neighbours that span the least time, so that all stay about equally long."""

    def span_s(index: int) -> float:
        second = timeline[index + 1]
        return second.at + second.length_s - timeline[index].at

    index = min(range(len(timeline) - 1), key=span_s)
    return (*timeline[:index], _merged(*timeline[index : index + 2]), *timeline[index + 2 :])


def _merged(first: Sample, second: Sample) -> Sample:
    weight = first.length_s / (first.length_s + second.length_s)

    def mean(a: float, b: float) -> Any:
        return round(a * weight + b * (1 - weight), 4)

    def both(name: str) -> tuple[Any, Any]:
        return getattr(first, name), getattr(second, name)

    fuller = max(first, second, key=lambda sample: sample.memory_share)
    pools = {
        key: _peak_workers(first.pools.get(key, Workers()), second.pools.get(key, Workers()))
        for key in {**first.pools, **second.pools}
    }
    return replace(
        second,
        at=first.at,
        apache=_peak_workers(first.apache, second.apache),
        pools=_busiest(pools),
        scoreboard=_peaks(first.scoreboard, second.scoreboard),
        pressure={x: mean(first.pressure.get(x, y), y) for x, y in second.pressure.items()},
        memory_bytes=fuller.memory_bytes,
        memory_limit_bytes=fuller.memory_limit_bytes,
        **{name: round(sum(both(name)), 3) for name in _SUMS},
        **{name: mean(*both(name)) for name in _MEANS},
        **{name: max(both(name)) for name in _PEAKS},
    )


def _peak_workers(first: Workers, second: Workers) -> Workers:
    def peak(name: str) -> Any:
        counts = (getattr(first, name), getattr(second, name))
        return max((count for count in counts if count is not None), default=None)

    return Workers(**{field.name: peak(field.name) for field in fields(Workers)})


def _peaks(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    return {key: max(first.get(key, 0), second.get(key, 0)) for key in {**first, **second}}


def _sums(first: Mapping[str, float], second: Mapping[str, float]) -> dict[str, float]:
    return {key: round(first.get(key, 0) + second.get(key, 0), 3) for key in {**first, **second}}


def _busiest(pools: dict[str, Workers]) -> dict[str, Workers]:
    if len(pools) <= MOST_POOLS:
        return pools
    keys = sorted(pools, key=lambda key: pools[key].busy + pools[key].queued, reverse=True)
    return {key: pools[key] for key in keys[:MOST_POOLS]}
