"""Modules that start application processes of their own."""

from __future__ import annotations

from tuner.httpd.semantics.tunables import atoi
from tuner.model.applications import NAMES
from tuner.model.budget import APACHE
from tuner.model.finding import Finding, Severity
from tuner.model.units import counted, format_size
from tuner.model.unknown import Unknown
from tuner.rules.base import BOOK, Context, Results, rule
from tuner.sizing.workers import ASSUMED_CODE_WORKER_BYTES

_LSAPI_LIMIT = "lsapi_backend_children"


@rule(
    "process-managers",
    Severity.WARNING,
    risk="None: it changes nothing.",
    activation="Nothing to activate.",
    sources=(BOOK,),
)
def process_managers(ctx: Context) -> Results:
    """Name the modules that start processes which tuner cannot size.

    That is mod_lsapi; and mod_wsgi, mod_fcgid or Passenger where no application of theirs can be
    found. tuner reserves what large processes use now, and raises no worker limit beside them.
    Where mod_lsapi's children would not fit even at 32 MiB each, it says so.
    """

    def is_unsized(module: str) -> bool:
        groups = ctx.demand.groups
        return ctx.config.has_module(module) and all(x.covers_module != module for x in groups)

    for module, (name, _) in NAMES.items():
        if is_unsized(module):
            remedy = "run tuner on the running server, or unload the module if nothing uses it"
            yield Unknown(f"tuner cannot size {name}: it found no application", remedy)
    if is_unsized("lsapi"):
        yield _lsapi(ctx)


def _lsapi(ctx: Context) -> Finding | Unknown:
    size_bytes = ctx.profile.php_worker_size or ASSUMED_CODE_WORKER_BYTES
    allocation, lines = ctx.allocation(APACHE), ctx.servers.main.own(_LSAPI_LIMIT)[-1:]
    # The limit is each site's, so this is the least that the host must hold.
    count = min(max(0, atoi(lines[0].text)), ctx.workers) if lines else 0
    if not (allocation and count * size_bytes > allocation.limit.total_bytes.value):
        runs = f", which can run {counted(count, 'process', 'processes')}" if count else ""
        remedy = f"fit {_LSAPI_LIMIT} to memory by hand"
        return Unknown(f"tuner cannot size mod_lsapi{runs}", remedy)
    limit = allocation.limit
    room = format_size(max(0, limit.available_bytes - allocation.size_bytes))
    return Finding(
        "mod_lsapi may start more processes than fit",
        f"It can run {count} at once. At {format_size(size_bytes)} each they take"
        f" {format_size(count * size_bytes)}, of {format_size(limit.total_bytes.value)}"
        f" ({limit.label}). tuner does not measure or size them.",
        evidence=tuple(line.origin for line in lines),
        steps=(f"Divide {room} by the size of a busy one, and keep {_LSAPI_LIMIT} under that.",),
        estimate=True,
    )
