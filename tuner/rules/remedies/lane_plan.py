"""The slow lane for this host: whether it can be made, what it gains, and its lines."""

from __future__ import annotations

import math
import posixpath
from collections.abc import Iterator, Sequence

from tuner.httpd.semantics.anonymous import IDENTIFYING_HEADERS, anonymous_expression
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.change import Activation, Added, Change, Exactly, NewDirective, Target
from tuner.model.config import at_least
from tuner.model.finding import Finding, Severity
from tuner.model.incidents import Incident
from tuner.model.lane import KIND, SUFFIX, VARIABLE, OrdinaryPages
from tuner.model.move import MOVE_RULE
from tuner.model.setting import Setting
from tuner.model.traffic import FULL_KINDS
from tuner.model.unknown import need
from tuner.pools.fpm_settings import CHILDREN
from tuner.pools.lanes import Lane, lane_sites, lanes_of
from tuner.rules.base import Context
from tuner.rules.changes import apache_change, line_change
from tuner.rules.remedies.lane_requests import LaneRequests, choose_requests

TITLE = "A slow lane keeps a flood away from visitors"
PRICE = (
    "In a flood, an anonymous search, form or webhook can get a 503 too, and each refusal is a"
    " line in the error log. A bot that sends a cookie, or asks for plain pages, goes round it."
)
EXPRESSION_HANDLERS_SINCE = (2, 4, 19)
ACQUIRE_MS = 20  # A refused request holds a thread this long. The queue, not this, takes a burst.
RETRY_AFTER_S = 30
PRIORITY = 10  # At this niceness, the other children of PHP-FPM get nine times as much CPU.
BROWSER_CONNECTIONS = 6  # One page's script may ask for this many at once.
THREAD_SHARE = 0.25
QUEUED_FOR_A_CHILD = 16
PAGES_FOR_A_CHILD_PER_S = 1.0  # Assumed: half busy, with pages of half a second.
LEAST_UNCACHEABLE_SHARE = 0.3  # Of a flood.
UNUSUAL_SHARE, UNUSUAL_FACTOR = 0.5, 3  # Where the log does not show that it was bots.
MOST_GAIN = 10.0
NEARLY_ALL = 0.99
_NEEDS_THE_MOVE = f"it needs PHP-FPM and the event MPM; add `--with {MOVE_RULE}`"


def lane_findings(ctx: Context, floods: Sequence[Incident], *, is_named: bool) -> Iterator[Finding]:
    sites = lane_sites(ctx.facts, ctx.options.sites)
    lanes, logs = lanes_of(sites), ctx.facts.evidence.logs
    children = min((x.children(ctx.demand.cpus) for x in lanes), default=0)
    room_per_s = children * PAGES_FOR_A_CHILD_PER_S if lanes else math.inf
    requests = choose_requests(logs.ordinary if logs else None, floods, room_per_s)
    harmful = [x for x in floods if x.did_harm or any(y.kind in FULL_KINDS for y in x.events)]
    share = max((_share_taken(x, requests) for x in harmful), default=0)
    when, is_past = "in the flood", not is_named and _is_past(ctx, harmful)
    if share < LEAST_UNCACHEABLE_SHARE and logs and logs.ordinary:
        share, when = _share_when_full(logs.ordinary, requests), "when a pool was last full"
        is_past = False
    if not is_named and (share < LEAST_UNCACHEABLE_SHARE or not (lanes or ctx.config.has_mod_php)):
        return
    obstacle = _obstacle(ctx, sites, lanes)
    changes = () if obstacle else tuple(_changes(ctx, sites, lanes, requests))
    if not (obstacle or changes):
        return
    gain = min(MOST_GAIN, 1 / max(1 - share, 1 / MOST_GAIN))
    why = list(requests.sentences())
    if share >= LEAST_UNCACHEABLE_SHARE:
        part = f"about {share:.0%}" if share < NEARLY_ALL else "nearly all"
        why.append(
            f"It would have taken {part} of the pages {when}, and left the main pool to visitors."
        )
    if not obstacle:
        why.append(f"It gets {children} children, and answers the excess with a 503.")
    if not (obstacle or (logs and logs.ordinary)):
        why.append("No ordinary traffic was found in the log to check this against.")
    if is_past:
        why.append("The limits have changed since, and may be enough, so this is optional.")
    price = PRICE
    if not ctx.config.has_module("headers"):
        price += " It loads mod_headers, which switches on any <IfModule mod_headers.c> lines."
    yield Finding(
        TITLE,
        " ".join(why),
        changes,
        severity=Severity.INFO if is_past else None,
        gain=gain,
        gain_of="as much PHP time for visitors",
        estimate=gain > 1,
        price=price,
        obstacle=obstacle,
        needs_remedy=MOVE_RULE if obstacle == _NEEDS_THE_MOVE else "",
    )


def _is_past(ctx: Context, floods: Sequence[Incident]) -> bool:
    """Whether all the harm was done under other limits than today's."""
    logs = ctx.facts.evidence.logs
    changed_at = logs.changed_at if logs else None
    if not (changed_at and floods):
        return False
    return all(x.ended_at < changed_at for x in floods)


def _share_taken(flood: Incident, requests: LaneRequests) -> float:
    """An incident does not say which parameters came together, so any other may be enough."""
    kept = sum(x.share for x in flood.pages if x.method != "GET" and x.path in requests.kept_posts)
    added = sum(x.share for x in flood.pages if x.path in requests.added_paths)
    if flood.parameters and {*flood.parameters} <= {*requests.kept_parameters}:
        return added + sum(x.share for x in flood.pages if x.method == "POST") - kept
    return min(1, flood.uncacheable_share + added - kept)


def _share_when_full(ordinary: OrdinaryPages, requests: LaneRequests) -> float:
    """A disguised flood that fills the server need not raise its rate, and so is no incident."""
    usual, share = (
        sum(x.share for x in kinds if requests.takes(x))
        for kinds in (ordinary.kinds, ordinary.when_full)
    )
    return min(1, share) if share >= max(UNUSUAL_SHARE, usual * UNUSUAL_FACTOR) else 0


def _obstacle(ctx: Context, sites: dict[VirtualHost, list[Lane]], lanes: Sequence[Lane]) -> str:
    config = ctx.config
    if config.has_mod_php or (lanes and need(config.mpm) == "prefork"):
        return _NEEDS_THE_MOVE
    if not ctx.facts.fpms:
        return "it needs PHP-FPM, and there is none on this host"
    if not at_least(config.version, EXPRESSION_HANDLERS_SINCE):
        return "it needs Apache 2.4.19 or later"
    for gap in config.gaps:
        return f"{gap.origin} reads a file that tuner cannot: {gap.reason}"
    left = [x for x in ctx.options.sites if not any(x.lower() in site.names for site in sites)]
    if left or not lanes:
        return (
            f"{left[0] if left else 'every site'} either asks for client certificates, or has no"
            " SetHandler that leads to the Unix socket of a PHP-FPM pool on this host"
        )
    heirs = (x for x in ctx.servers.vhosts if x not in sites) if ctx.servers.main in sites else ()
    for heir in heirs:
        return f"{heir.name} would inherit the main server's lane; name virtual hosts with --site"
    for found in ctx.servers.find("ProxyPassInherit"):
        if found.directive.text.lower() == "off":
            return f"ProxyPassInherit at {found.directive.origin} hides its limit from the sites"
    return _lack_of_memory(ctx, [x for x in lanes if x.pool is None])


def _lack_of_memory(ctx: Context, new: Sequence[Lane]) -> str:
    """The budget has set the new children aside, at the cost of the pools if need be."""
    budget = need(ctx.budget) if new else None
    for allocation in filter(None, (ctx.allocation(x.source.key) for x in new)):
        label, current = allocation.consumer.label, allocation.consumer.current
        if budget and allocation.limit in budget.exhausted:
            return f"memory does not hold its children beside {label}"
        if allocation.workers < current and not ctx.options.runs("fpm-sizing", ctx.profile.skip):
            return f"memory holds it only if {label} shrinks; leave fpm-sizing in the plan"
    return ""


def _changes(
    ctx: Context,
    sites: dict[VirtualHost, list[Lane]],
    lanes: Sequence[Lane],
    requests: LaneRequests,
) -> Iterator[Change]:
    for lane in lanes:
        yield from _pool(ctx, lane)
        for found, _, switched in lane.handlers:
            line = found.directive
            if line.text != switched:
                current = Setting("SetHandler", line.text, line.text, line.origin)
                reason = f"With {VARIABLE} set, it leads to the slow lane."
                yield line_change(found, current, Exactly(switched), reason)
    main = ctx.servers.main
    if shared := (*_modules(ctx), *_workers(ctx, lanes), *_retry_after(main)):
        added = Added(f"503 after {ACQUIRE_MS} ms", shared)
        reason = "The slow lane's limit, in each process. A full lane answers 503."
        yield apache_change(main, Setting("Slow lane limit"), added, reason)
    is_for_all = len(sites) == len(ctx.servers.sites) and not ctx.options.sites
    for site in (main,) if is_for_all or main in sites else sites:
        if not (_sorts(site) or _sorts(main)):
            added = Added("anonymous queries and POSTs", _sorting(ctx, requests))
            reason = "Which requests go to the slow lane."
            yield apache_change(site, Setting("Slow lane requests"), added, reason)


def _pool(ctx: Context, lane: Lane) -> Iterator[Change]:
    if lane.pool and not lane.pool.unlike_source:
        return
    children = lane.children(ctx.demand.cpus)
    values = {"listen": lane.socket, "pm": "static", CHILDREN: children}
    for name, value in {**values, "process.priority": PRIORITY}.items():
        target, reason = Target(KIND, name, lane.key), "The slow lane's own."
        yield Change(target, Exactly(str(value)), Setting(name), reason, Activation.RELOAD)


def _modules(ctx: Context) -> Iterator[NewDirective]:
    loads = [x.args[1] for x in ctx.servers.main.own("LoadModule") if x.args[1:]]
    proxy = next((x for x in loads if "proxy_fcgi" in x), "modules/")
    for name in ("headers", "setenvif"):
        if not ctx.config.has_module(name):
            path = posixpath.join(posixpath.dirname(proxy), f"mod_{name}.so")
            load = NewDirective("LoadModule", (f"{name}_module", path))
            yield NewDirective("IfModule", (f"!{name}_module",), (load,))


def _workers(ctx: Context, lanes: Sequence[Lane]) -> Iterator[NewDirective]:
    """With no socket, each handler's own is used. A kept connection would hold a child."""
    threads, children = ctx.threads, max(x.children(ctx.demand.cpus) for x in lanes)
    queued = math.ceil(children * QUEUED_FOR_A_CHILD * threads / ctx.workers)
    most = max(1, min(BROWSER_CONNECTIONS, threads // 2), min(int(threads * THREAD_SHARE), queued))
    timeouts: dict[str, list[str]] = {}
    for route in (x.route for lane in lanes for x in lane.handlers):
        own = route.worker and route.worker.parameters.get("timeout")
        found = timeouts.setdefault(f"fcgi://{route.url.authority}{SUFFIX}", [])
        found += [own.value] if own else []
    present = {x.text for x in ctx.servers.main.own("Proxy")}
    for url, values in timeouts.items():
        if url not in present:
            given = [f"max={most}", f"acquire={ACQUIRE_MS}", "retry=0", "disablereuse=on"]
            given += (f"timeout={x}" for x in sorted(values, key=lambda x: (len(x), x))[-1:])
            yield NewDirective("Proxy", (url,), (NewDirective("ProxySet", tuple(given)),))


def _retry_after(main: VirtualHost) -> Iterator[NewDirective]:
    if not any(x.text.endswith(SUFFIX) for x in main.own("Proxy")):
        when = f"%{{REQUEST_STATUS}} == 503 && -n reqenv('{VARIABLE}') && -z resp('Retry-After')"
        words = ("always", "set", "Retry-After", str(RETRY_AFTER_S), f"expr={when}")
        yield NewDirective("Header", words)


def _sorts(site: VirtualHost) -> bool:
    return any(f"{VARIABLE}={SUFFIX}" in x.args for x in site.own("SetEnvIfExpr"))


def _sorting(ctx: Context, requests: LaneRequests) -> tuple[NewDirective, ...]:
    anonymous = anonymous_expression(ctx.profile.harmless_cookies)
    test = f"{requests.expression} && {anonymous}"
    return (
        NewDirective("SetEnvIfExpr", (test, f"{VARIABLE}={SUFFIX}")),
        NewDirective("SetEnvIfNoCase", (IDENTIFYING_HEADERS, ".", f"!{VARIABLE}")),
    )
