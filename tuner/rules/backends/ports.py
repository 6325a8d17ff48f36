"""The local ports that connections to a backend use up."""

from __future__ import annotations

from tuner.model.change import Exactly
from tuner.model.finding import Finding, Severity
from tuner.model.unknown import known, need
from tuner.pools.proxy_workers import line_origin, proxy_routes
from tuner.rules.base import LINUX, ORACLE, Context, Results, rule
from tuner.rules.changes import sysctl, sysctl_change

TIME_WAIT_S = 60  # Fixed in Linux.
DEFAULT_RANGE = (32768, 60999)
FEW_PORTS = 10_000  # About a third of the default.


@rule(
    "ephemeral-ports",
    Severity.WARNING,
    risk="Outgoing connections may take a port that a firewall rule or a later service expects.",
    activation="sysctl.",
    sources=(ORACLE, LINUX),
)
def ephemeral_ports(ctx: Context) -> Results:
    """Keep enough local ports for backends that get a new connection with each request.

    A connection that Apache closes first keeps its port for 60 seconds, so the default range
    allows at worst 470 new connections a second to one address; often the backend closes first.
    `net.ipv4.tcp_tw_reuse = 1` lets an outgoing connection take such a port, and the default of 2
    does so for loopback only.

    The rule speaks where the range was cut to under 10,000 ports, or where a stated load, at one
    request a second on each connection, would pass that rate. It never widens the range beyond
    the default, which would take in the ports of other services.
    """
    routes = [
        route
        for route in proxy_routes(ctx.servers)
        if not route.url.socket
        and not (route.worker and (route.worker.reuses or route.worker.url.socket))
    ]
    if not routes:
        return
    ports = known(sysctl(ctx.facts, "net.ipv4.ip_local_port_range"))
    reuse = known(sysctl(ctx.facts, "net.ipv4.tcp_tw_reuse"))
    stamps = known(sysctl(ctx.facts, "net.ipv4.tcp_timestamps"))
    bounds = [int(x) for x in (need(ports.effective) or "").split() if x.isdigit()] if ports else []
    if ports is None or reuse is None or len(bounds) != 2:
        return
    can_reuse = stamps is None or stamps.effective != "0"
    mode = reuse.effective if can_reuse else "0"
    routes = [x for x in routes if mode != "1" and not (mode == "2" and x.url.is_loopback)]
    count, load = bounds[1] - bounds[0] + 1, ctx.demand.connections
    changes = []
    if count < FEW_PORTS:
        default = Exactly("{} {}".format(*DEFAULT_RANGE))
        changes.append(sysctl_change(ctx.facts, ports, default, "The kernel's default."))
    loaded = load is not None and load.value * TIME_WAIT_S > count
    if loaded and can_reuse:
        reason = "Outgoing connections may take a port that is in TIME_WAIT."
        changes.append(sysctl_change(ctx.facts, reuse, Exactly("1"), reason))
    if routes and (changes or loaded):
        against = f", against {load.value} clients at once" if load and loaded else ""
        yield Finding(
            "Connections to a backend can run out of ports",
            f"Each request opens one, and keeps its port for {TIME_WAIT_S} s if Apache closes"
            f" first. At worst, {count} ports allow {count // TIME_WAIT_S} a second{against}.",
            tuple(changes),
            evidence=tuple(dict.fromkeys(line_origin(route.line) for route in routes)),
            steps=() if can_reuse else ("Turn net.ipv4.tcp_timestamps on: port reuse needs it.",),
            severity=None if count < FEW_PORTS else Severity.INFO,
            estimate=True,
        )
