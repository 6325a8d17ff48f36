"""The one memory budget: every limit, less its reserves, shared between all workers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tuner.budget import limits as limiting
from tuner.budget.consumers import front_parts, parts_behind
from tuner.budget.databases import with_usable_connections
from tuner.budget.demand import Demand
from tuner.budget.idle_pools import idle_pools
from tuner.budget.share import is_exhausted, share
from tuner.model.apache import State
from tuner.model.budget import Basis, Budget, Consumer, Figure, Limit, Reserve
from tuner.model.facts import Facts
from tuner.model.pool import PoolGroup
from tuner.model.process import Neighbour
from tuner.model.unknown import CannotCheckError, Fact, Unknown, known, need

# These start application processes of their own, in numbers that grow with Apache's.
_PROCESS_MANAGERS = ("fcgid", "fastcgi", "lsapi", "wsgi", "passenger", "suphp")
_GROWING_KINDS = ("mysql", "postgresql", "mongodb", "redis", "memcached", "varnish", "java", "iris")


def make_budget(demand: Demand) -> Fact[Budget]:
    try:
        budget = _budget(demand)
        may_idle = demand.options.runs("fpm-mode", demand.profile.skip)
        idle = idle_pools(demand, budget) if may_idle and isinstance(budget, Budget) else None
        return replace(need(_budget(demand, idle.keys)), idle_pools=idle) if idle else budget
    except CannotCheckError as error:
        return error.unknown


def _budget(demand: Demand, idle: frozenset[str] = frozenset()) -> Fact[Budget]:
    facts, options, profile = demand.facts, demand.options, demand.profile
    need(demand.groups[0].pools)
    need(limiting.capacity(facts, options).memory_bytes)

    own = sorted(group_limits(demand, demand.groups[0]), key=lambda x: x.total_bytes.value)
    by_master = {group.name: group_limits(demand, group) or own for group in demand.groups[1:]}
    apache, shared = front_parts(demand, _keys(own))
    masters = {name: _keys(found) for name, found in by_master.items()}
    senders = max(apache.current, apache.wanted)
    parts = [apache, shared, *parts_behind(demand, masters, senders, idle)]
    ours = apache.limits.union(*masters.values())
    parts.extend(_neighbour_reserve(each, ours) for each in known(facts.neighbours) or ())
    if profile.reserve:
        size = Figure(profile.reserve, Basis.CONFIGURED, "reserve in the profile")
        parts.append(Reserve("reserved", size, apache.limits))

    blind_spots = (*(part for part in parts if isinstance(part, Unknown)), *_blind_spots(facts))
    consumers = [
        _held(part) if blind_spots else part for part in parts if isinstance(part, Consumer)
    ]
    reserves = [part for part in parts if isinstance(part, Reserve)]
    distinct = {each.key: each for found in (own, *by_master.values()) for each in found}
    limits = tuple(
        limiting.with_reserves(each, reserves, profile)
        for each in distinct.values()
        if any(each.key in consumer.limits for consumer in consumers)
    )
    if not blind_spots:
        limits = with_usable_connections(limits, consumers, demand)
    exhausted = tuple(each for each in limits if is_exhausted(each, consumers))
    return Budget(limits, share(limits, consumers), exhausted, blind_spots)


def group_limits(demand: Demand, group: PoolGroup) -> list[Limit]:
    return limiting.memory_limits(demand.facts, demand.options, group.cgroup, group.unit)


def _held(consumer: Consumer) -> Consumer:
    cause = Figure(consumer.current, Basis.ASSUMED, "memory that could not be budgeted")
    return replace(consumer, wanted=0, most=cause)


def _keys(limits: list[Limit]) -> frozenset[str]:
    return frozenset(limit.key for limit in limits)


def _neighbour_reserve(neighbour: Neighbour, shared: frozenset[str]) -> Reserve:
    """A service that has just started understates what it will take."""
    configured = known(neighbour.configured_bytes) or 0
    if configured > neighbour.used_bytes:
        size = Figure(configured, Basis.CONFIGURED, neighbour.configured_by)
    elif not configured and neighbour.kind in _GROWING_KINDS:
        size = Figure(2 * neighbour.used_bytes, Basis.ASSUMED, "twice its use; no limit is known")
    else:
        size = Figure(neighbour.used_bytes, Basis.MEASURED, "in use now")
    for limit in neighbour.memory_limits:
        # A cgroup that it shares with the web server is no bound of its own.
        if limit.value < size.value and limit.path not in shared:
            size = Figure(limit.value, Basis.CONFIGURED, f"its cgroup, {limit.path}")
    return Reserve(neighbour.name, size, limiting.neighbour_keys(neighbour))


def _runs_cgi(facts: Facts) -> bool:
    """Not for a ScriptAlias alone: every distribution ships one, over an empty directory."""
    if not facts.apache.config.has_module("cgi", "cgid"):
        return False
    handlers = facts.servers.find("AddHandler", "SetHandler")
    return bool(facts.servers.find("Action")) or any(
        found.directive.args[:1] == ("cgi-script",) for found in handlers
    )


def _blind_spots(facts: Facts) -> Iterator[Unknown]:
    apache = facts.apache
    for name in _PROCESS_MANAGERS:
        if apache.config.has_module(name):
            yield Unknown(f"mod_{name} starts processes that are budgeted only as they are now")
    if _runs_cgi(facts):
        yield Unknown("every worker can start a CGI program, whose size is not known")
    if apache.service and isinstance(apache.service.cgroup, Unknown):
        yield apache.service.cgroup
    if apache.state is not State.COPIED and isinstance(facts.neighbours, Unknown):
        yield facts.neighbours
