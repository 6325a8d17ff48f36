"""Modules that start application processes of their own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tuner.httpd.semantics.tunables import atoi
from tuner.model.budget import APACHE
from tuner.model.config import Directive
from tuner.model.finding import Finding, Severity
from tuner.model.units import counted, format_size
from tuner.model.unknown import Unknown
from tuner.pools.sources import pool_groups
from tuner.rules.base import BOOK, Context, Results, rule
from tuner.sizing.workers import ASSUMED_CODE_WORKER_BYTES

FCGID_PROCESSES = 1000  # The modules' own defaults.
FCGID_PROCESSES_PER_CLASS = 100
PASSENGER_PROCESSES = 6


class _Manager(NamedTuple):
    module: str
    limit: str  # The directive that bounds its processes.
    processes: int | None  # None where the configuration does not say.
    lines: tuple[Directive, ...] = ()


@rule(
    "process-managers",
    Severity.WARNING,
    risk="None: it changes nothing.",
    activation="Nothing to activate.",
    sources=(BOOK,),
)
def process_managers(ctx: Context) -> Results:
    """Check the process limits of mod_fcgid, mod_lsapi, mod_wsgi and Passenger against memory.

    tuner cannot tell these modules' processes from others, so it does not size them: it reserves
    what large processes use now, and raises no worker limit beside them. Where the configured
    number would not fit even at 32 MiB each, it says so. Otherwise it lists the module under
    what could not be checked, with the limit that it read.
    """
    size_bytes = ctx.profile.php_worker_size or ASSUMED_CODE_WORKER_BYTES
    allocation = ctx.allocation(APACHE)
    for module, name, count, lines in _managers(ctx):
        if count and allocation and count * size_bytes > allocation.limit.total_bytes.value:
            limit = allocation.limit
            room = format_size(max(0, limit.available_bytes - allocation.size_bytes))
            yield Finding(
                f"{module} may start more processes than fit",
                f"It can run {count} at once. At {format_size(size_bytes)} each they take"
                f" {format_size(count * size_bytes)}, of {format_size(limit.total_bytes.value)}"
                f" ({limit.label}). tuner does not measure or size them.",
                evidence=tuple(line.origin for line in lines),
                steps=(f"Divide {room} by the size of a busy one, and keep {name} under that.",),
                estimate=True,
            )
        else:
            runs = f", which can run {counted(count, 'process', 'processes')}" if count else ""
            yield Unknown(f"tuner declines to size {module}{runs}", f"fit {name} to memory by hand")


def _managers(ctx: Context) -> Iterator[_Manager]:
    def is_unsized(module: str) -> bool:
        return ctx.config.has_module(module) and all(
            group.covers_module != module for group in pool_groups(ctx.facts, ctx.profile)
        )

    if is_unsized("fcgid"):
        yield _fcgid(ctx)
    if is_unsized("lsapi"):
        count, lines = _limit(ctx, "lsapi_backend_children", 0)
        # The limit is each site's, so this is the least that the host must hold.
        busy = min(count, ctx.workers) or None
        yield _Manager("mod_lsapi", "lsapi_backend_children", busy, lines)
    if is_unsized("wsgi"):
        yield from _wsgi(ctx)
    if is_unsized("passenger"):
        name = "PassengerMaxPoolSize"
        yield _Manager("Passenger", name, *_limit(ctx, name, PASSENGER_PROCESSES))


def _limit(ctx: Context, name: str, default: int) -> tuple[int, tuple[Directive, ...]]:
    lines = ctx.servers.main.own(name)[-1:]
    return max(0, atoi(lines[0].text)) if lines else default, lines


def _fcgid(ctx: Context) -> _Manager:
    count, lines = _limit(ctx, "FcgidMaxProcesses", FCGID_PROCESSES)
    each, _ = _limit(ctx, "FcgidMaxProcessesPerClass", FCGID_PROCESSES_PER_CLASS)
    # A class is one program in one virtual host, so without wrappers their number is not known.
    wrappers = len(ctx.servers.find("FcgidWrapper", "FCGIWrapper"))
    hosts = len(ctx.servers.vhosts) if wrappers else 0
    busy = min(count, each * max(wrappers, hosts), ctx.workers)
    return _Manager("mod_fcgid", "FcgidMaxProcesses", busy or None, lines)


def _wsgi(ctx: Context) -> Iterator[_Manager]:
    lines = tuple(found.directive for found in ctx.servers.find("WSGIDaemonProcess"))
    counts = (
        next((atoi(arg.partition("=")[2]) for arg in line.args if arg.startswith("processes=")), 1)
        for line in lines
    )
    if lines:
        yield _Manager("mod_wsgi", "processes= of WSGIDaemonProcess", sum(counts), lines)
    elif aliases := ctx.servers.find("WSGIScriptAlias", "WSGIScriptAliasMatch"):
        # Embedded: the application is loaded into every Apache child.
        children = ctx.workers // ctx.threads
        limit = "the processes= of a new WSGIDaemonProcess"
        yield _Manager("mod_wsgi", limit, children, (aliases[0].directive,))
    else:
        yield _Manager("mod_wsgi", "WSGIDaemonProcess", None)
