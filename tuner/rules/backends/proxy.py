"""mod_proxy's connections, against the backends that take them."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace

from tuner.httpd.semantics.tunables import atoi
from tuner.model.change import AtLeast, Change
from tuner.model.finding import Finding, Severity
from tuner.model.setting import Setting
from tuner.model.unknown import Unknown, known, need
from tuner.pools.fpm_routes import PoolUse
from tuner.pools.proxy_workers import (
    ProxyRoute,
    ProxyWorker,
    fastcgi_routes,
    line_origin,
    parameter_change,
    proxy_routes,
)
from tuner.rules.apache.serving import http2_threads, is_the_panels
from tuner.rules.base import BOOK, HTTPD, IRIS, PHP, Context, Results, rule
from tuner.rules.changes import apache_change
from tuner.rules.worker_counts import allocations, pool_children

ACQUIRE_MS = 3000  # Rides out a burst, and frees the thread well before a client gives up.
TIMEOUT_MARGIN_S = 5  # So that PHP's own error arrives before Apache gives up.
ENDLESS_WAIT_S = 3600  # A longer wait was written to mean "never", and is no limit for a script.


def _at_once(ctx: Context) -> tuple[int, int]:
    """The requests that one process can work on, and that all can.

    One HTTP/2 connection takes a thread, and hands its requests to those of mod_http2.
    """
    asked = any({"h2", "h2c"} & set(x.directive.args) for x in ctx.servers.find("Protocols"))
    more = max(0, http2_threads(ctx) - 1) if asked else 0
    return ctx.threads + more, ctx.workers + _processes(ctx) * more


def _processes(ctx: Context) -> int:
    return math.ceil(ctx.workers / ctx.threads)


def _connections(ctx: Context, worker: ProxyWorker) -> int:
    """The most that all of Apache's processes keep open through this worker."""
    threads, total = _at_once(ctx)
    return min(total, _processes(ctx) * min(worker.number("max") or threads, threads))


@rule(
    "fpm-connection-reuse",
    Severity.WARNING,
    risk="Each PHP request opens a connection, which is what httpd does by default.",
    activation="A reload.",
    sources=(HTTPD,),
)
def fpm_connection_reuse(ctx: Context) -> Results:
    """Do not let idle FastCGI connections hold every PHP-FPM child.

    A child serves one connection until it closes. With `enablereuse=on`, each Apache process keeps
    its connections open, up to one for each thread, mod_http2's included. Once they hold all the
    children, a request on any other connection waits until it times out, while PHP does nothing.

    Reuse is safe only where processes times `max`, over all the workers that lead to a pool, is no
    more than `pm.max_children`. Otherwise tuner turns it off.
    """
    by_pool: dict[str, dict[int, ProxyWorker]] = defaultdict(dict)
    uses = {}
    for route, use in fastcgi_routes(ctx.facts):
        if route.worker and route.worker.reuses and use:
            uses[use.key] = use
            by_pool[use.key][id(route.worker)] = route.worker
        elif route.worker and route.worker.reuses:
            yield Unknown(
                "connections are reused to a FastCGI server whose size tuner cannot read",
                f"it needs {_connections(ctx, route.worker)} children, or enablereuse=off",
            )
    sized = allocations(ctx)
    for key, workers in by_pool.items():
        held = sum(_connections(ctx, worker) for worker in workers.values())
        children = pool_children(uses[key], sized.get(key))
        if held <= children:
            continue
        for worker in workers.values():
            switch = worker.parameters["reuse"]
            value = "off" if switch.name == "enablereuse" else "on"
            yield Finding(
                "Idle connections from Apache can block PHP-FPM",
                f"Apache can keep {held} connections open to a pool of {children} children, and"
                " each holds a child even when idle. Other requests then wait until they time out.",
                (parameter_change(switch, value, "Idle connections held every PHP child."),),
            )


@rule(
    "proxy-pool",
    Severity.INFO,
    risk="With `acquire`, a request that gets no connection in time is answered 503.",
    activation="By hand, then a reload.",
    sources=(BOOK, HTTPD),
)
def proxy_pool(ctx: Context) -> Results:
    """Make `max` and `acquire` do what they were set for.

    Each Apache process has its own pool for a backend. So `max` limits one process, not the
    server; at or above that one's threads, mod_http2's included, and on prefork, it limits nothing.
    Below that, and without `acquire`, threads wait for a connection with no time limit, and a slow
    backend takes them all.

    The right values depend on the backend, so these are steps rather than changes. Lines that a
    hosting panel writes are left alone, since it would write them again.
    """
    for worker in {id(x.worker): x.worker for x in proxy_routes(ctx.servers) if x.worker}.values():
        most = worker.number("max")
        if most > 0 and not is_the_panels(ctx, line_origin(worker.parameters["max"].line).file):
            yield from _check_max(ctx, worker, most)


def _check_max(ctx: Context, worker: ProxyWorker, most: int) -> Results:
    threads, total = _at_once(ctx)
    evidence = (line_origin(worker.parameters["max"].line),)
    if most < total and (most > threads or threads == 1):
        each = max(1, most // _processes(ctx))
        step = f"For about {most} in all, set max={each} acquire={ACQUIRE_MS}. Else remove max."
        yield Finding(
            "A proxy's max does not limit its backend",
            f"max={most} counts within one process, which runs {threads} at a time. The backend"
            f" can get {total} requests at once.",
            evidence=evidence,
            steps=(step if threads > 1 else "On prefork, only MaxRequestWorkers limits them.",),
        )
    elif most < threads and "acquire" not in worker.parameters and worker.url.scheme != "fcgi":
        yield Finding(
            "Threads wait for a backend connection without limit",
            f"max={most} is under the {threads} threads of a process. If the backend slows down,"
            " the others wait for a connection, and serve nothing else.",
            evidence=evidence,
            steps=(f"Add acquire={ACQUIRE_MS} beside max, to answer 503 after that many ms.",),
        )


@rule(
    "proxy-timeout",
    Severity.WARNING,
    risk="A stalled backend holds a worker for longer. ProxyTimeout covers every backend.",
    activation="A reload.",
    sources=(IRIS, HTTPD, PHP),
)
def proxy_timeout(ctx: Context) -> Results:
    """Have Apache wait as long as PHP lets a script run.

    Apache waits for the worker's `timeout`, else ProxyTimeout, else Timeout. PHP stops a script at
    the pool's `request_terminate_timeout`. `max_execution_time` counts only CPU time, so it does
    not stop a script that waits for a database or an API, and matters only without the other.

    Where Apache's wait is the shorter, a slow page gets a 504 although PHP was set up to finish it,
    and its child stays busy for nobody. Where PHP has neither limit, a stuck child never ends.
    """
    seen = set()
    # A handler in the main server serves the virtual hosts, which may all have their own wait.
    vhosts = ctx.servers.vhosts
    is_overridden = bool(vhosts) and all(x.own("ProxyTimeout") or x.own("Timeout") for x in vhosts)
    by_pool: dict[str, Setting | None] = {}
    for route, use in fastcgi_routes(ctx.facts):
        key = (route.server, id(route.worker), use and use.key)
        if use is None or key in seen or (is_overridden and route.server.section is None):
            continue
        seen.add(key)
        if use.key not in by_pool:
            by_pool[use.key] = _php_limit(use)
        wait_s, limit = backend_wait_s(route), by_pool[use.key]
        if isinstance(wait_s, Unknown):
            yield wait_s
        elif limit and need(limit.number) <= 0:
            value = f"= {wait_s}" if wait_s <= ENDLESS_WAIT_S else "to what the slowest page needs"
            yield Finding(
                "Nothing stops a PHP script that Apache gave up on",
                f"Apache waits {wait_s} s, and PHP has no time limit. Each stuck script keeps its"
                " child, until the pool has none left.",
                evidence=(use.pool.origin,),
                steps=(f"Unless scripts must run on, set request_terminate_timeout {value}.",),
                severity=Severity.INFO,
            )
        elif limit and (limit_s := need(limit.number)) > wait_s:
            yield Finding(
                "Apache gives up on PHP before PHP does",
                f"Apache waits {wait_s} s for output, and {limit.name} allows {limit_s} s. A slower"
                " page gets a 504, while PHP keeps working on it.",
                (_longer_wait(route, limit_s + TIMEOUT_MARGIN_S),),
                risky=True,
            )


def backend_wait_s(route: ProxyRoute) -> int | Unknown:
    if route.worker and route.worker.number("timeout"):
        return route.worker.number("timeout")
    own = route.server.setting("ProxyTimeout").effective
    if isinstance(own, Unknown):
        return own
    return atoi(own) if own else route.server.setting("Timeout").number


def _php_limit(use: PoolUse) -> Setting | None:
    """The one that says how long a script may take. None where php.ini was not read."""
    by_the_clock = use.pool.setting("request_terminate_timeout")
    if need(by_the_clock.number) > 0:
        return by_the_clock
    ini = use.pool.settings.get("max_execution_time") or use.fpm.ini.get("max_execution_time")
    return ini if ini and known(ini.number) is not None else None


def _longer_wait(route: ProxyRoute, seconds: int) -> Change:
    reason = "As long as PHP lets a script run."
    if route.worker and (own := route.worker.parameters.get("timeout")):
        return parameter_change(own, str(seconds), reason)
    current = route.server.setting("ProxyTimeout")
    change = apache_change(route.server, current, AtLeast(seconds), reason)
    heirs = (
        route.server.servers.vhosts
        if current.effective is None and not route.server.section
        else ()
    )
    if any(x.own("Timeout") and need(x.setting("Timeout").number) > seconds for x in heirs):
        where = "in each virtual host that needs it: here it would cut those with a longer Timeout"
        return replace(change, by_hand=where)
    return change
