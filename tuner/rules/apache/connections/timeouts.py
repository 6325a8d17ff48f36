"""How long a request may take."""

from __future__ import annotations

import re
from dataclasses import replace

from tuner.httpd.semantics.virtual_hosts import FoundDirective, VirtualHost
from tuner.model.change import Added, AtMost, Exactly, NewDirective
from tuner.model.config import at_least
from tuner.model.finding import Finding, Severity
from tuner.model.setting import Setting
from tuner.model.units import counted
from tuner.model.unknown import Unknown, known
from tuner.pools.proxy_workers import proxy_routes
from tuner.rules.apache.serving import (
    enable_step,
    is_behind_proxy,
    is_files_only,
    is_the_panels,
    tls_servers,
    unlisted_modules,
    unread_parts,
    winning_lines,
)
from tuner.rules.base import HTTPD, IRIS, Context, Results, rule
from tuner.rules.changes import apache_change, line_change

LONGEST_TIMEOUT_S = 300  # Debian's, and httpd's own until 2.4.
HANDSHAKE = "handshake=20-40,MinRate=500"  # As for the headers.
HANDSHAKE_SINCE = (2, 4, 39)
HANDSHAKE_WITH_HTTP2_SINCE = (2, 4, 44)  # Before, it was ignored, or closed connections in use.
_UNIT_S = {"m": 60, "h": 3600}
_BACKENDS = ("ProxyPass", "ProxyPassMatch", "BalancerMember", "SetHandler", "AddHandler")
_STREAMS = r"(?i)wss?://|upgrade=|flushpackets=on|event-stream"


@rule(
    "request-timeout",
    Severity.INFO,
    risk="A request that is silent for longer than the new value is cut.",
    activation="A reload.",
    sources=(IRIS, HTTPD),
)
def request_timeout(ctx: Context) -> Results:
    """Keep Timeout from holding a worker for a dead client for very long.

    Timeout bounds each wait for the network, not the whole request: an upload that keeps moving is
    never cut. Above 300 seconds it mostly keeps workers for clients that have gone.

    It also bounds the silence of a WebSocket, an event stream, a CGI script and any proxy without
    a ProxyTimeout. So the rule leaves it alone where the server has one of those, or WebDAV, or
    where the profile says `long_requests`. In a copy of the files it still points out a Timeout
    of over 600 seconds that a backend or a script could have to itself.

    Timeout takes no unit: `5m` is 5 seconds. The rule writes such a value in seconds.
    """
    waiting: set[VirtualHost] | None = None
    for found, setting in winning_lines(ctx, "Timeout"):
        seconds = setting.number
        if isinstance(seconds, Unknown):
            yield seconds
        elif unit := re.fullmatch(r"[1-9]\d{0,3}([mh])(?:in?)?", str(setting.value), re.I | re.A):
            meant = Exactly(str(seconds * _UNIT_S[unit[1].lower()]))
            yield Finding(
                "Timeout ignores its unit",
                f"httpd reads {setting.value} as {seconds} s, and ends any request that is"
                " silent for that long.",
                (line_change(found, setting, meant, "Timeout is in seconds."),),
                severity=Severity.WARNING,
            )
        elif seconds > LONGEST_TIMEOUT_S:
            waiting = _waiting_servers(ctx) if waiting is None else waiting
            is_wide = bool(waiting) and not found.server.section
            if ctx.profile.long_requests or is_wide or waiting & {found.server, ctx.servers.main}:
                yield from _shared_timeout(ctx, found, seconds)
                continue
            reason = "Frees the workers of clients that have gone."
            seen = "the files that tuner could read" if ctx.config.gaps else "the configuration"
            yield Finding(
                "A stalled client can hold a worker for a long time",
                f"Apache waits for {seconds} s. Nothing in {seen} shows a stream or a"
                " backend that needs so long; check the application before you shorten it.",
                (line_change(found, setting, AtMost(LONGEST_TIMEOUT_S), reason),),
                risky=True,
            )


def _shared_timeout(ctx: Context, found: FoundDirective, seconds: int) -> Results:
    """Every client gets the wait that one backend may need."""
    is_chosen = ctx.options.profile and ctx.profile.long_requests
    if seconds <= 2 * LONGEST_TIMEOUT_S or is_chosen or not is_files_only(ctx):
        return
    # A panel's own WebSockets do with the 300 seconds that it comes with.
    if ctx.servers.find("Dav") or any(
        not is_the_panels(ctx, x.directive.file) for x in _streams(ctx)
    ):
        return
    step = (
        "Give a slow backend its own ProxyTimeout, and a slow script its own virtual host. Then"
        f" lower Timeout to {LONGEST_TIMEOUT_S} or less."
    )
    yield Finding(
        "A stalled client can hold a worker for a long time",
        f"Timeout {seconds} may be meant for a backend or a script, but it also lets a client"
        " that has gone keep its worker that long.",
        evidence=(found.directive.origin,),
        steps=(step,),
        risky=True,
    )


def _streams(ctx: Context) -> list[FoundDirective]:
    return [x for x in ctx.servers.find(*_BACKENDS) if re.search(_STREAMS, x.directive.text)]


def _waiting_servers(ctx: Context) -> set[VirtualHost]:
    """Those where something other than a client may rightly be silent for long."""
    servers = ctx.servers
    waiting = {found.server for found in servers.find("Dav")}
    if ctx.config.has_module("cgi", "cgid"):
        waiting.update(x.server for x in servers.find("ScriptAlias", "ScriptAliasMatch"))
        handlers = servers.find("AddHandler", "SetHandler")
        waiting.update(x.server for x in handlers if "cgi-script" in x.directive.text.lower())
    # RewriteRule [P] and .htaccess files can proxy too, so the module alone is enough.
    proxies = ctx.config.has_module("proxy") or proxy_routes(servers)
    if proxies and not servers.main.own("ProxyTimeout"):
        waiting.update(server for server in servers.all if not server.own("ProxyTimeout"))
    has_gateway = any(name.lower().startswith("csp_module") for name in ctx.config.modules)
    if has_gateway or ctx.config.has_module("fcgid", "wsgi", "passenger"):
        waiting.add(servers.main)
    return waiting | {x.server for x in _streams(ctx)}


@rule(
    "slow-clients",
    Severity.INFO,
    risk="A client that sends under 500 bytes a second is cut off with a 408.",
    activation="A reload.",
    sources=(HTTPD,),
)
def slow_clients(ctx: Context) -> Results:
    """Limit how long a client may take to send its request.

    On every MPM, event too, a worker waits while the headers arrive, and each byte restarts
    Timeout. A few hundred trickling connections can hold them all. mod_reqtimeout's defaults end
    that: 20 to 40 seconds for the headers, and 500 bytes a second.

    Those defaults leave out the TLS handshake, so a client that stalls in it keeps a worker for all
    of Timeout. On a server with TLS the rule gives the handshake the same time, with `--risky`.

    A proxy or balancer in front reads requests first, so there the rule says nothing.
    """
    if is_behind_proxy(ctx):
        return
    if ctx.config.gaps and not ctx.servers.find("RequestReadTimeout"):
        yield from unread_parts(ctx) * (not ctx.config.has_module("reqtimeout"))
        return
    if ctx.facts.checkout and not (ctx.config.gaps or ctx.servers.find("LoadModule")):
        yield Unknown("no line loads a module, so mod_reqtimeout may be compiled in")
        return
    workers = known(ctx.servers.main.setting("MaxRequestWorkers").number)
    title = "Slow clients can hold every worker"
    enough = counted(workers, "trickling connection") if workers else "a few hundred slow clients"
    why = f"Nothing limits the time for a request's headers, so {enough} can stop the server."
    if not ctx.config.has_module("reqtimeout"):
        if at_least(ctx.config.version, (2, 4)):
            finding = Finding(title, why, steps=(enable_step(ctx, "reqtimeout"),), risky=True)
            yield next(iter(unlisted_modules(ctx)), finding)
        return
    # Each line sets only the stages that it names.
    headers = {
        found.server: (found.directive, word)
        for found in ctx.servers.find("RequestReadTimeout")
        for word in found.directive.args
        if word.lower().startswith("header=")
    }
    off = [line for line, word in headers.values() if word.lower() == "header=0"]
    if off:
        step = "Replace header=0 with header=20-40,MinRate=500."
        origins = tuple(line.origin for line in off)
        yield Finding(title, why, evidence=origins, steps=(step,), risky=True)
    yield from _endless_handshake(ctx)


def _endless_handshake(ctx: Context) -> Results:
    """Until the handshake is over, a connection belongs to the first host on its address."""
    servers, config = ctx.servers, ctx.config
    firsts = {servers.first_on(x) for server in tls_servers(ctx) for x in server.addresses}
    since = HANDSHAKE_WITH_HTTP2_SINCE if config.has_module("http2") else HANDSHAKE_SINCE
    chosen = {
        found.server
        for found in servers.find("RequestReadTimeout")
        if "handshake=" in found.directive.text.lower()
    }
    firsts.update(x for x in (servers.main,) if x.serves_tls)
    if servers.main in chosen or not firsts - chosen or not at_least(config.version, since):
        return
    timeout_s = known(servers.main.setting("Timeout").number)
    added = Added(HANDSHAKE, (NewDirective("RequestReadTimeout", (HANDSHAKE,)),))
    reason = "mod_reqtimeout does not limit the TLS handshake by default."
    change = apache_change(servers.main, Setting("RequestReadTimeout"), added, reason)
    if len(config.version) < len(since):
        where = f"add it if Apache is {'.'.join(map(str, since))} or later"
        change = replace(change, by_hand=where)
    yield Finding(
        "A client that stalls in the TLS handshake holds a worker",
        "mod_reqtimeout's default time limits start only after the handshake. Until then, each byte"
        " that a client sends keeps the worker for"
        f" {f'another {timeout_s} s' if timeout_s else 'all of Timeout'}.",
        (change,),
        risky=True,
        minor=True,
    )
