"""Persistent connections."""

from __future__ import annotations

from tuner.model.change import AtMost, Exactly
from tuner.model.finding import Finding, Severity
from tuner.model.unknown import Unknown, need
from tuner.rules.base import ORACLE, Context, Results, rule
from tuner.rules.changes import apache_change

# Long enough for a browser to ask for a page's files, and too short to sit through its reading.
BLOCKING_TIMEOUT_S = {"prefork": 1, "worker": 2}
TOLERATED_TIMEOUT_S = 2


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

    Behind a load balancer or a front proxy the timeout is left alone, since the proxy decides
    how long it reuses a connection.
    """
    mpm = need(ctx.config.mpm)
    for server in ctx.servers.all:
        switch, timeout = server.setting("KeepAlive"), server.setting("KeepAliveTimeout")
        is_main = server.section is None
        if isinstance(switch.effective, Unknown):
            yield switch.effective
        elif mpm == "event" and switch.value is not None and switch.effective == "Off":
            yield Finding(
                "KeepAlive is off, though event makes it nearly free",
                "Every request opens a new connection, and with TLS a new handshake. The event MPM"
                " holds idle connections without a worker.",
                (apache_change(server, switch, Exactly("On"), "Idle connections are cheap."),),
                severity=Severity.INFO,
            )
        elif mpm not in BLOCKING_TIMEOUT_S or switch.effective == "Off" or _is_proxied(ctx):
            continue
        elif isinstance(timeout.effective, Unknown):
            yield timeout.effective
        elif is_main or timeout.value is not None or _only_here(ctx, switch.value):
            seconds = float(timeout.effective or 0)
            if seconds > TOLERATED_TIMEOUT_S:
                reason = f"On {mpm} an idle connection holds a worker."
                yield Finding(
                    f"Idle connections hold {mpm} workers",
                    f"Each keeps a whole worker for up to {seconds:g} s after its last request,"
                    " and a browser opens up to six. New visitors wait behind them.",
                    (apache_change(server, timeout, AtMost(BLOCKING_TIMEOUT_S[mpm]), reason),),
                )


def _only_here(ctx: Context, own_switch: object) -> bool:
    """A virtual host that turns KeepAlive on by itself gains nothing from the main server's fix."""
    return own_switch is not None and ctx.servers.main.setting("KeepAlive").effective == "Off"


def _is_proxied(ctx: Context) -> bool:
    declared = ctx.profile.balancer_idle_timeout_s or ctx.facts.apache.front_proxy
    return bool(declared or ctx.servers.main.own("RemoteIPHeader"))
