"""All the processes of mod_fcgid as one pool, since one limit holds them all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tuner.httpd.semantics.process_limits import FCGID_EACH, FCGID_SPAWNS, FCGID_TOTAL, fcgid_sites
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.applications import FCGID
from tuner.model.budget import Basis, Figure
from tuner.model.evidence import Effort
from tuner.model.facts import Facts
from tuner.model.pool import PoolGroup, WorkerPool
from tuner.model.profile import Profile
from tuner.model.unknown import CannotCheckError, Fact, known, need
from tuner.pools.modules import (
    application,
    by_owner,
    logged_in,
    module_group,
    process_pool,
    stayed_under,
    was_seen,
)

AT_ONCE, IDLE_S = FCGID_SPAWNS.default, 300  # It starts so many at once, and keeps them so long.
TABLE_SLOTS = 1024  # FCGID_MAX_APPLICATION.


class FullSite(NamedTuple):
    """One of several, which has reached its own limit."""

    servers: Sequence[VirtualHost]
    limit: int
    processes: Sequence[int] = ()  # Their places among the pool's.


def pool_groups(facts: Facts, profile: Profile) -> Iterator[PoolGroup]:
    own, found = pools(facts), application(facts, FCGID)
    if own or was_seen(facts, FCGID):
        cpu_s = max(0, found.effort.cpu_s - sum(x.cpu_s for x in found.helpers))
        yield module_group(facts, FCGID, own, Effort(cpu_s, found.effort.waiting_s))


def tenants(facts: Facts) -> list[VirtualHost]:
    """A server for each site or program that has a limit of its own."""
    servers = facts.servers
    # A site's host for port 80 is another class than that for 443, but seldom has traffic too.
    sites = list({x.document_root or x.name: x for x in fcgid_sites(servers)}.values())
    others = application(facts, FCGID).programs - len(sites)
    return [*sites, *[sites[0] if len(sites) == 1 else servers.main] * others]


def full_site(facts: Facts) -> FullSite | None:
    """By its processes, or else by the error log that the module last complained in."""
    servers, sites = facts.servers, fcgid_sites(facts.servers)
    for (_, number), places in by_owner(application(facts, FCGID)).items():
        if number >= 0 and len(places) > 1:
            root = servers.all[number].document_root
            own = [x for x in sites if x.document_root == root]
            if (limit := _one_limit(own)) and len(places) >= limit:
                return FullSite(own, limit, places)
    for file in logged_in(facts, "fcgid-processes"):
        own = [x for x in sites if _logs_to(x, file)] or list(sites)
        is_one = len({x.document_root or x.name for x in own}) == 1
        if is_one or len({FCGID_EACH.of(x).origin for x in own}) == 1:
            return FullSite(own, limit) if (limit := _one_limit(own)) else None
    return None


def _one_limit(servers: Sequence[VirtualHost]) -> int:
    """0 where it is not known."""
    return max((known(FCGID_EACH.of(x).number) or 0 for x in servers), default=0)


def _logs_to(server: VirtualHost, file: str) -> bool:
    """Also once the file has been rotated."""
    lines = server.own("ErrorLog") or server.servers.main.own("ErrorLog")
    return any(x.args and file.startswith(server.servers.path(x.args[0])) for x in lines[-1:])


def pools(facts: Facts) -> list[WorkerPool]:
    sites = tenants(facts)
    if not sites:
        return []
    total, each = FCGID_TOTAL.of(facts.servers.main), [FCGID_EACH.of(x) for x in sites]
    limit: Fact[int]
    try:
        caps = [max(1, need(x.number)) for x in each]
        limit = max(1, min(need(total.number), sum(caps), TABLE_SLOTS))
        # The message is the same whichever limit was reached.
        is_of_the_pool = min(caps) >= limit
    except CannotCheckError as error:
        limit, is_of_the_pool = error.unknown, False
    settings = [total, FCGID_EACH.of(facts.servers.main), *each]
    is_short = stayed_under(facts, FCGID, known(limit) or 0, IDLE_S)
    has_room = len(application(facts, FCGID).processes) < (known(limit) or 0)
    site = full_site(facts) if has_room and not is_of_the_pool else None
    site = site if site and site.limit < need(limit) else None
    pool = WorkerPool(
        FCGID,
        FCGID,
        "mod_fcgid",
        limit,
        is_packaged=not any(x.origin for x in settings),
        bounds=(Figure(TABLE_SLOTS, Basis.CONFIGURED, "mod_fcgid's hard limit"),),
        fills_unlogged=bool(site)
        or not stayed_under(facts, FCGID, min(known(limit) or 0, AT_ONCE), IDLE_S),
        started=len(application(facts, FCGID).processes) if is_short and not site else None,
        failing_kinds=("fcgid-timeout",),
        site_limit=site.limit if site else None,
        full_kinds=("fcgid-processes",) if is_of_the_pool or site else (),
    )
    return [process_pool(facts, pool, settings, site.processes if site else ())]
