"""An nginx that passes requests to this Apache."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from tuner.model.change import Change
from tuner.model.finding import Finding, Severity
from tuner.model.nginx import (
    HTTP2_DIRECTIVE_SINCE,
    REUSES_BY_DEFAULT_SINCE,
    UPSTREAM_TIMEOUT_SINCE,
    Nginx,
    Route,
    Upstream,
)
from tuner.model.setting import Origin, Setting
from tuner.model.units import counted
from tuner.model.unknown import NOT_PROBED, Unknown, known, need
from tuner.rules.base import BOOK, HTTPD, Context, Results, rule
from tuner.rules.changes import change_by_hand

CONNECTIONS_PER_REQUEST = 2  # The client's, and the one to Apache.
FILES_PER_CONNECTION = 2  # Its socket, and a file to serve or to buffer in.
USUAL_OPEN_FILES = 1024  # systemd's soft limit.
MOST_PROCESSES_PER_CPU = 2
MOST_IDLE_SHARE = 0.25  # Of the workers of an MPM where an idle connection holds one.
BRIEF_IDLE_MS = 2000  # A worker that is held no longer is soon free again.
KEPT_CONNECTIONS = 32  # nginx's default, in the versions that have one.
_ACTIVATION = "By hand, then nginx -t and a reload of nginx."
_KEEP_NONE = 'Have nginx keep none: proxy_set_header Connection "close";'
_THEN = "then run nginx -t and reload nginx"


def _nginx(ctx: Context) -> Nginx | None:
    if ctx.facts.nginx == NOT_PROBED and ctx.facts.apache.front_proxy != "nginx":
        return None
    return need(ctx.facts.nginx)


def _change(
    ctx: Context, setting: Setting, value: object, block: str, scope: str = "", file: str = ""
) -> Change:
    """`file` holds the block, where that is not the main file."""
    nginx = known(ctx.facts.nginx)
    file = setting.origin.file if setting.origin else file or (nginx.main_file if nginx else "")
    if owner := ctx.facts.managed.get(file):
        return change_by_hand(
            "nginx", setting, value, f"{file} is managed by {owner}: set it there", scope
        )
    where = f"edit {setting.name}" if setting.origin else f"add {setting.name} {value}; to {block}"
    return change_by_hand("nginx", setting, value, f"{where}, {_THEN}", scope)


def _steps(ctx: Context, places: Iterable[Origin], *edits: str) -> tuple[str, ...]:
    """The edits, which in a generated file are its owner's to make."""
    owners = {ctx.facts.managed.get(place.file) for place in places}
    named = " and ".join(sorted(filter(None, owners)))
    if not named or not edits:
        return edits
    if None in owners:
        return (*edits, f"Some of these files are managed by {named}: for those, set it there.")
    wanted = (edit.replace(f", {_THEN}", "") for edit in edits)
    return (f"This is managed by {named}, so an edit would be lost. Have {named} do this:", *wanted)


def _cpus(ctx: Context) -> int | Unknown:
    """As `worker_processes auto` counts them: the machine's, whatever the cgroup allows."""
    return math.ceil(ctx.options.cpus) if ctx.options.cpus else ctx.facts.system.cpus


def _processes(ctx: Context, nginx: Nginx) -> int:
    setting = nginx.worker_processes
    return max(1, need(_cpus(ctx) if setting.effective == "auto" else setting.number))


@rule(
    "nginx-workers",
    Severity.WARNING,
    risk="Each connection that is in use takes a little memory.",
    activation=_ACTIVATION,
    sources=(BOOK,),
)
def nginx_workers(ctx: Context) -> Results:
    """Give nginx enough connections to keep Apache's workers busy.

    A proxied request takes two of a process's `worker_connections`, so nginx passes on at most
    processes times connections, halved. That should cover Apache's workers and a stated load, and
    `worker_rlimit_nofile` must allow as many files. One process for each CPU is enough: more than
    two for each only compete. Where the packaged values suffice, changing them gains nothing.
    """
    nginx = _nginx(ctx)
    if nginx is None:
        return
    processes, cpus = _processes(ctx, nginx), known(_cpus(ctx))
    load, main = ctx.demand.connections, nginx.main_file
    wanted, cause = ctx.workers, "Apache's workers"
    if load and load.value > wanted:
        wanted, cause = load.value, load.note
    each, files = need(nginx.worker_connections.number), known(nginx.worker_rlimit_nofile.number)
    passed = processes * min(each, files or each) // CONNECTIONS_PER_REQUEST
    changes = []
    too_many = cpus and processes > cpus * MOST_PROCESSES_PER_CPU
    if cpus and (too_many or (processes < cpus and passed < wanted)):
        changes.append(_change(ctx, nginx.worker_processes, "auto", f"the top of {main}"))
    needed = math.ceil(wanted * CONNECTIONS_PER_REQUEST / (cpus if cpus and changes else processes))
    if each < needed:
        each = 1 << (needed - 1).bit_length()
        changes.append(_change(ctx, nginx.worker_connections, each, f"the events block of {main}"))
    if (files or USUAL_OPEN_FILES) < needed:
        limit = each * FILES_PER_CONNECTION
        changes.append(_change(ctx, nginx.worker_rlimit_nofile, limit, f"the top of {main}"))
    if passed < wanted:
        yield Finding(
            "nginx has too few connections for Apache",
            f"With {counted(processes, 'process', 'processes')} it can pass on {passed} requests at"
            f" once, against {wanted} ({cause}). Past that it drops connections.",
            tuple(changes),
        )
    elif too_many:
        yield Finding(
            "nginx runs more processes than the CPUs can use",
            f"{processes} processes share {counted(cpus or 0, 'CPU')}. Each can keep one busy.",
            tuple(changes),
            severity=Severity.INFO,
        )
    elif changes:
        yield Unknown(
            "cannot tell how many files nginx may open",
            f"each process needs {needed}: set worker_rlimit_nofile",
        )


@rule(
    "nginx-http2",
    Severity.INFO,
    risk="A browser sends more requests at once, and nginx passes them all to Apache.",
    activation=_ACTIVATION,
    sources=(BOOK,),
)
def nginx_http2(ctx: Context) -> Results:
    """Offer HTTP/2 where nginx ends TLS.

    Browsers talk to nginx, so that is where HTTP/2 counts; Apache's Protocols and MPM play no part.
    It saves round trips for distant clients, and does not raise throughput. From nginx 1.25.1 it
    is `http2 on;`, and before that a parameter of `listen`. An explicit `http2 off;` is respected.
    """
    nginx = _nginx(ctx)
    if nginx is None or not nginx.without_http2 or nginx.has_http2_module is False:
        return
    new, old = "add http2 on; to each of these server blocks", "add http2 to each of these lines"
    step = f"From nginx 1.25.1, {new}; before it, {old}"
    if nginx.version:
        step = (new if nginx.version >= HTTP2_DIRECTIVE_SINCE else old).capitalize()
    steps = _steps(ctx, nginx.without_http2, f"{step}, {_THEN}.")
    if all(ctx.facts.managed.get(place.file) == "Plesk" for place in nginx.without_http2):
        steps = ("Plesk writes these files. Turn it on there: `plesk bin http2_pref enable`.",)
    yield Finding(
        "nginx serves TLS without HTTP/2",
        "Browsers open up to six connections, each with its own handshake, and queue the rest of a"
        f" page's files. With HTTP/2 they ask for all at once, of Apache's {ctx.workers}"
        " workers.",
        evidence=nginx.without_http2,
        steps=steps,
    )


@rule(
    "nginx-keepalive",
    Severity.WARNING,
    risk="With fewer or shorter-lived idle connections, nginx connects to Apache more often.",
    activation=_ACTIVATION,
    sources=(BOOK, HTTPD),
)
def nginx_keepalive(ctx: Context) -> Results:
    """Fit nginx's idle connections to Apache's MPM and KeepAliveTimeout.

    Each nginx process keeps up to `keepalive` idle connections for an upstream. On prefork and
    worker each holds an Apache worker, so together they should hold at most a quarter of them.
    nginx should also be the one to close them: if Apache does so just as nginx sends a POST, the
    client gets a 502.

    On event, idle connections are cheap. There the rule reports a `keepalive` that has no effect,
    since before 1.29.7 nginx also needs HTTP/1.1 and an empty Connection header, and, with a
    stated load, the lack of one.
    """
    nginx = _nginx(ctx)
    if nginx is None:
        return
    idle_ms = _apache_idle_ms(ctx)
    if not idle_ms:
        return
    reusing = {route.upstream for route in nginx.routes if route.persistent}
    kept = [x for x in nginx.upstreams if need(x.keepalive.number) > 0]
    live = [upstream for upstream in kept if upstream.name in reusing]
    if need(ctx.config.mpm) == "event":
        yield from _unused(ctx, nginx, {upstream.name for upstream in kept})
    elif live and idle_ms > BRIEF_IDLE_MS:
        yield from _held_workers(ctx, _processes(ctx, nginx), live)
    # A second's margin, or half of a timeout that is too short for that.
    sooner_ms = max(idle_ms - 1000, idle_ms // 2)
    value = f"{sooner_ms}ms" if sooner_ms % 1000 else f"{sooner_ms // 1000}s"
    title = "Apache closes connections that nginx means to reuse"
    for upstream in live:
        if nginx.version and nginx.version < UPSTREAM_TIMEOUT_SINCE:
            yield Finding(
                title,
                f"This nginx keeps an idle one until Apache closes it, after {idle_ms / 1000:g} s."
                " A POST sent just then gets a 502.",
                evidence=(upstream.origin,),
                steps=("Upgrade nginx: from 1.15.3 an upstream takes a keepalive_timeout.",),
                severity=Severity.INFO,
            )
        elif (own_ms := need(upstream.keepalive_timeout_ms)) >= idle_ms:
            yield Finding(
                title,
                f"nginx keeps an idle one for {own_ms / 1000:g} s, and Apache for"
                f" {idle_ms / 1000:g} s. A POST sent just as Apache closes it gets a 502.",
                (_upstream_change(ctx, upstream, upstream.keepalive_timeout, value),),
                severity=Severity.INFO,
            )


def _apache_idle_ms(ctx: Context) -> int:
    """The shortest KeepAliveTimeout; zero where no host keeps connections."""
    keeping = (x for x in ctx.servers.all if need(x.setting("KeepAlive").effective) != "Off")
    seconds = (float(need(x.setting("KeepAliveTimeout").effective) or 0) for x in keeping)
    return round(min(seconds, default=0) * 1000)


def _upstream_change(ctx: Context, upstream: Upstream, setting: Setting, value: object) -> Change:
    block = f"the upstream at {upstream.origin}"
    return _change(ctx, setting, value, block, f"upstream {upstream.name}", upstream.origin.file)


def _held_workers(ctx: Context, processes: int, live: Sequence[Upstream]) -> Results:
    lasting = [x for x in live if need(x.keepalive_timeout_ms) > BRIEF_IDLE_MS]
    workers = ctx.workers
    held = processes * sum(need(upstream.keepalive.number) for upstream in lasting)
    if held <= workers * MOST_IDLE_SHARE:
        return
    each = int(workers * MOST_IDLE_SHARE / processes / len(lasting))
    yield Finding(
        "nginx's idle connections hold Apache's workers",
        f"Its {counted(processes, 'process', 'processes')} can keep {held} open, and each holds one"
        f" of Apache's {workers} workers. A request on a new connection waits behind them.",
        tuple(
            _upstream_change(ctx, upstream, upstream.keepalive, each)
            for upstream in lasting
            if 0 < each < need(upstream.keepalive.number)
        ),
        steps=() if each else _steps(ctx, (x.origin for x in lasting), _KEEP_NONE),
    )


def _unused(ctx: Context, nginx: Nginx, kept: set[str]) -> Results:
    inert = [x for x in nginx.routes if x.upstream in kept and x.persistent is False]
    if inert:
        yield Finding(
            "nginx's keepalive to Apache has no effect",
            "The upstream keeps connections, but these requests ask Apache to close them.",
            evidence=tuple(route.origin for route in inert),
            steps=_steps(ctx, (x.origin for x in inert), *_persistence_steps(inert)),
            severity=Severity.INFO,
        )
    load, is_old = ctx.demand.connections, (nginx.version or ()) < REUSES_BY_DEFAULT_SINCE
    fresh = [x for x in nginx.routes if x.upstream not in kept] if is_old else []
    if load and fresh:
        first = (
            f"Point proxy_pass at an upstream block with keepalive {KEPT_CONNECTIONS}; in it, and"
            " keep the Host header that Apache gets now."
        )
        yield Finding(
            "nginx opens a connection to Apache for each request",
            f"At {load.value} connections ({load.note}) that costs CPU and local ports, and the"
            " event MPM keeps idle ones without a worker.",
            evidence=tuple(route.origin for route in fresh),
            steps=_steps(
                ctx,
                (x.origin for x in fresh),
                first,
                *_persistence_steps([x for x in fresh if not x.persistent]),
            ),
            severity=Severity.INFO,
        )


def _persistence_steps(routes: Sequence[Route]) -> tuple[str, ...]:
    if not routes:
        return ()
    header = 'Set proxy_set_header Connection "";'
    if places := [route.headers for route in routes if route.headers]:
        header += (
            f" beside the other headers, as at {places[0]}: in a deeper block it would drop them"
        )
    return ("Set proxy_http_version 1.1; there.", f"{header}, {_THEN}.")
