"""What the host carried at its peak, what it will with the plan, and what runs out next."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from tuner.diagnosis.from_logs import logged_peak
from tuner.diagnosis.peak import (
    ACCEPT_QUEUE,
    CPU,
    KEEP_ALIVE,
    MEMORY,
    WORKERS,
    Peak,
    PoolLoad,
    Span,
    exactly,
)
from tuner.diagnosis.traffic import RecentTraffic, recent_traffic
from tuner.model.budget import Allocation, Budget
from tuner.model.diagnosis import Prediction
from tuner.model.plan import Plan
from tuner.sizing.demand import Demand
from tuner.sizing.sites import site_workers

# At another load a request costs more or less: caches, hyperthreads and idle wake-ups differ.
OTHER_LOAD = 1.25
MOSTLY = 0.5
# Requests for each worker. The first of them show how fast a server fills, not how fast it serves.
ENOUGH_TURNS = 2

# The factor by which a limit lets the peak's rate grow, and its name as a bottleneck.
Bound = tuple[float, str]


def predict(demand: Demand, budget: Budget) -> Prediction | None:
    """With the budget's limits. None without a rate, or without a limit to measure by."""
    is_lowered = any(x.workers < x.consumer.current for x in budget.allocations)
    found = predict_with(demand, partial(_planned_bounds, demand, budget), frees_memory=is_lowered)
    clients = budget.idle_clients
    if found is None or any(x.workers != x.consumer.current for x in budget.allocations):
        return found
    if clients and (clients.must_close or clients.must_shorten):
        return found
    now = found.current_per_s
    return replace(
        found,
        recommended_per_s=now,
        low_per_s=min(found.low_per_s, now / OTHER_LOAD),
        high_per_s=now * OTHER_LOAD,
        most_per_s=max(found.most_per_s, now),
    )


def predict_with(
    demand: Demand, bounds_of: Callable[[Peak], Iterable[Bound]], *, frees_memory: bool
) -> Prediction | None:
    """For the same clients, each of which asks again as soon as it did before.

    The rate grows as the crowd that waited does, up to what the workers or the CPUs allow.
    """
    observed, traffic = demand.observed, recent_traffic(demand.facts)
    peak = observed.lead or next((x for x in reversed(observed.peaks) if x.cpu), None)
    if not (traffic and peak and _has_a_rate(traffic, peak, observed.bottleneck)):
        return None
    if observed.bottleneck == MEMORY and frees_memory:
        return _within_memory(traffic)
    rate = traffic.rate_per_s
    bounds = [(exactly(factor), kind) for factor, kind in bounds_of(peak)]
    if by_cpu := _cpu_bound(demand, peak, rate):
        bounds.append((by_cpu, CPU))
    if not bounds:
        return None
    first, next_bottleneck = min(bounds)
    room, crowd = Span(first.least, min(x.most for x, _ in bounds)), _crowd(peak)
    if observed.no_raise:
        crowd = exactly(1)
    if observed.bottleneck == CPU:  # Workers that wait for a CPU only seem to be needed.
        room, next_bottleneck = exactly(max(room.least, 1)), CPU
    # A server that runs out of memory, or lets clients in by waves, stalls between busy seconds.
    counters = demand.facts.evidence.counters
    stalls = observed.bottleneck in (MEMORY, KEEP_ALIVE) or (counters and counters.oom_kills)
    now = traffic.mean_per_s if stalls else rate
    # Only a limit keeps the rate level. Otherwise it lies between the mean and a busy second's.
    lowest = min(rate, now if observed.bottleneck else traffic.mean_per_s)
    likely = math.sqrt(rate * now)
    growth = Span(min(room.least, crowd.least), min(room.high, crowd.high))
    return Prediction(
        current_per_s=now,
        recommended_per_s=likely * growth.likely,
        low_per_s=lowest * growth.least / OTHER_LOAD,
        high_per_s=max(rate, now) * growth.high * OTHER_LOAD,
        most_per_s=likely * room.likely,
        next_bottleneck=next_bottleneck,
    )


def with_savings(found: Prediction | None, plan: Plan) -> Prediction | None:
    """Nothing on the host says how much CPU time a change will save."""
    if not (found and found.next_bottleneck == CPU and found.may_reach_the_limit):
        return found
    saves = any(x.planned and x.decisions and x.rule.saves_cpu for x in plan.items)
    return replace(found, is_lower_bound=saves)


def _has_a_rate(traffic: RecentTraffic, peak: Peak, bottleneck: str | None) -> bool:
    front = peak.front
    if not (traffic.rate_per_s and traffic.overlaps(peak.during)):
        return False
    if traffic.failed_share > MOSTLY:  # Error pages are quick, and say nothing of the real ones.
        return False
    if front.is_mostly_long_lived or peak.downloads:  # Their number is the load.
        return False
    if bottleneck == ACCEPT_QUEUE:  # The log has the pace at which clients tried again.
        return False
    return not front.is_full or sum(traffic.minute.requests) >= front.busy * ENOUGH_TURNS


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
    used = used_cpus(peak)
    if (
        not (full and used and peak.cpu.server)
        or peak.front.idle
        or peak.front.is_mostly_long_lived
    ):
        return None
    own = used * peak.cpu.server / (peak.cpu.server + peak.cpu.database)
    held = at_work(sum(x.busy for x in full), full[0], used)
    return own / traffic.rate_per_s, held / traffic.rate_per_s


def at_work(busy: float, load: PoolLoad, cpus: float) -> float:
    """Of the busy workers: those that were not just waiting for a CPU."""
    return min(busy, (load.workers_per_cpu or 0) * cpus or busy)


def _crowd(peak: Peak) -> Span:
    """All who wanted a worker, over those who had one."""
    full, growth = [load for load in peak.behind if load.is_full], peak.growth
    if not full:
        return growth
    busy = sum(load.busy for load in full)
    least = sum(load.present.least for load in full)
    most = min(sum(load.present.high for load in full), max(least, peak.front.limit))
    return Span(least * growth.least / busy, most * growth.most / busy)


def used_cpus(peak: Peak) -> float:
    """A sample's own figure is that of one second, so the workers' cost stands in for it."""
    if peak.cpu is None:
        return 0
    full = [x for x in peak.behind if x.is_full] or [x for x in (peak.front,) if x.is_full]
    is_waiting = peak.cpu.runnable * 2 < sum(x.busy - x.idle for x in full)
    if peak.seconds is not None and is_waiting and not peak.front.idle and full[0].workers_per_cpu:
        return sum(x.busy for x in full) / full[0].workers_per_cpu
    return peak.cpu.server + peak.cpu.database


def _cpu_bound(demand: Demand, peak: Peak, rate_per_s: float) -> Span | None:
    if peak.front.idle and peak.seconds is not None:  # A sample falls on a wave, or between two.
        logged = logged_peak(demand.facts, demand.groups, demand.cpus)
        peak = logged if logged and logged.cpu else peak
    cpu, used = peak.cpu, used_cpus(peak)
    if not (cpu and cpu.server and used):
        return None
    available = cpu.spare_factor * (cpu.server + cpu.database)
    lasting = used - rate_per_s * demand.front.reconnect_cpu_s * peak.front.is_full
    return Span(available / used, available / lasting if lasting > 0 else math.inf)


def _planned_bounds(demand: Demand, budget: Budget, peak: Peak) -> Iterator[Bound]:
    """Each limit, over the workers that the peak kept at work."""
    front, used = peak.front, used_cpus(peak)
    planned = {each.consumer.key: each for each in budget.allocations}
    full = [(x, planned[x.key]) for x in peak.behind if x.is_full and x.key in planned]
    behind = 0.0
    if full:
        load, allocation = full[0]
        behind = at_work(sum(x.busy for x, _ in full), load, used)
        yield (
            sum(_usable(demand, budget, x) for _, x in full) / behind,
            _held_by(allocation, load.kind),
        )
    working = at_work(front.busy - front.idle - peak.passing_on, front, used)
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
