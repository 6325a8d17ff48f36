"""How far each of this host's limits is from the target."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.capacity.stages import Stage
from tuner.model.budget import Limit
from tuner.model.forecast import Bound, Cost, Target
from tuner.model.instances import InstanceType
from tuner.model.units import counted, format_size
from tuner.model.unknown import known


def cpu_bounds(cost: Cost, cpus: float | None, current: InstanceType | None) -> Iterator[Bound]:
    cpu = known(cost.cpu)
    if cpu and cpus:
        yield Bound("cpu", counted(cpus, "CPU"), cpu.seconds.into(cpus))
        if current and current.burstable and current.steady_cpus < cpus:
            label = f"baseline of {counted(current.steady_cpus, 'vCPU')}"
            yield Bound("cpu-credits", label, cpu.seconds.into(current.steady_cpus))


def worker_bounds(cost: Cost, stages: Sequence[Stage], limits: Sequence[Limit]) -> Iterator[Bound]:
    response = known(cost.response)

    def bound(kind: str, label: str, room: int, per_request: float, per_connection: float) -> Bound:
        rate = response.seconds.into(room / per_request) if response else None
        return Bound(kind, label, rate, int(room / per_connection) if per_connection else None)

    for stage in stages:
        label = f"{stage.directive} {stage.limit}"
        yield bound(stage.kind, label, stage.limit, stage.per_request, stage.per_connection)
    by_memory = [
        bound(
            "memory",
            f"memory, {format_size(limit.total_bytes.value)}",
            limit.available_bytes,
            sum(x.worker_bytes * x.per_request for x in inside),
            sum(x.worker_bytes * x.per_connection for x in inside),
        )
        for limit in limits
        if (inside := [stage for stage in stages if limit.key in stage.limits])
    ]
    yield from sorted(by_memory, key=_size)[:1]


def in_order(bounds: Sequence[Bound], target: Target | None) -> tuple[Bound, ...]:
    """What runs out first comes first; what could not be checked comes last."""
    used = [replace(x, used_share=_used_share(x, target)) if target else x for x in bounds]
    return tuple(sorted(used, key=lambda x: (-(x.used_share or 0), *_size(x))))


def _size(bound: Bound) -> tuple[float, float]:
    return (
        bound.rate_per_s.value if bound.rate_per_s else math.inf,
        math.inf if bound.connections is None else bound.connections,
    )


def _used_share(bound: Bound, target: Target) -> float | None:
    pairs: list[tuple[float, float]] = []
    if bound.rate_per_s:
        pairs.append((target.rate_per_s, bound.rate_per_s.value))
    if target.connections and bound.connections is not None:
        pairs.append((target.connections, bound.connections))
    return max((load / room if room else math.inf for load, room in pairs), default=None)
