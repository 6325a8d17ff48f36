"""The InterSystems Web Gateway's limits, against Apache's."""

from __future__ import annotations

from tuner.model.change import Change
from tuner.model.finding import Finding, Severity
from tuner.model.gateway import Gateway
from tuner.model.setting import Setting
from tuner.model.unknown import NOT_PROBED, Unknown, known, need
from tuner.rules.base import IRIS, Context, Results, rule
from tuner.rules.changes import change_by_hand

DEFAULT_TIMEOUT_S = 60  # The gateway's own, which is never reported.
_BY_HAND = "By hand, in the gateway's management pages: its vendor discourages editing CSP.ini."
_FIELDS = {
    "MAX_CONNECTIONS": "Maximum Connections",
    "Maximum_Server_Connections": "Maximum Server Connections",
    "Server_Response_Timeout": "Server Response Timeout",
    "Queued_Request_Timeout": "Queued Request Timeout",
}


def _gateway(ctx: Context) -> Gateway | None:
    is_loaded = any(name.lower().startswith("csp_module") for name in ctx.config.modules)
    return need(ctx.facts.gateway) if is_loaded or ctx.facts.gateway != NOT_PROBED else None


def _change(setting: Setting, value: int, server: str = "", then: str = "") -> Change:
    page = f"Server Access > {server}" if server else "Default Parameters"
    where = f"in the Web Gateway's management pages, {page} > {_FIELDS[setting.name]}{then}"
    return change_by_hand("web-gateway", setting, value, where, f"[{server or 'SYSTEM'}]")


@rule(
    "gateway-connections",
    Severity.WARNING,
    risk="Each connection is an IRIS process, which takes memory there.",
    activation=f"{_BY_HAND} MAX_CONNECTIONS needs a stop and start of Apache.",
    sources=(IRIS,),
)
def gateway_connections(ctx: Context) -> Results:
    """Allow the Web Gateway a connection for each Apache worker.

    A request that finds no free connection waits in the gateway, holding its Apache worker, and
    fails after Queued_Request_Timeout. So MAX_CONNECTIONS, 1024 by default, should be at least the
    MaxRequestWorkers that tuner recommends. A higher limit adds nothing, because a worker uses one
    connection at a time.

    A server's own Maximum_Server_Connections may be there to protect IRIS, so a lower one is only
    a note.
    """
    gateway = _gateway(ctx)
    if gateway is None:
        return
    workers = ctx.workers
    wait_s = known(gateway.queue_timeout.number)
    fate = "The rest wait in the gateway" + (f", and fail after {wait_s} s." if wait_s else ".")
    limits = [
        ("", gateway.most_connections),
        *((x.name, x.most_connections) for x in gateway.servers),
    ]
    for server, setting in limits:
        if isinstance(setting.effective, Unknown):
            yield setting.effective
        elif 0 < (most := known(setting.number) or 0) < workers:
            then = "" if server else ", then stop and start Apache"
            yield Finding(
                "The Web Gateway has fewer connections than Apache",
                f"Apache can pass it {workers} requests at once, and {setting.name} is {most}."
                f" {fate}",
                (_change(setting, workers, server, then),),
                steps=(
                    f"First check that IRIS has the memory and licence for {workers} processes.",
                ),
                severity=Severity.INFO if server else None,
            )


@rule(
    "gateway-timeouts",
    Severity.INFO,
    risk="A request that IRIS needs longer for, such as a bulk export, fails.",
    activation=_BY_HAND,
    sources=(IRIS,),
)
def gateway_timeouts(ctx: Context) -> Results:
    """Keep the Web Gateway from holding a worker for longer than Apache's Timeout.

    The gateway waits for IRIS by its own timeouts, and the Apache worker waits with it. With a
    Server_Response_Timeout of 900, a stalled IRIS holds every worker for a quarter of an hour. The
    rule reports a response or queue timeout above both Apache's Timeout and the gateway's default
    of 60 seconds. No_Activity_Timeout concerns idle connections, which hold no worker.
    """
    gateway = _gateway(ctx)
    if gateway is None:
        return
    apache_s = max(need(server.setting("Timeout").number) for server in ctx.servers.all)
    most_s = max(apache_s, DEFAULT_TIMEOUT_S)
    timeouts = [("", gateway.response_timeout), ("", gateway.queue_timeout)]
    for server, setting in (*timeouts, *((x.name, x.response_timeout) for x in gateway.servers)):
        if isinstance(setting.effective, Unknown):
            yield setting.effective
        elif (seconds := known(setting.number) or 0) > most_s:
            yield Finding(
                "A stalled IRIS can hold Apache's workers for long",
                f"{setting.name} lets each request keep its worker for {seconds} s, where Apache's"
                f" own Timeout is {apache_s} s. Keep it only if some requests need that long.",
                (_change(setting, most_s, server),),
                risky=True,
            )
