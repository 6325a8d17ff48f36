"""Timeouts that cut a quiet WebSocket, event stream or long poll."""

from __future__ import annotations

import re
from dataclasses import replace

from tuner.diagnosis.traffic import recent_traffic
from tuner.model.config import at_least
from tuner.model.finding import Finding, Severity
from tuner.model.traffic import STREAM_NAMES, LongLived
from tuner.model.unknown import need
from tuner.pools.proxy_workers import (
    Parameter,
    ProxyRoute,
    line_origin,
    parameter_change,
    proxy_routes,
)
from tuner.rules.backends.proxy import backend_wait_s
from tuner.rules.base import HTTPD, Context, Results, rule

SHORT_S = 60  # httpd's default. Libraries send a heartbeat every 20 to 30 s to stay under it.
OWN_ROUTE_S = 3600
SHARED_ROUTE_S = 300  # Debian's Timeout. Ordinary requests to a stalled backend wait as long.
ENOUGH_CUTS, CUT_SHARE = 3, 0.1
TIMED_SINCE = (2, 4, 47)  # mod_proxy_http took over the tunnels, with the shorter of two timeouts.
LONGER_SINCE = (2, 4, 53)


@rule(
    "stream-timeout",
    Severity.WARNING,
    risk="A client that vanishes without closing holds its worker until the longer timeout ends.",
    activation="A reload. Connections that are open keep the old timeout.",
    sources=(HTTPD,),
)
def stream_timeout(ctx: Context) -> Results:
    """Keep a short timeout from cutting quiet WebSockets, event streams and long polls.

    Apache ends an event stream or a long poll when the backend has been silent for the route's
    `timeout`, else ProxyTimeout, else Timeout. It ends a WebSocket, with no line in the error log,
    after the longer of that and Timeout. From 2.4.47 to 2.4.52 it was the shorter.

    The rule acts where such a route has under 60 seconds, or where the access log's durations show
    WebSockets ending at exactly the timeout. A route of their own gets an hour. One that carries
    ordinary requests too gets 300 seconds, which is risky: they would wait as long for a stalled
    backend. A heartbeat from the application does the same job, and also notices dead clients.
    """
    traffic = recent_traffic(ctx.facts)
    seen = traffic.long_lived if traffic else LongLived()
    routes = {id(x.worker or x.line): x for x in proxy_routes(ctx.servers)}.values()
    for route in routes:
        if _carries_streams(route, seen) and (wait_s := need(backend_wait_s(route))) < SHORT_S:
            why = (
                f"Apache ends one when the backend has been silent for {wait_s} s: a long poll"
                " gets a 502 or 504, and a stream just stops."
            )
            yield _mended(route, Finding("Quiet event streams and long polls are cut", why))
        elif route.url.scheme in ("ws", "wss") or _has(route, "upgrade"):
            yield from _check_tunnels(ctx, route, seen)


def _has(route: ProxyRoute, parameter: str) -> bool:
    given = route.worker.parameters.get(parameter) if route.worker else None
    return given is not None and given.value.lower() != "off"


def _is_named_a_stream(route: ProxyRoute) -> bool:
    return re.search(STREAM_NAMES, route.url.path) is not None


def _carries_streams(route: ProxyRoute, seen: LongLived) -> bool:
    if route.url.scheme in ("ws", "wss"):
        return False
    prefix = route.line.args[0] if route.line.name == "proxypass" else None
    is_logged = prefix is not None and any(path.startswith(prefix) for path in seen.stream_paths)
    return is_logged or _has(route, "flushpackets") or _is_named_a_stream(route)


def _check_tunnels(ctx: Context, route: ProxyRoute, seen: LongLived) -> Results:
    wait_s, general_s = need(backend_wait_s(route)), need(route.server.setting("Timeout").number)
    is_set_short = _has(route, "timeout") and wait_s < SHORT_S
    if not _times_tunnels(ctx, route):
        if is_set_short:
            why = (
                f"timeout={wait_s} does nothing while mod_proxy_wstunnel runs the tunnel. Since"
                " 2.4.47 mod_proxy_http does where it is loaded, and ends quiet ones."
            )
            title = "A short timeout will cut quiet WebSockets"
            yield _mended(route, Finding(title, why, severity=Severity.INFO))
        return
    takes_longer = at_least(ctx.config.version, LONGER_SINCE)
    cut_s = max(wait_s, general_s) if takes_longer else min(wait_s, general_s)
    is_proven = seen.commonest_length_s == cut_s and seen.of_that_length >= max(
        ENOUGH_CUTS, seen.tunnels * CUT_SHARE
    )
    is_set_short = is_set_short and cut_s < _wanted_s(route)
    if not (is_proven or is_set_short or cut_s < SHORT_S):
        return
    why = f"Apache closes one after {cut_s} s of silence, and logs no error."
    if wait_s != general_s:
        which = "longer" if takes_longer else "shorter"
        why += f" That is the {which} of the backend's timeout, {wait_s} s, and Timeout."
    if is_proven:
        why += f" In the log, {seen.of_that_length:,} of {seen.tunnels:,} lasted just that long."
    finding = _mended(route, Finding("Quiet WebSockets are cut", why), cut_s)
    if not takes_longer and general_s < _wanted_s(route):
        step = f"Before httpd 2.4.53, Timeout cuts them too, at {general_s} s. Raise it as well."
        finding = replace(finding, steps=(*finding.steps, step))
    yield finding


def _times_tunnels(ctx: Context, route: ProxyRoute) -> bool:
    """mod_proxy_wstunnel's own tunnel waits for ever."""
    switches = ctx.servers.find("ProxyWebsocketFallbackToProxyHttp")
    is_kept = route.url.scheme in ("ws", "wss") and any(
        x.directive.text.lower() == "off" and x.server in (route.server, ctx.servers.main)
        for x in switches
    )
    has_http = ctx.config.has_module("proxy_http") and at_least(ctx.config.version, TIMED_SINCE)
    return has_http and not is_kept


def _wanted_s(route: ProxyRoute) -> int:
    is_their_own = route.url.scheme in ("ws", "wss") or _is_named_a_stream(route)
    return OWN_ROUTE_S if is_their_own else SHARED_ROUTE_S


def _mended(route: ProxyRoute, finding: Finding, cut_s: int = 0) -> Finding:
    """With a longer timeout, where that would outlast `cut_s`."""
    wanted_s, evidence = _wanted_s(route), (line_origin(route.line),)
    heartbeat = "the application send a heartbeat more often than that."
    if max(cut_s, need(backend_wait_s(route))) >= wanted_s:
        return replace(finding, evidence=evidence, steps=(f"Have {heartbeat}",))
    if route.worker:
        given = route.worker.parameters.get("timeout", Parameter("timeout", "", route.worker.line))
        change = parameter_change(given, str(wanted_s), "Long-lived connections may be quiet.")
        return replace(finding, changes=(change,), risky=wanted_s == SHARED_ROUTE_S)
    step = f"Raise ProxyTimeout, which covers every backend, or have {heartbeat}"
    return replace(finding, evidence=evidence, steps=(step,))
