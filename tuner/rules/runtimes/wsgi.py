"""mod_wsgi: the size of each daemon group, and how applications are given to groups."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tuner.diagnosis.hits import recent_hits
from tuner.httpd.semantics.wsgi import GLOBAL, DaemonGroup, Script, daemon_groups, scripts
from tuner.model.budget import Allocation
from tuner.model.change import MEMORY, Activation, Change, Exactly, Target
from tuner.model.finding import Finding, Severity
from tuner.model.units import counted, format_size, times_text
from tuner.model.unknown import Unknown, known, need
from tuner.rules import allocation_text
from tuner.rules.base import MOD_WSGI, Context, Results, rule
from tuner.rules.changes import apache_change
from tuner.sizing.threads import ProcessesAndThreads, computes, regrouped

RELOAD = "A reload. It restarts every daemon process, whose requests get 3 s to finish."


@rule(
    "wsgi-sizing",
    Severity.WARNING,
    risk=(
        "More threads open more database connections. A second process does not share what the"
        " first keeps in memory, and a second thread needs code that is safe for threads."
    ),
    activation=RELOAD,
    sources=(MOD_WSGI,),
)
def wsgi_sizing(ctx: Context) -> Results:
    """Fit each mod_wsgi daemon group to memory and to the load.

    A group serves `processes` times `threads` requests at once: 15 unless WSGIDaemonProcess says
    otherwise. Pages that wait get more threads. A Python process runs on one CPU at a time, so
    pages that compute get more processes, up to one for each CPU. The group comes down, by whole
    processes first, when it would not fit in memory.

    Going from one process to several, or from one thread to several, can break an application, so
    it is risky. Without `--risky`, the plan has as much as can be done without that.
    """
    groups = daemon_groups(ctx.servers) if ctx.config.has_module("wsgi") else ()
    for group in groups:
        if isinstance(group.shape, Unknown):
            yield group.shape
        elif allocation := need(ctx.budget).allocation(group.key):
            is_hopeless = allocation.limit in need(ctx.budget).exhausted
            if not is_hopeless:
                yield from _sized(ctx, group, allocation_text.as_proposed(allocation))


def _sized(ctx: Context, group: DaemonGroup, allocation: Allocation) -> Iterator[Finding]:
    consumer, pool = allocation.consumer, ctx.demand.by_key[group.key][1]
    who, now = f"mod_wsgi's {pool.label}", ProcessesAndThreads(*need(group.shape))
    safe = regrouped(ctx.demand, pool, allocation.workers, risky=False)
    if allocation.workers < consumer.current:
        changes = _changes(group, allocation, safe)
        yield allocation_text.too_many(
            ctx, allocation, f"{consumer.current} threads of {who}", changes
        )
        return
    most = max(allocation.workers, min(consumer.wanted_at_a_risk, allocation.ceiling))
    best = regrouped(ctx.demand, pool, most, risky=True)
    # A second process that only the highest guess at the load would need is not worth a finding.
    if not ctx.options.risky and most == allocation.workers and pool.threads > 1:
        best = safe
    # Room that is only left over from sharing memory out is no risky step.
    if not any(after > before == 1 for before, after in zip(now, best)):
        best = safe
    if best == safe or not (ctx.options.risky or safe == now):
        if allocation_text.is_short(allocation):
            yield allocation_text.too_few(ctx, allocation, who, _changes(group, allocation, safe))
        elif over := allocation_text.tolerated(
            ctx, allocation, f"{consumer.current} threads of {who}"
        ):
            yield over
    if best != safe:
        yield _riskier(ctx, group, replace(allocation, workers=most), best, is_all=safe == now)


def _riskier(
    ctx: Context,
    group: DaemonGroup,
    allocation: Allocation,
    best: ProcessesAndThreads,
    *,
    is_all: bool,
) -> Finding:
    pool, (processes, threads) = ctx.demand.by_key[group.key][1], need(group.shape)
    whys, checks = [], []
    if best.threads > threads == 1:
        whys.append("Its pages mostly wait, and a thread waits in far less memory than a process.")
        checks.append("is safe for threads")
    if best.processes > processes == 1:
        doing = "Its pages compute" if computes(ctx.demand, pool) else "It will need a second CPU"
        whys.append(f"{doing}, and a Python process runs on one CPU at a time.")
        checks.append("keeps no sessions, locks or caches in one process's memory")
    size_bytes = allocation.consumer.worker_bytes.value * threads
    return Finding(
        f"mod_wsgi's {pool.label} would serve more with {_text(best)}",
        f"It has {_text(ProcessesAndThreads(processes, threads))}. {' '.join(whys)} A process takes"
        f" {format_size(size_bytes)} ({allocation.consumer.worker_bytes.basis.value}).",
        _changes(group, allocation, best),
        steps=(f"First check that the application {', and '.join(checks)}.",),
        severity=Severity.WARNING if is_all or ctx.options.risky else Severity.INFO,
        risky=True,
        estimate=True,
        gain=ctx.gain if ctx.options.risky else 1.0,
    )


def _text(shape: ProcessesAndThreads) -> str:
    processes = counted(shape.processes, "process", "processes")
    return f"{processes} of {counted(shape.threads, 'thread')}"


def _changes(
    group: DaemonGroup, allocation: Allocation, shape: ProcessesAndThreads
) -> tuple[Change, ...]:
    reason = allocation_text.limit_reason(allocation)
    changes = [
        replace(option_change(group, name, value, reason), priority=MEMORY)
        for name, value in shape._asdict().items()
        if value != known(group.option(name).number)
    ]
    # The measured size is a thread's share of its process, and so holds only for as many threads.
    if changes and changes[-1].target.name == "processes":
        changes[0] = allocation_text.as_limit(changes[0], allocation)
    return tuple(changes)


def option_change(group: DaemonGroup, name: str, value: int, reason: str) -> Change:
    target = Target("apache", name, group.scope, group.line.order)
    return Change(target, Exactly(str(value)), group.option(name), reason, Activation.RELOAD)


@rule(
    "wsgi-groups",
    Severity.WARNING,
    risk="Applications that share a daemon group and its main interpreter share their globals.",
    activation=RELOAD,
    sources=(MOD_WSGI,),
)
def wsgi_groups(ctx: Context) -> Results:
    """Report daemon groups that time out, or that no application uses.

    mod_wsgi runs each application in a sub-interpreter. C extensions such as NumPy and lxml can
    hang there, and then every request times out. `WSGIApplicationGroup %{GLOBAL}` moves it to the
    main interpreter. That is risky, and is planned only for a group with one application.

    WSGIDaemonProcess only starts a group. Without WSGIProcessGroup or `process-group=`, the
    application is still loaded into every Apache child.
    """
    if not ctx.config.has_module("wsgi"):
        return
    mounted, hits = list(scripts(ctx.servers)), recent_hits(ctx.facts, "wsgi-timeout")
    groups = daemon_groups(ctx.servers)
    for key in dict.fromkeys(hit.pool or "" for hit in hits):
        own = [hit for hit in hits if hit.pool == key]
        name, times = key.partition("/")[2], times_text(sum(x.count_since_change for x in own))
        seen = f'"{own[0].code}" is in {own[0].file} {times}. Each request ended in status 504.'
        yield _timed_out(name, seen, [x for x in mounted if x.process_group == name])
    named = {script.process_group for script in mounted}
    for group in (x for x in groups if x.name not in named and None not in named):
        inside = [x for x in mounted if not x.process_group and x.found.server is group.server]
        if inside:
            yield Finding(
                f"No application uses mod_wsgi's group {group.name}",
                "The application beside it runs inside every Apache child, while the group's"
                " processes stay idle.",
                evidence=(group.line.origin, inside[0].found.directive.origin),
                steps=(f"Add `WSGIProcessGroup {group.name}` beside the application.",),
            )


def _timed_out(name: str, seen: str, own: list[Script]) -> Finding:
    title = f"Requests to mod_wsgi's group {name} timed out"
    apart = [script for script in own if script.application_group != GLOBAL]
    if not apart:
        step = "Find what the application waits for: request-timeout= logs each thread's stack."
        return Finding(title, f"{seen} More threads would only wait too.", steps=(step,))
    why = f"{seen} It runs in a sub-interpreter, where C extensions such as NumPy can hang."
    found, setting = apart[0].found, apart[0].found.server.setting("WSGIApplicationGroup")
    # A server's line would move its other applications too, and those of every virtual host.
    rivals = (x for x in scripts(found.server.servers) if x.found.server is found.server)
    programs = {x.found.directive.args[1:2] for x in (*own, *rivals)}
    is_alone = len(programs) == 1 and all(x.application_group is None for x in own)
    is_alone &= bool(found.server.section) or len(list(scripts(found.server.servers))) == 1
    if not is_alone:
        step = f"Give each application a group of its own, and `WSGIApplicationGroup {GLOBAL}`."
        return Finding(title, why, evidence=(found.directive.origin,), steps=(step,))
    reason = "C extensions can hang in a sub-interpreter."
    changes = (
        apache_change(server, server.setting(setting.name), Exactly(GLOBAL), reason)
        for server in dict.fromkeys(x.found.server for x in apart)
    )
    return Finding(title, why, tuple(changes), risky=True)
