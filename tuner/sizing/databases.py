"""A local database's connections, which take memory only while a worker holds one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tuner.model.budget import Basis, Consumer, Figure, Limit
from tuner.model.neighbours import Neighbour
from tuner.model.units import format_size
from tuner.model.unknown import known
from tuner.sizing.demand import SPARE_DATABASE_CONNECTIONS, Demand


def with_usable_connections(
    limits: tuple[Limit, ...], consumers: Sequence[Consumer], demand: Demand
) -> tuple[Limit, ...]:
    """Reserve only for as many connections as there can be workers to open them.

    On a small machine, the buffers of all `max_connections` would otherwise take the memory of
    the very workers that were to use them.
    """
    clients = [each for each in consumers if each.runs_code]
    if not clients or _has_other_clients(demand, clients):
        return limits
    for database in known(demand.facts.neighbours) or ():
        size = _size(database, limits, clients)
        if size is not None:
            limits = tuple(_lowered(limit, database.name, size) for limit in limits)
    return limits


def _has_other_clients(demand: Demand, clients: Sequence[Consumer]) -> bool:
    """An application whose workers the budget does not count may open any number."""
    facts, counted = demand.facts, {each.key for each in clients}
    return (
        any(pool.key not in counted and pool.caller for pool in demand.behind)
        or any(each.kind == "java" for each in known(facts.neighbours) or ())
        or any(
            not any("fcgi://" in word or word == "!" for word in found.directive.args)
            for found in facts.servers.find("ProxyPass", "ProxyPassMatch")
        )
    )


def _size(
    database: Neighbour, limits: Sequence[Limit], clients: Sequence[Consumer]
) -> Figure | None:
    each_bytes, configured = database.connection_bytes, known(database.configured_bytes)
    allowed = database.max_connections and known(database.max_connections.number)
    if not (each_bytes and configured and allowed):
        return None
    fixed_bytes = configured - allowed * each_bytes
    pair_bytes = each_bytes + min(each.worker_bytes.value for each in clients)
    connections = allowed
    for limit in limits:
        if all(limit.key in each.limits for each in clients):
            others = [x.size_bytes.value for x in limit.reserves if x.label != database.name]
            left = limit.total_bytes.value - limit.headroom_bytes - sum(others)
            if len(others) < len(limit.reserves):
                left -= fixed_bytes + SPARE_DATABASE_CONNECTIONS * each_bytes
                pinned = sum(each.pinned or 0 for each in clients)
                workers = max(1, left // pair_bytes) + pinned
                connections = min(connections, workers + SPARE_DATABASE_CONNECTIONS)
    size_bytes = fixed_bytes + connections * each_bytes
    if size_bytes < database.used_bytes:
        return Figure(database.used_bytes, Basis.MEASURED, "in use now")
    note = (
        f"{format_size(fixed_bytes)} + {connections} connections × {format_size(each_bytes)} (one"
        f" for each worker that fits, and {SPARE_DATABASE_CONNECTIONS} spare; {allowed} allowed)"
    )
    if database.largest_buffer:
        note += f"; most of each is {database.largest_buffer.name}"
    return Figure(size_bytes, Basis.CONFIGURED, note)


def _lowered(limit: Limit, label: str, size: Figure) -> Limit:
    reserves = tuple(
        replace(x, size_bytes=size) if x.label == label and size.value < x.size_bytes.value else x
        for x in limit.reserves
    )
    return replace(limit, reserves=reserves)
