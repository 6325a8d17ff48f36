"""What the host carried at its peak, what it will with the plan, and what runs out next."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.diagnosis.peak import CPU, KEEP_ALIVE, MEMORY, WORKERS, Peak, PoolLoad, Span, exactly
from tuner.diagnosis.traffic import RecentTraffic, recent_traffic
from tuner.model.budget import Allocation, Budget
from tuner.model.diagnosis import Prediction
from tuner.sizing.demand import Demand
from tuner.sizing.sites import site_workers

# At another load a request costs more or less: caches, hyperthreads and idle wake-ups differ.
OTHER_LOAD = 1.25
MOSTLY = 0.5


def predict(demand: Demand, budget: Budget | None) -> Prediction | None:
    """For the same clients, each of which asks again as soon as it did before.

    Each limit gives the factor by which the peak's rate can grow: limit ÷ the workers that it kept
    at work, or CPUs ÷ those that it used. None without a rate, or without a limit to measure by.
    Without a budget, it is for the same host on the event MPM, where an idle client holds nothing.
    """
    observed, traffic = demand.observed, recent_traffic(demand.facts)
    peak = observed.lead or next((x for x in reversed(observed.peaks) if x.cpu), None)
    if not (traffic and traffic.rate_per_s and peak and traffic.overlaps(peak.during)):
        return None
    if traffic.failed_share > MOSTLY:  # Error pages are quick, and say nothing of the real ones.
        return None
    if peak.front.is_mostly_long_lived:  # Their number is the load, and it has no rate.
        return None
    if observed.bottleneck == MEMORY and (
        budget is None or any(x.workers < x.consumer.current for x in budget.allocations)
    ):
        return _within_memory(traffic)
    bounds = sorted(_bounds(demand, peak, budget))
    if not bounds:
        return None
    most, next_bottleneck = bounds[0]
    crowd, rate = _crowd(peak), traffic.rate_per_s
    if observed.no_raise:
        most = max(most, 1) if observed.bottleneck == CPU else most
        crowd = exactly(1)
    # A server that runs out of memory, or lets clients in by waves, stalls between busy seconds.
    counters = demand.facts.evidence.counters
    stalls = observed.bottleneck in (MEMORY, KEEP_ALIVE) or (counters and counters.oom_kills)
    return Prediction(
        current_per_s=traffic.mean_per_s if stalls else rate,
        recommended_per_s=rate * min(most, crowd.likely),
        low_per_s=rate * min(most, crowd.least) / OTHER_LOAD,
        high_per_s=rate * min(most, crowd.high) * OTHER_LOAD,
        most_per_s=rate * most,
        next_bottleneck=next_bottleneck,
    )


def _within_memory(traffic: RecentTraffic) -> Prediction:
    """Workers that fit can keep up what was served just before memory ran out.

    CPU time says nothing here: most of it went on reclaiming pages and replacing killed workers.
    """
    best = max(traffic.minute.requests)
    return Prediction(
        current_per_s=traffic.mean_per_s,
        recommended_per_s=best,
        low_per_s=min(traffic.rate_per_s, best) / OTHER_LOAD,
        high_per_s=best * OTHER_LOAD,
        most_per_s=best,
        next_bottleneck=MEMORY,
    )


def request_seconds(demand: Demand) -> tuple[float, float] | None:
    """A request's CPU time, and how long it holds a worker. Only a full pool shows the second."""
    peak, traffic = demand.observed.lead, recent_traffic(demand.facts)
    if not (peak and peak.cpu and traffic and traffic.rate_per_s) or peak.ran_out:
        return None
    if peak.cpu.machine_wide or not traffic.overlaps(peak.during):
        return None
    full = [x for x in peak.behind if x.is_full] or [x for x in (peak.front,) if x.is_full]
    used = _used_cpus(peak)
    if (
        not (full and used and peak.cpu.server)
        or peak.front.idle
        or peak.front.is_mostly_long_lived
    ):
        return None
    own = used * peak.cpu.server / (peak.cpu.server + peak.cpu.database)
    held = _at_work(sum(x.busy for x in full), full[0], used)
    return own / traffic.rate_per_s, held / traffic.rate_per_s


def _at_work(busy: float, load: PoolLoad, used_cpus: float) -> float:
    """Of the busy workers: those that were not just waiting for a CPU."""
    return min(busy, (load.workers_per_cpu or 0) * used_cpus or busy)


def _crowd(peak: Peak) -> Span:
    """All who wanted a worker, over those who had one."""
    full, growth = [load for load in peak.behind if load.is_full], peak.growth
    if not full:
        return growth
    busy = sum(load.busy for load in full)
    least = sum(load.present.least for load in full)
    most = min(sum(load.present.high for load in full), max(least, peak.front.limit))
    return Span(least * growth.least / busy, most * growth.most / busy)


def _used_cpus(peak: Peak) -> float:
    """A sample's own figure is that of one second, so the workers' cost stands in for it."""
    if peak.cpu is None:
        return 0
    full = [x for x in peak.behind if x.is_full] or [x for x in (peak.front,) if x.is_full]
    is_waiting = peak.cpu.runnable * 2 < sum(x.busy - x.idle for x in full)
    if peak.seconds is not None and is_waiting and not peak.front.idle and full[0].workers_per_cpu:
        return sum(x.busy for x in full) / full[0].workers_per_cpu
    return peak.cpu.server + peak.cpu.database


def _bounds(demand: Demand, peak: Peak, budget: Budget | None) -> Iterator[tuple[float, str]]:
    front, cpu, used = peak.front, peak.cpu, _used_cpus(peak)
    if cpu and cpu.server and used:
        yield cpu.spare_factor * (cpu.server + cpu.database) / used, CPU
    if budget is None:
        yield front.limit / max(1, _at_work(front.busy - front.idle, front, used)), WORKERS
        return
    planned = {each.consumer.key: each for each in budget.allocations}
    full = [(x, planned[x.key]) for x in peak.behind if x.is_full and x.key in planned]
    behind = 0.0
    if full:
        load, allocation = full[0]
        behind = _at_work(sum(x.busy for x, _ in full), load, used)
        yield (
            sum(_usable(demand, budget, x) for _, x in full) / behind,
            _held_by(allocation, load.kind),
        )
    working = _at_work(front.busy - front.idle - peak.passing_on, front, used)
    clients = budget.idle_clients
    idle = front.idle if clients is None else 0 if clients.must_close else front.briefly_idle
    if front.key in planned and (held := working + idle + behind):
        yield planned[front.key].workers / held, _held_by(planned[front.key], WORKERS)


def _usable(demand: Demand, budget: Budget, allocation: Allocation) -> int:
    limit = demand.by_key[allocation.consumer.key][1].site_limit
    return site_workers(budget, allocation, limit) if limit else allocation.workers


def _held_by(allocation: Allocation, kind: str) -> str:
    is_at_the_ceiling = allocation.ceiling < allocation.workers + allocation.consumer.step
    return MEMORY if is_at_the_ceiling else kind
