"""The one memory budget: every limit, less its reserves, shared between all workers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tuner.model.apache import State
from tuner.model.budget import Basis, Budget, Consumer, Figure, Limit, Reserve
from tuner.model.facts import Facts
from tuner.model.lane import SLOW_LANE
from tuner.model.neighbours import Neighbour
from tuner.model.pool import PoolGroup, WorkerPool
from tuner.model.unknown import CannotCheckError, Fact, Unknown, known, need
from tuner.pools.apache import may_hide_php
from tuner.sizing import limits as limiting
from tuner.sizing import workers
from tuner.sizing.consumers import consumers_behind, front_consumer
from tuner.sizing.databases import with_usable_connections
from tuner.sizing.demand import Demand
from tuner.sizing.idle_clients import closing_workers, idle_clients, idle_workers
from tuner.sizing.quiet_pools import idle_pools, is_in_use, quiet_pools, shared_reserve
from tuner.sizing.share import is_exhausted, share
from tuner.sizing.worker_cost import worker_bytes

# These start application processes of their own, in numbers that grow with Apache's.
_PROCESS_MANAGERS = ("fcgid", "fastcgi", "lsapi", "wsgi", "passenger", "suphp")
_GROWING_KINDS = ("mysql", "postgresql", "mongodb", "redis", "memcached", "varnish", "java", "iris")


def make_budget(demand: Demand) -> Fact[Budget]:
    try:
        return _budget(demand)
    except CannotCheckError as error:
        return error.unknown


def _budget(demand: Demand) -> Budget:
    facts, front_group = demand.facts, demand.groups[0]
    need(front_group.pools)
    if may_hide_php(facts):
        reason = "a missing file may load mod_php, which makes each worker far larger"
        raise CannotCheckError(Unknown(reason))
    total_bytes = need(limiting.capacity(facts, demand.options).memory_bytes).value
    own = sorted(group_limits(demand, front_group), key=lambda x: x.total_bytes.value)
    by_group = {group.name: group_limits(demand, group) or own for group in demand.groups[1:]}
    by_group = {front_group.name: own, **by_group}
    keys = {name: _keys(found) for name, found in by_group.items()}

    in_use = [pool for pool in demand.behind if is_in_use(demand, pool)]
    quiet = quiet_pools(demand, in_use)
    resting, quiet_keys = idle_pools(demand, quiet, total_bytes), {pool.key for pool in quiet}
    sized = [x for x in in_use if x.key not in quiet_keys and known(x.limit) is not None]
    behind = consumers_behind(
        demand, sized, {x.key: keys[demand.by_key[x.key][0].name] for x in sized}
    )
    fed = {x.key: min(x.wanted, x.need.value) for x in behind if x.is_proven and x.need}
    consumers = [front_consumer(demand, _keys(own), fed, idle_workers(demand)), *behind]
    blind_spots = (*_unknown_pools(demand, in_use), *_blind_spots(facts, demand.groups))
    if blind_spots:
        consumers = list(map(_held, consumers))

    is_emptied = resting is not None and (demand.options.risky or not resting.is_guess)
    emptied = resting.keys if resting and is_emptied else frozenset()
    reserves = [
        reserve
        for group in demand.groups
        if not group.is_neighbour
        for reserve in _group_reserves(
            demand, group, by_group[group.name], consumers, quiet_keys, emptied
        )
    ]
    if SLOW_LANE in demand.options.remedies:
        reserves += _new_lanes(demand, keys)
    ours = frozenset().union(*keys.values())
    reserves += (_neighbour_reserve(each, ours) for each in known(facts.neighbours) or ())
    if size_bytes := demand.profile.reserve:
        size = Figure(size_bytes, Basis.CONFIGURED, "reserve in the profile")
        reserves.append(Reserve("reserved", size, _keys(own)))
    distinct = {each.key: each for found in by_group.values() for each in found}
    limits = tuple(
        limiting.with_reserves(each, reserves, demand.profile)
        for each in distinct.values()
        if any(each.key in consumer.limits for consumer in consumers)
    )
    if not blind_spots:
        limits = with_usable_connections(limits, consumers, demand)
    exhausted = tuple(each for each in limits if is_exhausted(each, consumers))
    allocations = share(limits, consumers, risky=demand.options.risky)
    return _settled(demand, Budget(limits, allocations, exhausted, blind_spots, resting), fed)


def _settled(demand: Demand, budget: Budget, asked: Mapping[str, int]) -> Budget:
    """The front grows only for what the pools behind it got, and for connections that stay open."""
    front, *behind = budget.allocations
    fed = {
        x.consumer.key: min(x.workers, asked[x.consumer.key])
        for x in behind
        if x.consumer.key in asked
    }
    clients = idle_clients(demand, front.workers, sum(fed.values()))
    idle = closing_workers(demand) if clients and clients.must_close else idle_workers(demand)
    consumer = front_consumer(demand, front.consumer.limits, fed, idle)
    consumer = _held(consumer) if budget.blind_spots else consumer
    count = front.workers
    if count > consumer.current and not consumer.pinned:
        count = max(consumer.current, min(consumer.wanted, count - count % consumer.step))
    fitting = front.fitting if front.is_guess else count
    front = replace(front, consumer=consumer, workers=count, fitting=fitting)
    return replace(budget, allocations=(front, *behind), idle_clients=clients)


def _group_reserves(
    demand: Demand,
    group: PoolGroup,
    limits: Sequence[Limit],
    consumers: Sequence[Consumer],
    quiet: set[str],
    emptied: frozenset[str],
) -> Iterator[Reserve]:
    """Its parent and shared pages, and those of its pools that are not sized one by one."""
    service, pools = known(group.service), {x.key: x for x in known(group.pools) or ()}
    sized = {each.key: each.worker_bytes for each in consumers if each.key in pools}
    sizes, pools = sized.values(), {key: x for key, x in pools.items() if key not in sized}
    calm = [pool for pool in pools.values() if pool.key in quiet]
    if calm or (pools and service):
        unused = [pool for pool in pools.values() if pool.key not in quiet]
        yield shared_reserve(demand, calm, unused, emptied, limits)
    if sizes or service:
        cold = bool(sizes) and all(size.basis is Basis.ASSUMED for size in sizes)
        cold |= any(demand.known_size(demand.by_key[key][1]) for key in sized)
        shared = workers.shared_bytes(service, opcache_is_cold=cold and group.has_opcache)
        yield Reserve(f"{group.name} shared", shared, _keys(limits))


def _new_lanes(demand: Demand, keys: Mapping[str, frozenset[str]]) -> Iterator[Reserve]:
    from tuner.pools.lanes import lane_sites, lanes_of

    for lane in lanes_of(lane_sites(demand.facts, demand.options.sites)):
        if lane.pool is None:
            group, source = demand.by_key[lane.source.key]
            each = worker_bytes(demand, source)
            size = replace(each, value=each.value * lane.children(demand.cpus))
            yield Reserve(f"slow lane of {source.label}", size, keys[group.name])


def _unknown_pools(demand: Demand, in_use: Sequence[WorkerPool]) -> Iterator[Unknown]:
    for group in demand.groups:
        if isinstance(group.pools, Unknown) and group.service is not None:
            yield group.pools
    yield from (pool.limit for pool in in_use if isinstance(pool.limit, Unknown))


def group_limits(demand: Demand, group: PoolGroup) -> list[Limit]:
    return limiting.memory_limits(demand.facts, demand.options, group.cgroup, group.unit)


def _held(consumer: Consumer) -> Consumer:
    cause = Figure(consumer.current, Basis.ASSUMED, "memory that could not be budgeted")
    return replace(consumer, wanted=0, most=cause)


def _keys(limits: Sequence[Limit]) -> frozenset[str]:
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


def _blind_spots(facts: Facts, groups: Sequence[PoolGroup]) -> Iterator[Unknown]:
    apache = facts.apache
    covered = {group.covers_module for group in groups}
    for name in _PROCESS_MANAGERS:
        if apache.config.has_module(name) and name not in covered:
            yield Unknown(f"tuner cannot tell how much memory mod_{name}'s processes may take")
    if _runs_cgi(facts):
        yield Unknown("every worker can start a CGI program, whose size is not known")
    if apache.service and isinstance(apache.service.cgroup, Unknown):
        yield apache.service.cgroup
    if apache.state is not State.COPIED and isinstance(facts.neighbours, Unknown):
        yield facts.neighbours
