"""From a host and the cost of a request to its headroom, and to machines for a target."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.advice.other_machine import on_other_machine
from tuner.capacity.headroom import cpu_bounds, in_order, worker_bounds
from tuner.capacity.model import (
    CapacityOptions,
    Estimate,
    Forecast,
    Offer,
    RequestCost,
    TargetTraffic,
)
from tuner.capacity.offers import MachineNeed, make_offers
from tuner.capacity.stages import Stage, busy_bytes, in_progress, stages_of
from tuner.diagnosis.traffic import recent_traffic
from tuner.model.budget import Basis, Budget, Figure, Limit
from tuner.model.machine_types import InstanceType, PriceTable
from tuner.model.units import TIB
from tuner.model.unknown import Unknown, known
from tuner.sizing.demand import Demand
from tuner.sizing.limits import MACHINE, with_reserves
from tuner.sizing.memory import make_budget

HEADROOM = 1.25  # Over the requests that a target keeps in progress on average.
PAUSE_S = 1  # Assumed between a connection's requests, where only the connections are given.
_DATABASES = ("mysql", "postgresql", "mongodb", "iris")


def make_forecast(
    demand: Demand,
    cost: RequestCost,
    question: CapacityOptions,
    table: PriceTable,
    current: InstanceType | None,
) -> Forecast:
    target, own = _target(demand, cost, question), make_budget(demand)
    # On a machine that is large enough for anything, the budget shows what moves with the site.
    moved = replace(
        demand,
        facts=on_other_machine(demand.facts, TIB, 1),
        options=replace(demand.options, memory_bytes=None),
    )
    portable = make_budget(moved)
    bounds = list(cpu_bounds(cost, demand.cpus, current))
    notes = list(_caveats(demand, cost, target))
    stages: list[Stage] = []
    offers: tuple[Offer, ...] = ()
    if isinstance(own, Unknown):
        notes.append(f"Could not check this host's memory and workers: {own}.")
    else:
        bounds += worker_bounds(cost, _sized(stages_of(own, demand, cost), question), own.limits)
    cpu = known(cost.cpu)
    if not isinstance(portable, Unknown):
        stages = _sized(stages_of(portable, moved, cost), question)
        notes += (f"Not in the memory figures: {each}." for each in portable.blind_spots)
        # A log's peak is no reason to buy anything, so only a stated target gets offers.
        if target and target.basis is not Basis.MEASURED and (cpu or target.connections):
            need = _need(target, cost, stages, portable, demand)
            types = [x for x in table.types.values() if question.arch in (None, x.arch)]
            offers = make_offers(table, types, need, current, question.max_machines)
            if not offers:
                notes.append("No priced type carries the target within --max-machines and --arch.")
    hours = None
    if current and cpu and target:
        hours = current.credit_hours(cpu.seconds.value * target.rate_per_s)
    return Forecast(
        cost,
        tuple((stage.label, stage.worker_bytes, stage.basis) for stage in stages),
        current,
        target,
        in_order(bounds, target),
        hours,
        offers,
        table.currency,
        tuple(name for name in table.types if name not in table.prices),
        tuple(notes),
    )


def _sized(stages: list[Stage], question: CapacityOptions) -> list[Stage]:
    """--worker-size is of the workers that run the application, which come last."""
    if question.worker_bytes is None:
        return stages
    given = replace(stages[-1], worker_bytes=question.worker_bytes, basis=Basis.CONFIGURED)
    return [*stages[:-1], given]


def _target(demand: Demand, cost: RequestCost, question: CapacityOptions) -> TargetTraffic | None:
    stated = demand.stated_connections
    connections = stated.value if stated and stated.basis is Basis.CONFIGURED else None
    if question.rate_per_s:
        return TargetTraffic(question.rate_per_s, connections, Basis.CONFIGURED, "--rate")
    if connections:
        timing = known(cost.response) or known(cost.cpu)
        rate = connections / (PAUSE_S + (timing.seconds.value if timing else 0))
        note = f"each connection pauses {PAUSE_S} s between requests; give --rate"
        return TargetTraffic(rate, connections, Basis.ASSUMED, note)
    load = recent_traffic(demand.facts)
    if load and load.rate_per_s:
        return TargetTraffic(load.rate_per_s, None, Basis.MEASURED, "the busiest part of the log")
    return None


def _need(
    target: TargetTraffic,
    cost: RequestCost,
    stages: Sequence[Stage],
    portable: Budget,
    demand: Demand,
) -> MachineNeed:
    profile, cpu = demand.profile, known(cost.cpu)
    requests = in_progress(target, cost, profile.php_children_per_cpu).times(HEADROOM)
    ends = (requests.value, requests.low, requests.high)
    # The reserves that scale with a machine belong to no limit, and are worked out anew.
    reserves = portable.limits[0].reserves
    one_each = sum(stage.worker_bytes for stage in stages)

    def room_bytes(found: InstanceType) -> int:
        limit = Limit(MACHINE, found.name, Figure(found.memory_bytes, Basis.CONFIGURED, found.name))
        room = with_reserves(limit, reserves, profile).available_bytes
        return room if room >= one_each * found.vcpus else 0

    return MachineNeed(
        cpu.seconds.times(target.rate_per_s) if cpu else None,
        Estimate(*(busy_bytes(stages, each, target.connections) for each in ends)),
        room_bytes,
    )


def _caveats(demand: Demand, cost: RequestCost, target: TargetTraffic | None) -> Iterator[str]:
    facts = demand.facts
    if known(cost.cpu) and not demand.cpus:
        yield "Could not check this host's CPUs: their number is not known (give --cpus)."
    stated = target and target.basis is not Basis.MEASURED
    if stated and known(cost.cpu) and not known(cost.response):
        per_cpu = demand.profile.php_children_per_cpu
        yield f"Without a response time, machines are sized for {per_cpu} workers per busy CPU."
    keep_alive = known(facts.servers.main.setting("KeepAlive").effective) or ""
    blocking = known(facts.apache.config.mpm) in ("prefork", "worker")
    if blocking and keep_alive.lower() == "on" and not (target and target.connections):
        yield "Idle keep-alive connections hold workers too: give --concurrency to count them."
    names = [x.name for x in known(facts.neighbours) or () if x.kind in _DATABASES]
    if names:
        yield f"The memory of {', '.join(names)} is set aside on every machine; its CPU is not."
