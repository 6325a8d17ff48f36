"""Persistent connections."""

from __future__ import annotations

from tuner.diagnosis.diagnosis import covers_a_peak
from tuner.diagnosis.peak import KEEP_ALIVE
from tuner.httpd.semantics.fronting import is_behind_a_proxy
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.apache import State
from tuner.model.budget import IdleClients
from tuner.model.change import AtLeast, AtMost, Exactly
from tuner.model.config import at_least
from tuner.model.evidence import BLOCKING_TIMEOUT_S
from tuner.model.finding import Finding, Severity
from tuner.model.unknown import Unknown, known, need
from tuner.rules.apache.serving import is_behind_proxy, switch_of, winning_lines
from tuner.rules.base import BOOK, HTTPD, ORACLE, Context, Results, rule
from tuner.rules.changes import apache_change

TOLERATED_TIMEOUT_S = 2
OLD_DEFAULT_TIMEOUT_S = 15  # Of httpd 2.0, and still in some packages.
FEWEST_REQUESTS = 50  # Fewer than the files of one ordinary page.
DEFAULT_REQUESTS = 100
BALANCER_MARGIN_S = 5
USUAL_BALANCER_TIMEOUT_S = 60
IDLE_TLS_SINCE = (2, 4, 7)


@rule(
    "keepalive",
    Severity.WARNING,
    risk="Clients reconnect more often. No request in progress is cut.",
    activation="A reload.",
    sources=(ORACLE,),
)
def keepalive(ctx: Context) -> Results:
    """Match KeepAlive and its timeout to the MPM, in every virtual host.

    On prefork and worker, an idle connection holds a whole worker until KeepAliveTimeout ends, so
    a few dozen browsers can fill the server while it does nothing. The timeout should be 1 second
    on prefork and 2 on worker. On event an idle connection costs only a socket, so KeepAlive
    should be On: without it every file pays for a new TCP and TLS handshake.

    After the timeout a worker waits up to 2 seconds more for the client to close its end, and
    `mpm-sizing` adds the workers that idle clients will still hold. Where memory has no room for
    those, KeepAlive goes Off: a new connection for each file costs a round trip or two, and a
    queue costs seconds. On a server whose traffic shows no shortage, a shorter timeout is risky,
    since it only makes returning visitors reconnect.

    Behind a load balancer or a front proxy the timeout is left alone, since the proxy decides
    how long it reuses a connection. Where a copy does not show the MPM, a timeout of over 15
    seconds is pointed out.
    """
    if isinstance(ctx.config.mpm, Unknown):
        yield from _long_on_any_mpm(ctx)
    mpm, budget = need(ctx.config.mpm), known(ctx.budget)
    clients = budget.idle_clients if budget else None
    for server in ctx.servers.all:
        switch, timeout = server.setting("KeepAlive"), server.setting("KeepAliveTimeout")
        is_main = server.section is None
        # KeepAlive is on by default, and nobody writes its timeout in order to turn it off.
        if isinstance(switch.effective, Unknown) and not (
            ctx.config.incomplete and isinstance(timeout.value, str)
        ):
            yield switch.effective
        elif mpm == "event" and switch.value is not None and switch.effective == "Off":
            if is_behind_proxy(ctx) and not ctx.profile.balancer_idle_timeout_s:
                continue  # Reuse with too short a timeout would bring stray 502s.
            if _tls_holds_threads(ctx):
                continue
            yield Finding(
                "KeepAlive is off, though event makes it nearly free",
                "Every request opens a new connection, and with TLS a new handshake. The event MPM"
                " holds idle connections without a worker.",
                (apache_change(server, switch, Exactly("On"), "Idle connections are cheap."),),
                severity=Severity.INFO,
            )
        elif mpm not in BLOCKING_TIMEOUT_S or switch.effective == "Off" or is_behind_proxy(ctx):
            continue
        elif isinstance(timeout.effective, Unknown):
            yield timeout.effective
        elif clients and clients.must_close:
            if is_main or server.own("KeepAlive"):
                yield _closing(ctx, server, clients)
        elif is_main or timeout.value is not None or _only_here(ctx, switch.value):
            yield from _shortening(ctx, server, mpm, clients)


def _long_on_any_mpm(ctx: Context) -> Results:
    for found, timeout in () if is_behind_proxy(ctx) else winning_lines(ctx, "KeepAliveTimeout"):
        seconds = float(timeout.effective) if isinstance(timeout.effective, str) else 0
        if seconds > OLD_DEFAULT_TIMEOUT_S and switch_of(found.server, "KeepAlive") != "off":
            yield Finding(
                "Idle connections may hold workers",
                f"On prefork or worker, each keeps a whole worker for {seconds:g} s after its last"
                " request, and a browser opens up to six. The files do not show the MPM.",
                evidence=(found.directive.origin,),
                steps=(
                    "Unless `apachectl -V` shows event, or a balancer is in front, set"
                    f" KeepAliveTimeout {TOLERATED_TIMEOUT_S}.",
                ),
                severity=Severity.INFO,
            )


def _closing(ctx: Context, server: VirtualHost, clients: IdleClients) -> Finding:
    reason = "Memory has no room for a worker on every idle connection."
    return Finding(
        "Idle connections take the workers that requests need",
        f"Even with the shortest useful timeout, idle browsers could hold {clients.briefly} workers"
        f" at a peak, and Apache can have {clients.workers}. With KeepAlive Off a worker is free as"
        " soon as it has answered. Each file then needs a new connection, which costs a round trip"
        " or two. The event MPM would avoid both.",
        (apache_change(server, server.setting("KeepAlive"), Exactly("Off"), reason),),
        estimate=True,
        gain=ctx.gain,
    )


def _shortening(
    ctx: Context, server: VirtualHost, mpm: str, clients: IdleClients | None
) -> Results:
    timeout = server.setting("KeepAliveTimeout")
    seconds = float(need(timeout.effective) or 0)
    is_needed = clients is not None and clients.must_shorten
    if seconds <= (
        BLOCKING_TIMEOUT_S[mpm] if clients and clients.now and is_needed else TOLERATED_TIMEOUT_S
    ):
        return
    is_guess = ctx.demand.has_carried_traffic and not is_needed
    if is_guess and clients and covers_a_peak(ctx.facts):
        return
    why = (
        f"Each keeps a whole worker for up to {seconds:g} s after its last request, and a browser"
        " opens up to six. When workers run short, new visitors wait."
    )
    if ctx.facts.apache.state is State.COPIED:
        why += " The files show no load balancer in front. If there is one, skip this."
    reason = f"On {mpm} an idle connection holds a worker."
    yield Finding(
        f"Idle connections hold {'prefork workers' if mpm == 'prefork' else 'threads'}",
        why + " So far, the logs show no such wait." * is_guess,
        (apache_change(server, timeout, AtMost(BLOCKING_TIMEOUT_S[mpm]), reason),),
        severity=Severity.INFO if is_guess else None,
        risky=is_guess,
        gain=ctx.gain if ctx.demand.observed.bottleneck == KEEP_ALIVE else 1.0,
    )


def _tls_holds_threads(ctx: Context) -> bool:
    """Even on event, where mod_ssl was too old to let go of an idle connection."""
    is_old = not at_least(ctx.config.version, IDLE_TLS_SINCE)
    return is_old and any(server.serves_tls for server in ctx.servers.all)


def _only_here(ctx: Context, own_switch: object) -> bool:
    """A virtual host that turns KeepAlive on by itself gains nothing from the main server's fix."""
    return own_switch is not None and ctx.servers.main.setting("KeepAlive").effective == "Off"


@rule(
    "keepalive-requests",
    Severity.INFO,
    risk="Low: connections are reused for longer.",
    activation="A reload.",
    sources=(ORACLE,),
)
def keepalive_requests(ctx: Context) -> Results:
    """Let one connection carry a whole page.

    A low MaxKeepAliveRequests closes connections in the middle of a page, and each new one costs a
    handshake. The default of 100 is enough: raising it further made no measurable difference.
    """
    for server in ctx.servers.all:
        if not server.own("MaxKeepAliveRequests"):
            continue
        setting = server.setting("MaxKeepAliveRequests")
        limit = setting.number
        if isinstance(limit, Unknown):
            yield limit
        elif 0 < limit < FEWEST_REQUESTS and setting.value != "-1":
            if server.setting("KeepAlive").effective == "Off" and ctx.config.mpm != "event":
                continue
            reason = "Enough for the files of a page."
            yield Finding(
                "Connections close after very few requests",
                f"The limit is {limit}, so a browser reconnects in the middle of a page.",
                (apache_change(server, setting, AtLeast(DEFAULT_REQUESTS), reason),),
            )


@rule(
    "balancer-timeout",
    Severity.WARNING,
    risk="Idle connections stay open longer, each holding a descriptor.",
    activation="A reload.",
    sources=(BOOK, HTTPD),
)
def balancer_timeout(ctx: Context) -> Results:
    """Keep idle connections open longer than the load balancer does.

    If Apache closes first, the balancer now and then sends a request into a closing connection and
    answers 502. Give the balancer's idle timeout as `balancer_idle_timeout_s` in a profile, and
    KeepAliveTimeout is set above it, in every virtual host that has its own.

    Only event can afford that, and over TLS only since 2.4.7. On prefork and worker each idle
    connection would hold a worker, so the rule lists the other ways out instead.
    """
    idle_s, main = ctx.profile.balancer_idle_timeout_s, ctx.servers.main
    if idle_s is None:
        unseen = not ctx.facts.apache.front_proxy and is_behind_a_proxy(ctx.facts)
        own = known(main.setting("KeepAliveTimeout").effective)
        reuses = main.setting("KeepAlive").effective != "Off"
        if unseen and reuses and float(own or 0) <= USUAL_BALANCER_TIMEOUT_S:
            reason = f"{unseen} shows a balancer, whose idle timeout is not known"
            yield Unknown(reason, "set balancer_idle_timeout_s in a profile")
        return
    mpm = need(ctx.config.mpm)
    blocking = mpm in BLOCKING_TIMEOUT_S or _tls_holds_threads(ctx)
    for server in ctx.servers.all:
        if server.section and not (server.own("KeepAliveTimeout") or server.own("KeepAlive")):
            continue
        timeout = server.setting("KeepAliveTimeout")
        if isinstance(timeout.effective, Unknown):
            yield timeout.effective
            continue
        seconds = float(timeout.effective or 0)
        # On event, the keepalive rule turns reuse on.
        stays_off = blocking or mpm != "event"
        if seconds > idle_s or (stays_off and server.setting("KeepAlive").effective == "Off"):
            continue
        title = "Apache closes idle connections before the balancer"
        why = (
            f"It closes them after {seconds:g} s, and the balancer reuses them for {idle_s} s. A"
            " request sent just as one closes gets a 502."
        )
        if blocking:
            better = "Apache 2.4.7 or later" if mpm == "event" else "the event MPM"
            step = (
                f"On {mpm} a longer timeout would tie up workers. Move to {better}, or set"
                f" KeepAlive Off, or set the balancer's idle timeout below {seconds:g} s."
            )
            yield Finding(title, why, evidence=tuple(filter(None, [timeout.origin])), steps=(step,))
        elif server.section is None or timeout.value is not None:
            floor = AtLeast(idle_s + BALANCER_MARGIN_S)
            reason = f"Above the balancer's idle timeout of {idle_s} s."
            yield Finding(title, why, (apache_change(server, timeout, floor, reason),))
