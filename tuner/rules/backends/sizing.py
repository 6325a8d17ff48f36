"""How many requests a proxied backend takes at once, and how many it should."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tuner.diagnosis.from_logs import ENOUGH_DROPS
from tuner.diagnosis.silent_pools import OUT_OF_PROCESSES
from tuner.diagnosis.slow import SLOW_S
from tuner.diagnosis.traffic import recent_traffic
from tuner.model.backends import GUNICORN, PUMA, TOMCAT, UWSGI, Backend
from tuner.model.budget import APACHE, Allocation
from tuner.model.change import Change
from tuner.model.finding import Finding, Severity
from tuner.model.pool import WorkerPool
from tuner.model.setting import Setting
from tuner.model.units import counted
from tuner.model.unknown import NOT_PROBED, Unknown, known
from tuner.pools.backends import backend_key
from tuner.pools.destinations import Destination, destinations
from tuner.rules import allocation_text
from tuner.rules.base import HTTPD, Context, Results, rule
from tuner.rules.changes import change_by_hand
from tuner.sizing.threads import processes_and_threads

_RECORD = "record a peak with `tuner watch --output FILE`"
_BY_HAND = "By hand, in the backend's own settings, and then a restart of it."
_LINES = {GUNICORN: "{} = {}", UWSGI: "{} = {}", PUMA: "{} {}", TOMCAT: '{}="{}"'}


@rule(
    "backend-sizing",
    Severity.WARNING,
    risk="More threads open more database connections, and need code that is safe with threads.",
    activation=_BY_HAND,
    sources=(HTTPD,),
)
def backend_sizing(ctx: Context) -> Results:
    """Give a local backend as many workers as its traffic needs.

    gunicorn with 5 sync workers takes 5 requests at once, however many Apache sends. The others
    wait, and each holds an Apache worker, so it is Apache that logs a limit. tuner reads the
    settings of gunicorn, uWSGI, Tomcat and Puma, and gives the value for you to set: threads for
    pages that wait, and processes for pages that compute. Going from one thread or process to
    several is marked risky. Memory, the CPUs and a local database's `max_connections` bound it.

    Apache grows only to feed that size, and not at all while requests to the backend fail. Of a
    backend on another machine tuner can tell only that Apache's workers waited for it.
    """
    for place in destinations(ctx.facts).values():
        backend = known(ctx.facts.backends.get(place.address))
        _, pool = ctx.demand.by_key.get(backend_key(place, backend), (None, None))
        if pool is None or not pool.caller:
            continue
        allocation = ctx.allocation(pool.key)
        if backend and allocation and allocation_text.is_short(allocation):
            yield _too_few(ctx, backend, pool, allocation)
        elif backend and _is_waited_for(ctx, pool):
            yield _waited_for(ctx, backend, pool)
        else:
            yield from _unseen(ctx, place, pool)


@rule(
    "backend-queue",
    Severity.WARNING,
    risk="Requests that were refused or delayed now wait their turn.",
    activation=_BY_HAND,
    sources=(HTTPD,),
)
def backend_queue(ctx: Context) -> Results:
    """Make a backend's listen queue hold all that Apache can send it.

    uWSGI's and Tomcat's hold 100 connections by default. When the queue is full the kernel drops
    the next, and Apache tries again a second or more later. The rule speaks where that has
    happened, or where the backend is to grow and Apache will have more workers than the queue
    holds. The value stays within `net.core.somaxconn`, above which uWSGI does not start.
    """
    counters = ctx.facts.evidence.counters
    for place in destinations(ctx.facts).values():
        backend = known(ctx.facts.backends.get(place.address))
        length = backend and known(backend.queue.number)
        if not (backend and length):
            continue
        # A socket counts other drops too, which the kernel's total of overflows leaves out.
        dropped = min(backend.dropped, counters.overflows if counters else 0)
        allocation = ctx.allocation(backend_key(place, backend))
        grows = allocation is not None and allocation.workers > allocation.consumer.current
        most = known(ctx.facts.sysctls.running("net.core.somaxconn")) or ""
        if not (dropped >= ENOUGH_DROPS or grows):
            continue
        wanted = min(ctx.workers, int(most)) if most.isdigit() else ctx.workers
        if wanted <= length:
            continue
        why = f"It holds {length}, and Apache can open {ctx.workers} connections to it at once."
        if dropped >= ENOUGH_DROPS:
            why += f" The kernel has dropped {counted(dropped, 'attempt')} to connect."
        yield Finding(
            f"The listen queue of {backend.program} on {place.place} is too short",
            f"{why} Each that finds it full waits a second or more, or fails.",
            tuple(_change(backend, place.place, backend.queue, wanted)),
            steps=() if backend.queue.name else (f"Set its listen backlog to {wanted}.",),
            severity=None if dropped >= ENOUGH_DROPS else Severity.INFO,
        )


def _too_few(ctx: Context, backend: Backend, pool: WorkerPool, allocation: Allocation) -> Finding:
    processes, threads = processes_and_threads(ctx.demand, pool, allocation)
    place = pool.label.partition(" on ")[2]
    changes = (
        *_change(backend, place, backend.processes, processes),
        *_change(backend, place, backend.threads, threads),
    )
    finding = allocation_text.too_few(ctx, allocation, pool.label, changes)
    why, steps = finding.why, []
    if allocation.consumer.is_proven and not allocation.consumer.was_full:
        need = allocation.consumer.need
        assert need
        why = (
            f"Its {allocation.consumer.current} are enough only while Apache holds requests back."
            f" {allocation.workers} allow for {need.note.replace('at once', 'that reached it')},"
            " and for those that waited for Apache."
        )
    if changes and processes > 1 and threads > 1:
        why += (
            f" It gets {processes} processes of {threads} threads, or {processes * threads} in all."
        )
    if processes * threads > allocation.consumer.current and not changes:
        steps.append(f"Have it run {processes} processes: each takes one request at a time.")
    warnings = [
        text
        for text, was, now in (
            ("is safe with threads", pool.threads, threads),
            ("keeps no state in its own memory", pool.process_count, processes),
        )
        if was == 1 < now
    ]
    if warnings:
        steps.append(f"First check that the application {' and '.join(warnings)}.")
    if APACHE in ctx.demand.observed.failing:
        steps.append(
            "Requests to it have failed, so Apache's limit stays. If they still do with the new"
            " size, find what its pages wait for."
        )
    elif _is_raised(ctx):
        steps.append("Make this change first: Apache's higher limit gains nothing without it.")
    return replace(finding, why=why, steps=tuple(steps), risky=bool(warnings))


def _is_raised(ctx: Context) -> bool:
    front = ctx.allocation(APACHE)
    return front is not None and front.workers > front.consumer.current


def _is_waited_for(ctx: Context, pool: WorkerPool) -> bool:
    observed = ctx.demand.observed
    if observed.full == pool.key:
        return observed.bottleneck == pool.kind and pool.key not in observed.failing
    return observed.lead is not None and observed.lead.waited_for.startswith(f"{pool.label},")


def _waited_for(ctx: Context, backend: Backend, pool: WorkerPool) -> Finding:
    """For a bottleneck that the evidence gives no size for."""
    lead, limit = ctx.demand.observed.lead, backend.threads.number
    place = pool.label.partition(" on ")[2]
    changes: tuple[Change, ...] = ()
    step = f"To get a size for it, {_RECORD}."
    if lead and lead.waited_for.endswith(OUT_OF_PROCESSES):
        cpus = int(ctx.demand.cpus or 0)
        step = "Make its pages cheaper, or give it more CPUs and a process for each."
        if cpus > pool.process_count:
            step = f"Run {cpus} processes of it, one for each CPU, if memory holds them."
            changes = tuple(_change(backend, place, backend.processes, cpus))
    elif backend.is_pending:
        step = f"Restart it, so that it reads {backend.file}, and run tuner after the next peak."
    elif isinstance(limit, Unknown):
        step = f"Find how many requests it takes at once, and raise that: {limit.reason}."
    elif ctx.demand.observed.full != pool.key:
        step = "Run tuner again after the next peak."
    return Finding(
        f"Requests waited for {pool.label}",
        "More Apache workers would only wait for it too, so tuner raises no limit for them.",
        changes,
        steps=(step,),
        risky=bool(changes) and pool.process_count == 1,
        estimate=True,
    )


def _unseen(ctx: Context, place: Destination, pool: WorkerPool) -> Iterator[Unknown]:
    """What the evidence leaves open, where it matters."""
    lead, cause = ctx.demand.observed.lead, _why_unknown(ctx, place)
    if lead and lead.waited_for:
        remedy = cause.remedy if isinstance(cause, Unknown) else _RECORD
        yield Unknown(f"whether {pool.label} was full", remedy)
    elif lead and lead.front.is_full and _is_raised(ctx) and isinstance(cause, Unknown):
        yield Unknown(
            f"whether {pool.label} has room for {ctx.workers} requests at once: {cause.reason}",
            cause.remedy or "if its own limit is lower, raise that first",
        )
    elif lead is None and (page_s := _filling_page_s(ctx, pool)):
        yield Unknown(
            f"whether {pool.label} was full: it was, if pages take {page_s * 1000:.0f} ms or more",
            f"log durations with %D, or {_RECORD}",
        )


def _why_unknown(ctx: Context, place: Destination) -> Unknown | None:
    """None for a backend whose limit was read, or that has none."""
    if not place.is_local:
        return Unknown("it is on another machine")
    backend = ctx.facts.backends.get(place.address, NOT_PROBED)
    if backend is None:
        return Unknown("nothing listens there")
    if isinstance(backend, Unknown):
        return backend
    threads = backend.threads.effective
    return replace(threads, remedy=_RECORD) if isinstance(threads, Unknown) else None


def _filling_page_s(ctx: Context, pool: WorkerPool) -> float | None:
    """How long pages would have to take to have filled it unseen, if that is an ordinary time."""
    traffic, limit = recent_traffic(ctx.facts), known(pool.limit)
    if not (traffic and limit) or traffic.concurrency is not None or ctx.facts.evidence.recording:
        return None
    rate = traffic.dynamic_per_s * (pool.page_share or 0)
    return limit / rate if limit < min(rate * SLOW_S, ctx.workers) else None


def _change(backend: Backend, place: str, setting: Setting, value: int) -> Iterator[Change]:
    """Nothing where the program has no such setting, or has that value."""
    program, name = backend.program, setting.name
    if not name or value == known(setting.number):
        return
    text = f"{value}, {value}" if (program, name) == (PUMA, "threads") else str(value)
    is_argument = setting.value is not None and setting.origin is None
    file = setting.origin.file if setting.origin else "" if is_argument else backend.file
    if file:
        where = f"write `{_LINES[program].format(name, text)}` in {file}, and restart {program}"
    else:
        where = f"start {program} with `--{name} {text.replace(', ', ':')}`"
    yield change_by_hand(program.lower(), setting, value, where, place)
