"""The size of the MPM."""

from __future__ import annotations

from dataclasses import replace

from tuner.httpd.semantics.mpm import MPM_DIRECTIVES, clamp_lines
from tuner.httpd.semantics.tunables import SIZING, atoi, spelling
from tuner.model.budget import APACHE, Allocation
from tuner.model.change import MEMORY, PINNED, AtLeast, Change, Exactly
from tuner.model.finding import Finding, Severity
from tuner.model.unknown import Unknown, known, need
from tuner.pools.apache import SIZED_MPMS
from tuner.pools.mpm_settings import FEWEST_THREADS, mpm_values, wider_threads
from tuner.rules import allocation_text
from tuner.rules.base import BOOK, HTTPD, IRIS, ORACLE, Context, Results, rule
from tuner.rules.changes import apache_change

_REASONS = {
    "ServerLimit": "Slots for the child processes; httpd clamps the worker limit to them.",
    "ThreadLimit": "httpd clamps ThreadsPerChild to this.",
    "ThreadsPerChild": "The worker limit must be a whole multiple of this.",
    "MaxRequestWorkers": "The limit that httpd really uses.",
    "StartServers": "How many start with the server, ready for a burst.",
    "MinSpareServers": "Idle children kept for a burst, well under the worker limit.",
    "MinSpareThreads": "Idle threads kept for a burst, well under the worker limit.",
    "MaxSpareServers": "Apache stops idle children above this number.",
    "MaxSpareThreads": "Apache stops children while more threads are idle.",
}
NEARLY_ALL = 0.9
_ACTIVATION = "A reload; a stop and start if ServerLimit or ThreadLimit changes."


@rule(
    "mpm-sizing",
    Severity.WARNING,
    risk="Too low a limit makes requests queue; too high a one exhausts memory.",
    activation=_ACTIVATION,
    sources=(BOOK, IRIS, ORACLE),
)
def mpm_sizing(ctx: Context) -> Results:
    """Fit Apache's workers to memory and to the expected load.

    The limit comes down when that many busy workers would not fit in the memory budget: queueing
    costs milliseconds, where swapping or the OOM killer costs the site. It goes up only for a
    need, from `--concurrency`, the profile or observed traffic, and never past what memory holds.
    Spare memory alone is no reason to raise it. A cut that rests on an assumed worker size is
    risky, unless the server has had no traffic and the limit is the package's own. On a server
    that has coped so far, the finding only says how to get a worker measured.

    MaxRequestWorkers, ServerLimit, ThreadsPerChild, ThreadLimit and the spare settings change as
    one set that httpd takes without correcting it. Where the load comes suddenly, enough children
    start at once: httpd otherwise forks 1, 2, 4 and so on each second while requests wait.

    An event child whose threads are all busy closes its keep-alive connections, even while other
    children are idle. Where a recording shows enough active connections for that, and one larger
    child could hold them all, the same workers are regrouped into fewer children.
    """
    budget = need(ctx.budget)
    yield from budget.blind_spots
    allocation = budget.allocation(APACHE)
    if allocation is None or allocation.limit in budget.exhausted:
        return
    consumer, changes = allocation.consumer, mpm_changes(ctx)
    if consumer.pinned:
        return
    who = f"{consumer.current} Apache workers"
    if allocation.fitting < consumer.current:
        cut = allocation_text.as_proposed(allocation)
        if not allocation_text.waits_for_others(ctx, allocation):
            yield allocation_text.too_many(ctx, cut, who, mpm_changes(ctx, cut))
        if allocation.workers == consumer.current:  # The cut is not in the plan.
            yield from _spares(ctx, allocation, changes)
    elif allocation_text.is_short(allocation):
        yield _questioned(ctx, allocation_text.too_few(ctx, allocation, "Apache", changes))
    elif over := allocation_text.tolerated(ctx, allocation, who):
        yield over
    elif threads := _regrouped(ctx):
        why = (
            f"{ctx.demand.observed.active} connections were making requests at once, and one child"
            " can get them all. When its threads are all busy it closes its keep-alive"
            f" connections, and a request that was just sent on one fails. With {threads} threads"
            " it has room, and the worker limit stays as it is."
        )
        yield Finding("An event child can run out of threads", why, changes, severity=Severity.INFO)
    else:
        yield from _spares(ctx, allocation, changes)


def _spares(ctx: Context, allocation: Allocation, changes: tuple[Change, ...]) -> Results:
    if changes and not _clamped_values(ctx) and not ctx.profile.pin.apache:
        why = (
            "They set how many workers stand ready, so that a burst need not wait for new ones to"
            f" start. These values suit a limit of {allocation.workers}."
        )
        title = "The start-up and spare settings do not suit the worker limit"
        yield Finding(title, why, changes, severity=Severity.INFO, minor=True)


@rule(
    "mpm-clamped",
    Severity.WARNING,
    risk="Where memory allows the written limit, Apache will now really run that many workers.",
    activation=_ACTIVATION,
    sources=(HTTPD,),
)
def mpm_clamped(ctx: Context) -> Results:
    """Find MPM values that httpd does not use as written.

    httpd cuts MaxRequestWorkers to what ServerLimit allows, rounds it down to a multiple of
    ThreadsPerChild, and cuts that to ThreadLimit. It corrects the spare settings without a word.
    `apachectl -t` still says "Syntax OK".

    Where the memory budget holds the written limit, the fix raises whatever clamps it. Otherwise
    it writes the value that fits, or the one already in effect.
    """
    if isinstance(ctx.config.mpm, Unknown):
        yield from _clamped_on_any_mpm(ctx)
    if need(ctx.config.mpm) not in SIZED_MPMS:
        return
    clamped = _clamped_values(ctx)
    if not clamped:
        return
    names = [spelling(name, ctx.config.version) for name in clamped]
    loud = any(clamp.code or "Spare" not in clamp.name for clamp in need(ctx.servers.clamps()))
    changes = mpm_changes(ctx)
    loud = loud and not _is_only_tidy(ctx, changes)
    finding = Finding(
        f"httpd does not use {' and '.join(', '.join(names).rsplit(', ', 1))} as written",
        " ".join(f"{name} {text}." for name, text in zip(names, clamped.values())),
        changes,
        severity=None if loud else Severity.INFO,
        minor=not loud,
    )
    yield _questioned(ctx, finding)


def _is_only_tidy(ctx: Context, changes: tuple[Change, ...]) -> bool:
    """Whether nearly all the written workers run, and the changes only write what is in effect."""
    cuts = (x for x in need(ctx.servers.clamps()) if x.name == "MaxRequestWorkers")
    is_near = all(x.effective >= x.written * NEARLY_ALL for x in cuts)
    return is_near and all(x.constraint == Exactly(str(x.current.effective)) for x in changes)


def _clamped_on_any_mpm(ctx: Context) -> Results:
    main, name, version = ctx.servers.main, "MaxRequestWorkers", ctx.config.version
    lines = sorted((x.order, each, x) for each in SIZING for x in main.own(each))
    if not main.own(name) or any(line.doubt for _, _, line in lines):
        return
    values = [(each, atoi(line.text)) for _, each, line in lines]
    most = max(clamp_lines(mpm, values, version)[0][name] for mpm in SIZED_MPMS)
    if (written := atoi(main.own(name)[-1].text)) > most:
        yield Finding(
            f"httpd does not use {spelling(name, version)} as written",
            f"Whichever MPM is loaded, ServerLimit cuts {written} to {most} or fewer.",
            evidence=(main.own(name)[-1].origin,),
            steps=("Raise ServerLimit if memory holds that many. For values, give --mpm.",),
        )


def _questioned(ctx: Context, finding: Finding) -> Finding:
    """So few threads defeat a threaded MPM, but may be there for code that is not thread-safe."""
    threads = known(ctx.servers.main.setting("ThreadsPerChild").number) or FEWEST_THREADS
    if threads >= FEWEST_THREADS or all(
        x.target.name != "ThreadsPerChild" for x in finding.changes
    ):
        return finding
    why = (
        f"{finding.why} With ThreadsPerChild {threads}, each process holds very few workers. If"
        " that is for code that is not thread-safe, keep it and use prefork."
    )
    return replace(finding, why=why, risky=True)


def _regrouped(ctx: Context) -> int | None:
    """ThreadsPerChild for the active connections, where nothing else resizes the MPM."""
    allocation, pins = ctx.allocation(APACHE), ctx.profile.pin.apache
    if allocation is None or allocation.workers != allocation.consumer.current:
        return None
    if allocation.consumer.runs_code or set(pins) & set(MPM_DIRECTIVES[need(ctx.config.mpm)]):
        return None
    return wider_threads(ctx.servers, allocation.workers, ctx.demand.observed.active)


def _clamped_values(ctx: Context) -> dict[str, str]:
    """Each directive with what becomes of it. Silent corrections of a default are no news."""
    return {
        clamp.name: f"{clamp.written} runs as {clamp.effective}: {clamp.cause}"
        + (f" ({clamp.code})" if clamp.code else "")
        for clamp in need(ctx.servers.clamps())
        if clamp.code or ctx.servers.main.setting(clamp.name).value is not None
    }


def pinned_mpm_changes(ctx: Context) -> tuple[Change, ...]:
    """The whole set around the pinned values. A pin that already holds is still asked for."""
    main, pins = ctx.servers.main, ctx.profile.pin.apache
    changes = {x.target.name: x for x in mpm_changes(ctx)}
    for name in set(pins) & set(MPM_DIRECTIVES[need(ctx.config.mpm)]):
        held = apache_change(
            main, main.setting(name), Exactly(pins[name]), "Pinned by the profile."
        )
        changes[name] = replace(changes.get(name, held), priority=PINNED)
    return tuple(changes[name] for name in sorted(changes))


def mpm_changes(ctx: Context, allocation: Allocation | None = None) -> tuple[Change, ...]:
    """Both rules ask for this same set, so either can be chosen alone."""
    main, allocation = ctx.servers.main, allocation or ctx.allocation(APACHE)
    workers = need(main.setting("MaxRequestWorkers").number)
    threads = known(main.setting("ThreadsPerChild").number) or 1
    ready = 0
    if allocation is not None:
        step = allocation.consumer.step
        if allocation.workers != workers or workers % step == 0:
            threads = step
        threads = _regrouped(ctx) or threads
        workers, ready = allocation.workers, allocation_text.ready_workers(ctx, allocation)
    warned = {clamp.name: clamp.written for clamp in need(ctx.servers.clamps()) if clamp.code}
    changes = []
    swing = _regrouped(ctx) or 0  # A child that is stopped closes its connections too.
    values = mpm_values(ctx.servers, ctx.profile.pin.apache, workers, threads, ready, swing)
    for name, value in values.items():
        current = main.setting(name)
        if current.value is None and name in warned:  # httpd warns about a default too.
            current = replace(current, value=str(warned[name]))
        effective = need(current.number)
        if value == effective and name not in _clamped_values(ctx):
            continue
        grows = name.endswith("Limit") and value > effective and name not in ctx.profile.pin.apache
        constraint = AtLeast(value) if grows else Exactly(str(value))
        change = replace(apache_change(main, current, constraint, _REASONS[name]), priority=MEMORY)
        if name == "MaxRequestWorkers" and allocation is not None:
            resized = workers != allocation.consumer.current
            reason = allocation_text.limit_reason(allocation) if resized else change.reason
            change = allocation_text.as_limit(replace(change, reason=reason), allocation)
        elif name == "ThreadsPerChild" and _regrouped(ctx):
            change = replace(change, reason="One child can serve all the active connections.")
        changes.append(change)
    return tuple(sorted(changes, key=lambda change: change.target.name != "MaxRequestWorkers"))
