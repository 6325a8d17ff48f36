"""Databases and caches on the same machine as Apache."""

from __future__ import annotations

from collections.abc import Mapping

from tuner.diagnosis.peak import DATABASE
from tuner.model.budget import Basis
from tuner.model.finding import Finding, Severity
from tuner.model.neighbours import Neighbour
from tuner.model.pool import BACKEND
from tuner.model.units import MIB, format_size
from tuner.model.unknown import Unknown, known, need
from tuner.pools.apache import apache_cgroup
from tuner.rules.apache.serving import is_a_copy
from tuner.rules.base import BOOK, EC2_STUDY, Context, Results, rule
from tuner.rules.worker_counts import allocations, machine
from tuner.sizing.demand import SPARE_DATABASE_CONNECTIONS
from tuner.sizing.quiet_pools import is_in_use

OVERSIZED_SHARE = 0.75  # What guides give a database that has a machine to itself.
LARGE_SHARE = 0.25
USUAL_BUFFER_BYTES = 4 * MIB  # The largest default, which is PostgreSQL's.
DATABASES = ("mysql", "postgresql", "mongodb", "iris")

_SIZED_BY = {
    "mysql": "innodb_buffer_pool_size or max_connections",
    "postgresql": "shared_buffers, work_mem or max_connections",
    "mongodb": "storage.wiredTiger.engineConfig.cacheSizeGB",
    "iris": "globals in iris.cpf",
    "redis": "maxmemory",
    "memcached": "-m",
    "varnish": "the size in -s malloc,SIZE",
    "java": "-Xmx",
    "nginx": "worker_connections or its shared zones",
}


def _neighbours(ctx: Context, *kinds: str) -> list[Neighbour]:
    return [each for each in known(ctx.facts.neighbours) or () if each.kind in kinds]


@rule(
    "database-connections",
    Severity.WARNING,
    risk="More connections take more of the database's memory; fewer workers make requests queue.",
    activation="By hand. PostgreSQL needs a restart.",
    sources=(BOOK,),
)
def database_connections(ctx: Context) -> Results:
    """Keep the PHP workers within a local database's `max_connections`.

    Each busy worker usually holds one connection. A request that waits for a worker is only late,
    but one that the database refuses fails. The rule counts the workers that tuner recommends,
    over mod_php and every sized pool. tuner never raises them past the limit, and does not lower
    them for it, since it cannot see which database an application uses, or a pooler between them.
    """
    sized = (x for key, x in allocations(ctx).items() if ctx.demand.by_key[key][1].kind != BACKEND)
    # A copy keeps a limit that memory does not hold, and the sizing rules speak of that.
    counts = (
        min(x.workers, x.ceiling) if is_a_copy(ctx) else x.workers
        for x in sized
        if x.consumer.runs_code
    )
    total = sum(counts)
    for database in _neighbours(ctx, "mysql", "postgresql") if total else ():
        setting = database.max_connections
        if setting is None or total <= (allowed := need(setting.number)):
            continue
        fewer = max(1, allowed - SPARE_DATABASE_CONNECTIONS)
        step = f"Keep the workers to {fewer} in all"
        # Where it has run out already, more queries at once would only slow it further.
        if ctx.demand.observed.bottleneck != DATABASE:
            more = total + SPARE_DATABASE_CONNECTIONS
            step += f", or raise max_connections to {more} and run tuner again for the memory"
        yield Finding(
            f"PHP can open more connections than {database.name} takes",
            f"{total} workers can run at once, and max_connections is {allowed}. If each connects,"
            " a burst gets database errors instead of a short wait.",
            evidence=(setting.origin,) if setting.origin else (),
            steps=(f"{step}.",),
            estimate=True,
        )


@rule(
    "neighbour-memory",
    Severity.WARNING,
    risk="A smaller cache is slower. At its limit Redis evicts keys or refuses writes.",
    activation="By hand, in the other service.",
    sources=(BOOK, EC2_STUDY),
)
def neighbour_memory(ctx: Context) -> Results:
    """Point out a neighbour that has no memory limit, or one that leaves Apache little.

    The budget reserves what each neighbour is configured to grow to. Redis without `maxmemory`,
    and Varnish with unsized storage, have no such figure, so only their present use is reserved.
    A neighbour that may take over three quarters of the machine was sized for a machine of its
    own. One that its own cgroup holds to less is left alone.

    A buffer that every database connection gets, such as `join_buffer_size` or `work_mem`, is named
    where all of them together may take a quarter of memory. A large service that starts at boot,
    and whose size tuner cannot tell, is listed under "Could not check".
    """
    yield from _unbudgeted(ctx)
    yield from large_neighbours(ctx)


def large_neighbours(ctx: Context) -> Results:
    budget = known(ctx.budget)
    limit = budget and machine(budget)
    if not limit:
        return
    total_bytes, cgroup = limit.total_bytes.value, apache_cgroup(ctx.facts)
    reserved = {x.label: x.size_bytes.value for x in limit.reserves}
    for each in _neighbours(ctx, *_SIZED_BY):
        own = set(each.memory_limits) - set(cgroup.memory_limits if cgroup else ())
        size, knob = each.configured_bytes, _SIZED_BY[each.kind]
        if any(x.value <= total_bytes * OVERSIZED_SHARE for x in own):
            continue
        if each.doubt:
            yield Unknown(f"{each.name}: {each.doubt}", "run tuner on the host")
        if isinstance(size, Unknown):
            yield size
        elif finding := _swollen_buffer(each, reserved, total_bytes):
            yield finding
        elif size is None:
            used = f"the {format_size(each.used_bytes)} in use now" if each.running else "nothing"
            yield Finding(
                f"{each.name} has no memory limit",
                f"With {each.configured_by}, it can grow into the workers' memory. The budget"
                f" reserves {used} for it, of {format_size(total_bytes)}.",
                steps=(f"Set {knob} above what its data needs, then run tuner again.",),
                severity=None if each.used_bytes > total_bytes * LARGE_SHARE else Severity.INFO,
                minor=is_a_copy(ctx),
            )
        elif size - _unusable_bytes(each, reserved) > total_bytes * OVERSIZED_SHARE:
            yield Finding(
                f"{each.name} is sized for a machine of its own",
                f"It may grow to {format_size(size)} of {format_size(total_bytes)}"
                f" ({each.configured_by}). Workers get only what is left.",
                steps=(f"Lower {knob}, or move it to another machine.",),
            )


def _unbudgeted(ctx: Context) -> Results:
    covered = {each.kind for each in known(ctx.facts.neighbours) or ()}
    if any(x.kind == "php-fpm" and is_in_use(ctx.demand, x) for x in ctx.demand.behind):
        covered.add("php-fpm")
    if names := [x.name for x in ctx.facts.enabled_services if x.kind not in covered]:
        yield Unknown(
            f"no memory is reserved for what starts at boot but was not seen: {', '.join(names)}",
            "run tuner while it runs, or give its size as `reserve` in a profile",
        )


def _swollen_buffer(
    database: Neighbour, reserved: Mapping[str, int], total_bytes: int
) -> Finding | None:
    buffer, allowed = database.largest_buffer, database.max_connections
    if not (buffer and allowed) or need(buffer.number) <= USUAL_BUFFER_BYTES:
        return None
    all_bytes = need(allowed.number) * database.connection_bytes
    size_bytes = all_bytes - _unusable_bytes(database, reserved)
    if size_bytes < total_bytes * LARGE_SHARE:
        return None
    size, total = format_size(size_bytes), format_size(total_bytes)
    effect = f"the budget keeps {size} of {total} for connections"
    if size_bytes > total_bytes:
        effect = f"together they may take {size}, and there is only {total}"
    return Finding(
        f"{buffer.name} of {database.name} takes the workers' memory",
        f"Every connection may allocate its {format_size(need(buffer.number))}, so {effect}.",
        evidence=(buffer.origin,) if buffer.origin else (),
        steps=(f"Remove that {buffer.name}, and SET it in the sessions that need it.",),
        estimate=True,
    )


def _unusable_bytes(database: Neighbour, reserved: Mapping[str, int]) -> int:
    """The buffers of connections that no worker can open, which the budget leaves out."""
    size = known(database.configured_bytes) or 0
    return size - min(size, reserved.get(database.name, size)) if database.connection_bytes else 0


@rule(
    "database-placement",
    Severity.INFO,
    risk="Each query then crosses the network, which must be trusted or encrypted.",
    activation="By hand.",
    sources=(BOOK, EC2_STUDY),
)
def database_placement(ctx: Context) -> Results:
    """Say when moving the database to another machine would make room for the load.

    The rule speaks where memory keeps the workers under a stated or observed need, and a local
    database takes a quarter or more of that memory. A database that competes for the CPUs is a
    reason too, but only a recording under load shows that.
    """
    names = {each.name for each in _neighbours(ctx, *DATABASES)}
    for allocation in allocations(ctx).values() if names else ():
        consumer, limit, wanted = (
            allocation.consumer,
            allocation.limit,
            allocation.consumer.firm_need,
        )
        if wanted is None:
            continue
        held = [reserve for reserve in limit.reserves if reserve.label in names]
        size_bytes = sum(reserve.size_bytes.value for reserve in held)
        is_short = allocation.ceiling < wanted.value and allocation.workers < wanted.value
        if is_short and size_bytes >= limit.total_bytes.value * LARGE_SHARE:
            yield Finding(
                "The database holds memory that the workers need",
                f"Memory holds {allocation.ceiling} workers of {consumer.label}, and the need is"
                f" {wanted.value} ({wanted.note}). The {format_size(size_bytes)} of"
                f" {' and '.join(reserve.label for reserve in held)} would hold up to"
                f" {size_bytes // consumer.worker_bytes.value} more.",
                steps=("Move the database to a machine of its own, then run tuner again.",),
                estimate=consumer.worker_bytes.basis is Basis.ASSUMED,
            )
            return
