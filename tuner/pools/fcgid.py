"""All the processes of mod_fcgid as one pool, since one limit holds them all."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.httpd.semantics.process_limits import FCGID_EACH, FCGID_SPAWNS, FCGID_TOTAL, fcgid_sites
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.applications import FCGID
from tuner.model.budget import Basis, Figure
from tuner.model.evidence import Effort
from tuner.model.facts import Facts
from tuner.model.pool import PoolGroup, WorkerPool
from tuner.model.profile import Profile
from tuner.model.unknown import CannotCheckError, Fact, known, need
from tuner.pools.modules import application, module_group, module_pool, stayed_under, was_seen

AT_ONCE, IDLE_S = FCGID_SPAWNS.default, 300  # It starts so many at once, and keeps them so long.
TABLE_SLOTS = 1024  # FCGID_MAX_APPLICATION.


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
    pool = WorkerPool(
        FCGID,
        FCGID,
        "mod_fcgid",
        limit,
        is_packaged=not any(x.origin for x in settings),
        bounds=(Figure(TABLE_SLOTS, Basis.CONFIGURED, "mod_fcgid's hard limit"),),
        fills_unlogged=not stayed_under(facts, FCGID, min(known(limit) or 0, AT_ONCE), IDLE_S),
        started=len(application(facts, FCGID).processes) if is_short else None,
        full_kinds=("fcgid-processes",) if is_of_the_pool else (),
    )
    return [module_pool(facts, pool, settings)]
