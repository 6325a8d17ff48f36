"""How far each of this host's limits is from the target."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.capacity.model import Estimate, RequestCost, ResourceLimit, TargetTraffic
from tuner.capacity.stages import Stage
from tuner.model.budget import Limit
from tuner.model.machine_types import InstanceType
from tuner.model.units import counted, format_size
from tuner.model.unknown import known


def cpu_bounds(
    cost: RequestCost, cpus: float | None, current: InstanceType | None
) -> Iterator[ResourceLimit]:
    cpu = known(cost.cpu)
    if cpu and cpus:
        yield ResourceLimit("cpu", counted(cpus, "CPU"), cpu.seconds.into(cpus))
        if current and current.burstable and current.steady_cpus < cpus:
            label = f"baseline of {counted(current.steady_cpus, 'vCPU')}"
            yield ResourceLimit("cpu-credits", label, cpu.seconds.into(current.steady_cpus))


def worker_bounds(
    cost: RequestCost, stages: Sequence[Stage], limits: Sequence[Limit]
) -> Iterator[ResourceLimit]:
    for stage in stages:
        rate = _rate(cost, stage.limit / stage.per_request)
        connections = int(stage.limit / stage.per_connection) if stage.per_connection else None
        yield ResourceLimit(stage.kind, f"{stage.directive} {stage.limit}", rate, connections)
    by_memory = [
        _memory_bound(cost, inside, limit)
        for limit in limits
        if (inside := [stage for stage in stages if limit.key in stage.limits])
    ]
    yield from sorted(by_memory, key=_size)[:1]


def _memory_bound(cost: RequestCost, stages: Sequence[Stage], limit: Limit) -> ResourceLimit:
    request_bytes = sum(x.worker_bytes * x.per_request for x in stages)
    connection_bytes = sum(x.worker_bytes * x.per_connection for x in stages)
    pool_bytes = sum(x.worker_bytes * x.limit for x in stages if not x.per_connection)
    # Pools that overcommit the memory say nothing of connections: the rate shows their limit.
    left_bytes = limit.available_bytes - pool_bytes
    return ResourceLimit(
        "memory",
        f"memory, {format_size(limit.total_bytes.value)}",
        _rate(cost, limit.available_bytes / request_bytes),
        int(left_bytes / connection_bytes) if connection_bytes and left_bytes >= 0 else None,
    )


def _rate(cost: RequestCost, in_progress: float) -> Estimate | None:
    response = known(cost.response)
    return response.seconds.into(in_progress) if response else None


def in_order(
    bounds: Sequence[ResourceLimit], target: TargetTraffic | None
) -> tuple[ResourceLimit, ...]:
    """What runs out first comes first; what could not be checked comes last."""
    used = [replace(x, used_share=_used_share(x, target)) if target else x for x in bounds]
    return tuple(sorted(used, key=lambda x: (-(x.used_share or 0), *_size(x))))


def _size(bound: ResourceLimit) -> tuple[float, float]:
    return (
        bound.rate_per_s.value if bound.rate_per_s else math.inf,
        math.inf if bound.connections is None else bound.connections,
    )


def _used_share(bound: ResourceLimit, target: TargetTraffic) -> float | None:
    pairs: list[tuple[float, float]] = []
    if bound.rate_per_s:
        pairs.append((target.rate_per_s, bound.rate_per_s.value))
    if target.connections and bound.connections is not None:
        pairs.append((target.connections, bound.connections))
    return max((load / room if room else math.inf for load, room in pairs), default=None)
