"""The number of processes of mod_fcgid and Passenger, in all and for each site."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from tuner.httpd.semantics import process_limits as limits
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.httpd.semantics.wsgi import daemon_groups
from tuner.model.applications import FCGID, PASSENGER
from tuner.model.budget import Allocation, Basis
from tuner.model.change import MEMORY, AtLeast, Change, Exactly
from tuner.model.finding import Finding, Severity
from tuner.model.pool import WorkerPool
from tuner.model.setting import Setting
from tuner.model.unknown import Unknown, known, need
from tuner.rules import allocation_text
from tuner.rules.base import MOD_FCGID, MOD_WSGI, PHUSION, Context, Results, rule
from tuner.rules.changes import apache_change
from tuner.rules.runtimes.wsgi import option_change
from tuner.sizing.sites import share_of, site_workers

_RISK = "More processes open more database connections; fewer make requests queue."
_FOR_OTHERS = "One site must leave processes for the others."


@rule("fcgid-sizing", Severity.WARNING, risk=_RISK, activation="A reload.", sources=(MOD_FCGID,))
def fcgid_sizing(ctx: Context) -> Results:
    """Fit mod_fcgid's processes to memory and to the load.

    A process serves one request at a time. FcgidMaxProcesses, 1,000 by default, comes down to what
    memory holds. FcgidMaxProcessesPerClass, which is each site's limit, goes up where requests
    waited. Among several sites, a raise gives none more than three quarters of all. Where one site
    reached its own limit, only the line that sets that one goes up.

    After its first ten, mod_fcgid starts one process a second. So where requests waited,
    FcgidSpawnScoreUpLimit rises too.
    """
    yield from _sizing(ctx, FCGID, _fcgid_changes)
    for found in ctx.servers.find("FcgidCmdOptions")[:1] if ctx.config.has_module(FCGID) else ():
        yield Unknown(
            f"tuner does not read FcgidCmdOptions ({found.directive.origin}), which overrides"
            " FcgidMaxProcessesPerClass for its program",
            "set MaxProcesses on that line by hand; FcgidMaxProcesses still holds for all",
        )


@rule(
    "passenger-sizing",
    Severity.WARNING,
    risk=_RISK,
    activation="A reload, which restarts every application.",
    sources=(PHUSION,),
)
def passenger_sizing(ctx: Context) -> Results:
    """Fit PassengerMaxPoolSize to memory and to the load.

    A Ruby or Python process serves one request at a time, and all applications share the pool.
    With none to measure, tuner assumes the 250 MiB of a Rails process. Among several applications,
    a raise gives none more than three quarters of the pool.

    Node.js and Passenger Enterprise's threads take several requests in one process. There the pool
    is only kept within memory.
    """
    yield from _sizing(ctx, PASSENGER, _passenger_changes)


def _sizing(
    ctx: Context, key: str, changes_for: Callable[[Context, Allocation], Iterator[Change]]
) -> Results:
    if not ctx.config.has_module(key) or key not in ctx.demand.by_key:
        return
    pool, budget = ctx.demand.by_key[key][1], need(ctx.budget)
    if isinstance(pool.limit, Unknown):
        yield pool.limit
    allocation = budget.allocation(key)
    if allocation is None or allocation.limit in budget.exhausted:
        return
    allocation = allocation_text.as_proposed(allocation)
    current = allocation.consumer.current
    who = f"{current} processes of {pool.label}"
    if pool.site_limit and ctx.demand.seen(pool).was_full:
        yield from _one_site(ctx, pool, allocation, pool.site_limit)
        if allocation.workers >= current:
            return
    changes = tuple(changes_for(ctx, allocation))
    if allocation.workers < current:
        yield allocation_text.too_many(ctx, allocation, who, changes)
    elif allocation_text.is_short(allocation):
        yield allocation_text.too_few(ctx, allocation, pool.label, changes)
    elif changes:
        why = "Requests waited, and after a first few it starts only one process a second."
        yield Finding(f"{pool.label} starts processes too slowly for a burst", why, changes)
    elif over := allocation_text.tolerated(ctx, allocation, who):
        yield over


def _one_site(
    ctx: Context, pool: WorkerPool, allocation: Allocation, limit: int
) -> Iterator[Finding]:
    """With its own limit raised, only the limit for all keeps the sites within memory."""
    consumer, main = allocation.consumer, ctx.servers.main
    count = site_workers(need(ctx.budget), allocation, limit)
    if count == limit or consumer.need is None:
        return
    changes: list[Change] = []
    who = "One application"
    if pool.kind == FCGID:
        from tuner.pools.fcgid import full_site

        site = full_site(ctx.facts)
        assert site
        names = dict.fromkeys(x.name for x in site.servers)
        who = "One site" if len({x.document_root for x in site.servers}) > 1 else next(iter(names))
        owners = dict.fromkeys(x if limits.FCGID_EACH.of(x).origin else main for x in site.servers)
        caps = {x: limits.FCGID_EACH.of(x) for x in owners}
        server, total = main, limits.FCGID_TOTAL.of(main)
        changes.extend(_spawn_change(main, count))
    else:
        caps = dict([limits.PASSENGER_EACH.anywhere(ctx.servers)])
        server, total = limits.PASSENGER_TOTAL.anywhere(ctx.servers)
    if need(total.number) != allocation.workers:
        changes.insert(0, _limit_change(server, total, allocation))
    size = consumer.worker_bytes
    yield Finding(
        f"{who} has too few processes of {pool.label}",
        f"Requests waited for its {limit}. It gets {count}, for {consumer.need.note}, and all sites"
        f" together get {allocation.workers}. Memory holds {allocation.ceiling} at"
        f" {allocation_text.sized(size)}.",
        (*(_share_change(x, cap, count) for x, cap in caps.items()), *changes),
        estimate=Basis.ASSUMED in (consumer.need.basis, size.basis),
        gain=ctx.gain,
    )


def _spawn_change(main: VirtualHost, count: int) -> Iterator[Change]:
    spawns = limits.FCGID_SPAWNS.of(main)
    score = count * need(limits.FCGID_SPAWN_SCORE.of(main).number)
    if need(spawns.number) < score:
        yield apache_change(main, spawns, AtLeast(score), "Lets a burst start all that it needs.")


def _limit_change(server: VirtualHost, setting: Setting, allocation: Allocation) -> Change:
    reason = allocation_text.limit_reason(allocation)
    change = apache_change(server, setting, Exactly(str(allocation.workers)), reason)
    return allocation_text.as_limit(change, allocation)


def _share_change(server: VirtualHost, setting: Setting, count: int) -> Change:
    return replace(
        apache_change(server, setting, Exactly(str(count)), _FOR_OTHERS), priority=MEMORY
    )


def _fcgid_caps(ctx: Context) -> tuple[int, dict[VirtualHost, Setting]]:
    """How many sites there are, and the servers whose lines limit them."""
    from tuner.pools.fcgid import tenants

    sites, main = tenants(ctx.facts), ctx.servers.main
    everyone = (*sites, *limits.fcgid_sites(ctx.servers))
    owners = (x if limits.FCGID_EACH.of(x).origin else main for x in everyone)
    return len(sites), {x: limits.FCGID_EACH.of(x) for x in dict.fromkeys(owners)}


def _fcgid_changes(ctx: Context, allocation: Allocation) -> Iterator[Change]:
    main, count, current = ctx.servers.main, allocation.workers, allocation.consumer.current
    total, (sites, caps) = limits.FCGID_TOTAL.of(main), _fcgid_caps(ctx)
    if count < current or (count > current and (sites > 1 or need(total.number) < count)):
        yield _limit_change(main, total, allocation)
    for server, cap in caps.items() if count > current else ():
        # It was the limit for all that filled, so a site that was given less keeps that.
        if sites > 1 and server.section and need(cap.number) < need(total.number) <= current:
            continue
        if sites > 1:
            share = max(share_of(count), min(need(cap.number), current))
            yield _share_change(server, cap, share)
        elif need(cap.number) < count:
            yield _limit_change(server, cap, allocation)
    seen = ctx.demand.seen(ctx.demand.by_key[FCGID][1])
    is_free = seen.was_full and seen.may_raise and not ctx.demand.observed.no_raise
    if count > current or (is_free and count == current):
        yield from _spawn_change(main, count)


def _passenger_changes(ctx: Context, allocation: Allocation) -> Iterator[Change]:
    count, current = allocation.workers, allocation.consumer.current
    server, total = limits.PASSENGER_TOTAL.anywhere(ctx.servers)
    owner, cap = limits.PASSENGER_EACH.anywhere(ctx.servers)
    if count != current:
        yield _limit_change(server, total, allocation)
    if count > current and _passenger_programs(ctx) > 1:
        yield _share_change(
            owner, cap, max(share_of(count), min(need(cap.number) or count, current))
        )
    elif count > current and 0 < need(cap.number) < count:
        yield _limit_change(owner, cap, allocation)


def _passenger_programs(ctx: Context) -> int:
    return sum(x.programs for x in ctx.facts.applications if x.key == PASSENGER)


@rule(
    "tenant-limits",
    Severity.WARNING,
    risk="A busy site gets fewer workers, and its excess requests wait or get a 503.",
    activation="A reload.",
    sources=(MOD_WSGI, MOD_FCGID, PHUSION),
)
def tenant_limits(ctx: Context) -> Results:
    """Keep one site from taking the workers that the others need.

    It speaks where several sites share a server, a pool was full, and it cannot be raised. Under
    mod_fcgid and Passenger, each site is then held to three quarters of the processes. A request
    that waits for a mod_wsgi group holds an Apache worker, so the group gets a shorter queue, and
    the requests past that get a 503 after a second instead of 15.
    """
    for pool in (x for x in ctx.demand.behind if x.kind in ("wsgi", FCGID, PASSENGER)):
        allocation, limit = ctx.allocation(pool.key), known(pool.limit)
        is_stuck = ctx.demand.seen(pool).was_full or pool.key in ctx.demand.observed.failing
        if pool.site_limit or pool.started:  # Then the sites did not run out of processes.
            continue
        if not (is_stuck and limit) or (allocation and allocation.workers > limit):
            continue
        if pool.kind == "wsgi":
            yield from _shorter_queue(ctx, pool, limit)
        elif changes := tuple(_shares(ctx, pool, allocation.workers if allocation else limit)):
            why = (
                f"All {limit} processes were busy, and nothing keeps one site from having them all."
            )
            title = f"One site can take every process of {pool.label}"
            yield Finding(title, why, changes, risky=True)


def _shares(ctx: Context, pool: WorkerPool, count: int) -> Iterator[Change]:
    if pool.kind == FCGID:
        sites, caps = _fcgid_caps(ctx)
    else:
        sites, caps = _passenger_programs(ctx), dict([limits.PASSENGER_EACH.anywhere(ctx.servers)])
    for server, cap in caps.items() if sites > 1 and count > 1 else ():
        if (need(cap.number) or count) >= count:
            yield _share_change(server, cap, share_of(count))


def _shorter_queue(ctx: Context, pool: WorkerPool, limit: int) -> Iterator[Finding]:
    room = share_of(ctx.workers) - limit
    if not (pool.is_tenant and ctx.demand.seen(ctx.demand.front).was_full and room > 0):
        return
    group = next(x for x in daemon_groups(ctx.servers) if x.key == pool.key)
    reason = "Requests that wait for this group must leave Apache's workers for other sites."
    changes = tuple(
        option_change(group, name, most, reason)
        for name, most in (("listen-backlog", room), ("connect-timeout", 1))
        if need(group.option(name).number) > most
    )
    if changes:
        why = (
            f"Its {limit} threads were busy. Each request that waited for one held an Apache"
            " worker, until none was left for the other sites."
        )
        yield Finding(f"mod_wsgi's {pool.label} can take every worker", why, changes, risky=True)
