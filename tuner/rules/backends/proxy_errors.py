"""The parameters of mod_proxy that its logged errors call for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tuner.diagnosis.hits import recent_hits
from tuner.model.change import Change
from tuner.model.facts import Facts
from tuner.model.finding import Finding, Severity
from tuner.model.traffic import FULL_KINDS, NEAR_S, LimitHit
from tuner.model.unknown import known
from tuner.pools.proxy_workers import (
    Parameter,
    ProxyRoute,
    line_origin,
    parameter_change,
    proxy_routes,
)
from tuner.rules.base import HTTPD, Context, Results, rule
from tuner.rules.logged import seen_text

TTL_S = 1  # Under the shortest usual idle timeout, which is gunicorn's 2 s.
CONNECT_S = 5  # Time for two lost packets to be sent again.
RESTART_S = 60  # A refused connection this close to a broken one shows a restart.
OCCASIONAL_SHARE = 0.05
ENOUGH_REQUESTS = 200
_APR_TIMEOUT = 70007  # Apache's own wait ended. The kernel's ETIMEDOUT means a dead connection.
_REFUSED = (2, 61, 111)  # No socket file, and ECONNREFUSED on BSD and Linux.
_UNANSWERED = (60, 110, _APR_TIMEOUT)
_KINDS = ("backend-down", "backend-disabled", "backend-failed", "backend-timeout")


class _Errors(NamedTuple):
    route: ProxyRoute
    hits: list[LimitHit]

    def of(self, kind: str, *errnos: int) -> list[LimitHit]:
        return [x for x in self.hits if x.kind == kind and (not errnos or x.errno in errnos)]


@rule(
    "proxy-errors",
    Severity.WARNING,
    risk="Connections are opened more often. `connectiontimeout` fails a request that would wait.",
    activation="A reload.",
    sources=(HTTPD,),
)
def proxy_errors(ctx: Context) -> Results:
    """Set `ttl`, `retry` and the timeouts of a backend from the errors that name it.

    An occasional AH01102 with a reset or an empty answer comes from a connection that the backend,
    or a firewall, closed while it was idle. `ttl=1` has Apache drop it first. Prefork ignores
    `ttl`, and gets `disablereuse=on`.

    After one refused connection, older versions of Apache answer 503 for 60 seconds without trying
    again (AH00940). A backend that has no other to stand in for it gets `retry=0`. One that did not
    answer connection attempts gets `connectiontimeout=5`, with `--risky`.

    Where a few requests timed out while no pool was full, the rule names the setting that cut
    them. Under overload it does not, since a longer wait only holds workers longer.
    """
    yield from (finding for finding, _ in _advice(ctx))


def explained_hits(ctx: Context) -> set[LimitHit]:
    """Those that `proxy-errors` reports, with their cure."""
    if not ctx.options.runs("proxy-errors", ctx.profile.skip):
        return set()
    return {hit for _, hits in _advice(ctx) for hit in hits}


_Advice = Iterator[tuple[Finding, list[LimitHit]]]


def _advice(ctx: Context) -> _Advice:
    for errors in _by_route(ctx.facts):
        for check in (_stale, _kept_out, _unreachable, _cut_short):
            yield from check(ctx, errors)


def _by_route(facts: Facts) -> Iterator[_Errors]:
    by_name: dict[str, list[LimitHit]] = defaultdict(list)
    for hit in recent_hits(facts, *_KINDS):
        by_name[hit.backend].append(hit)
    routes = proxy_routes(facts.servers) if by_name else ()
    for route in {id(x.worker or x): x for x in routes}.values():
        if hits := [x for name in route.url.log_names if name for x in by_name.get(name, ())]:
            yield _Errors(route, hits)


def _stale(ctx: Context, errors: _Errors) -> _Advice:
    worker = errors.route.worker
    broken = [*errors.of("backend-failed"), *errors.of("backend-timeout", 60, 110)]
    hits = [x for x in broken if not _is_near(x, errors.of("backend-down"), RESTART_S)]
    if not (worker and worker.reuses and hits and _are_occasional(ctx, hits)):
        return
    if worker.url.scheme not in ("http", "https", "ajp") or known(ctx.config.mpm) is None:
        return
    reason = "The backend closes idle connections, and a request sent just then fails."
    if ctx.config.mpm == "prefork":
        switch = worker.parameters.get("reuse")
        is_inverse = switch is not None and switch.name == "enablereuse"
        switch = switch or Parameter("disablereuse", "", worker.line)
        change = parameter_change(switch, "off" if is_inverse else "on", reason)
    elif 0 < worker.number("ttl") <= TTL_S:
        return
    else:
        change = _change(errors.route, "ttl", TTL_S, reason)
    why = (
        f"{seen_text(ctx, hits)} That is usually an idle connection to {hits[0].backend}, which it"
        " closed just as Apache sent a request on it."
    )
    step = "If the errors go on, look for crashes and killed workers in the backend's own log."
    title = "Requests fail on connections that the backend had closed"
    yield Finding(title, why, (change,), steps=(step,)), hits


def _kept_out(ctx: Context, errors: _Errors) -> _Advice:
    worker, hits = errors.route.worker, errors.of("backend-disabled")
    if not (worker and hits) or worker.line.name == "balancermember":
        return
    # Trying a backend that does not answer at all would hold a worker each time.
    if "retry" in worker.parameters or errors.of("backend-down", *_UNANSWERED):
        return
    if errors.of("backend-down", *_REFUSED):
        why = (
            f"{seen_text(ctx, hits)} After one refused connection to {hits[0].backend}, Apache"
            " answers 503 for 60 s without trying it, even if it was only restarting."
        )
        change = _change(errors.route, "retry", 0, "No other backend stands in for it.")
        yield Finding("A backend stays shut out after a restart", why, (change,)), hits


def _unreachable(ctx: Context, errors: _Errors) -> _Advice:
    route, hits = errors.route, errors.of("backend-down", *_UNANSWERED)
    if not (route.worker and hits) or "connectiontimeout" in route.worker.parameters:
        return
    name, wait_s = _wait(route)
    # On this host there is no packet to lose: the backend's queue was full.
    if wait_s and wait_s > CONNECT_S and not (route.url.socket or route.url.is_loopback):
        why = (
            f"{seen_text(ctx, hits)} Each attempt to reach {hits[0].backend} held a worker, for"
            f" up to the {wait_s} s of {name}."
        )
        change = _change(route, "connectiontimeout", CONNECT_S, "A dead host holds no worker long.")
        step = "Check the host, the firewall before it, and that its listen queue is not full."
        title = "Workers wait for a backend that cannot be reached"
        yield Finding(title, why, (change,), steps=(step,), risky=True), hits


def _cut_short(ctx: Context, errors: _Errors) -> _Advice:
    route, hits = errors.route, errors.of("backend-timeout", _APR_TIMEOUT)
    name, wait_s = _wait(route)
    if not (hits and wait_s and _are_occasional(ctx, hits)) or ctx.demand.observed.full:
        return
    if any(_is_near(x, recent_hits(ctx.facts, *FULL_KINDS), NEAR_S) for x in hits):
        return
    why = (
        f"{seen_text(ctx, hits)} {hits[0].backend} was silent for the {wait_s} s of {name}, and"
        " tuner saw no pool full."
    )
    how = "ProxyTimeout" if route.url.scheme == "fcgi" and name != "timeout" else "timeout="
    steps = [
        f"If those pages are meant to take longer, raise {how} for them. If not, speed them up."
    ]
    if route.url.scheme == "fcgi":
        steps.append(
            "PHP runs on after Apache gives up, as waiting does not count towards"
            " max_execution_time. Only request_terminate_timeout ends it."
        )
    title = "Some requests take longer than Apache waits"
    yield Finding(title, why, evidence=(line_origin(route.line),), steps=tuple(steps)), hits


def _wait(route: ProxyRoute) -> tuple[str, int | None]:
    """The setting that bounds a wait for this backend, and its seconds."""
    if route.worker and route.worker.number("timeout"):
        return "timeout", route.worker.number("timeout")
    own = route.server.setting("ProxyTimeout")
    setting = own if own.effective is not None else route.server.setting("Timeout")
    return setting.name, known(setting.number)


def _change(route: ProxyRoute, name: str, value: int, reason: str) -> Change:
    assert route.worker
    parameter = route.worker.parameters.get(name) or Parameter(name, "", route.worker.line)
    return parameter_change(parameter, str(value), reason)


def _is_near(hit: LimitHit, others: list[LimitHit], within_s: float) -> bool:
    return any(abs((hit.last_at or 0) - (x.last_at or 0)) <= within_s for x in others)


def _are_occasional(ctx: Context, hits: list[LimitHit]) -> bool:
    """So they are, for all that a short access log shows."""
    logs = ctx.facts.evidence.logs
    traffic = logs.traffic if logs else None
    if traffic is None or traffic.requests < ENOUGH_REQUESTS:
        return True
    failed = sum(count for status, count in traffic.statuses.items() if status.startswith("5"))
    count = sum(hit.count_since_change for hit in hits)
    return min(failed, count) <= traffic.requests * OCCASIONAL_SHARE
