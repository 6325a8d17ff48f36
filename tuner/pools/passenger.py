"""Passenger's application processes, which all share one limit, as a pool."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from tuner.httpd.semantics.process_limits import PASSENGER_EACH, PASSENGER_IDLE, PASSENGER_TOTAL
from tuner.httpd.semantics.tunables import atoi
from tuner.model.applications import PASSENGER
from tuner.model.budget import APACHE
from tuner.model.facts import Facts
from tuner.model.pool import PoolGroup, WorkerPool
from tuner.model.profile import Profile
from tuner.model.units import MIB
from tuner.model.unknown import CannotCheckError, Fact, known, need
from tuner.pools.modules import (
    application,
    by_owner,
    logged_in,
    module_group,
    peak_end_at,
    process_pool,
    stayed_under,
    was_seen,
)

RAILS_PROCESS_BYTES = 250 * MIB
# With any of these, a process may take several requests, or an application has its own limit.
_OTHER_LIMITS = (
    "PassengerThreadCount",
    "PassengerForceMaxConcurrentRequestsPerProcess",
    "PassengerMaxInstances",
    "PassengerAppStartCommand",
)


def pool_groups(facts: Facts, profile: Profile) -> Iterator[PoolGroup]:
    own = pools(facts)
    if own or was_seen(facts, PASSENGER):
        group = module_group(facts, PASSENGER, own, application(facts, PASSENGER).effort)
        if own and (service := known(group.service)):
            started_at = max(service.started_at, _counted_from(facts, own[0]))
            group = group._replace(service=replace(service, started_at=started_at))
        yield group


def pools(facts: Facts) -> list[WorkerPool]:
    servers, found = facts.servers, application(facts, PASSENGER)
    total, each = (x.anywhere(servers)[1] for x in (PASSENGER_TOTAL, PASSENGER_EACH))
    is_set_up = total.origin or servers.find("PassengerAppRoot", "PassengerBaseURI")
    if not (found.programs or is_set_up):
        return []
    limit: Fact[int]
    try:
        limit, cap = max(1, need(total.number)), need(each.number)
        limit = min(limit, cap * found.programs) if cap > 0 and found.programs else limit
        is_of_the_pool = not 0 < cap < limit
    except CannotCheckError as error:
        limit, cap, is_of_the_pool = error.unknown, 0, False
    # Then the limit still bounds memory, but does not say how many requests are served at once.
    is_plain = not (found.is_asynchronous or servers.find(*_OTHER_LIMITS))
    busiest = next(iter(by_owner(found).values()), [])
    site = busiest if len(busiest) >= cap > 1 else []
    has_room = is_plain and not is_of_the_pool and len(found.processes) < (known(limit) or 0)
    is_capped = has_room and bool(site or logged_in(facts, "passenger-queue"))
    pool = WorkerPool(
        PASSENGER,
        PASSENGER,
        "Passenger",
        limit,
        caller=APACHE if is_plain else None,
        may_be_used=True,
        assumed_bytes=RAILS_PROCESS_BYTES,
        is_packaged=not total.origin,
        fills_unlogged=is_capped
        or not stayed_under(facts, PASSENGER, known(limit) or 0, _idle_s(facts)),
        site_limit=cap if is_capped else None,
        full_kinds=("passenger-queue",) if is_capped or (is_plain and is_of_the_pool) else (),
        failing_kinds=("passenger-spawn",),
    )
    pool = process_pool(facts, pool, (total, each), site if is_capped else ())
    # Processes that were started to be kept prove no demand.
    is_by_demand = is_plain and _most(facts, "PassengerMinInstances") <= 1
    return [pool if is_by_demand else replace(pool, work_shares=())]


def _counted_from(facts: Facts, pool: WorkerPool) -> float:
    """A process that ends takes its CPU time with it, and idle ones end soon after a peak."""
    now, end_at = facts.evidence.now or 0, peak_end_at(facts)
    starts = sorted(x.started_at for x in application(facts, PASSENGER).processes)
    if end_at is None or not starts:
        return 0 if end_at is None or now - end_at < _idle_s(facts) else now
    if _most(facts, "PassengerMaxRequests"):
        return starts[len(starts) // 2]
    survivors = sum(at <= end_at for at in starts)
    is_whole = now - end_at < _idle_s(facts) or survivors >= (
        pool.site_limit or known(pool.limit) or 0
    )
    return starts[0] - 1 if is_whole else now


def _idle_s(facts: Facts) -> float:
    """0 means that it never ends one."""
    seconds = known(PASSENGER_IDLE.anywhere(facts.servers)[1].number)
    return math.inf if seconds == 0 else seconds or 0


def _most(facts: Facts, name: str) -> int:
    return max((atoi(x.directive.text) for x in facts.servers.find(name)), default=0)
