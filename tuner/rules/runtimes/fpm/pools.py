"""How each PHP-FPM pool starts its children, and how many requests can wait for one."""

from __future__ import annotations

from dataclasses import replace

from tuner.model.budget import Allocation, IdlePools
from tuner.model.change import Activation, AtLeast, Exactly
from tuner.model.finding import Finding, Severity
from tuner.model.setting import Setting
from tuner.model.units import format_size
from tuner.model.unknown import Unknown, known, need
from tuner.pools.fpm_routes import PoolUse, pool_uses
from tuner.pools.fpm_settings import CHILDREN, HIGH, LOW, START, pool_values
from tuner.rules import allocation_text
from tuner.rules.apache.connections.backlog import DEFAULT_SOMAXCONN, MOST_BACKLOG
from tuner.rules.base import BOOK, LINUX, PHP, Context, Results, rule
from tuner.rules.changes import pool_change, sysctl, sysctl_change
from tuner.rules.worker_counts import allocations, pool_children

BURST_CHILDREN = 20  # Fewer are forked too soon for anyone to notice.
OLD_DEFAULT_BACKLOG = 511  # Of PHP 5.6 to 8.1; later it is the kernel's maximum.


@rule(
    "fpm-mode",
    Severity.INFO,
    risk="With ondemand, a quiet site's first request waits for a fork. With dynamic, idle children"
    " keep their memory.",
    activation="A reload of PHP-FPM.",
    sources=(BOOK, PHP),
)
def fpm_mode(ctx: Context) -> Results:
    """Keep children ready for one busy pool, and none for many quiet ones.

    `ondemand` forks each child while a request waits for it. That suits a host with many sites,
    where ten or more `static` or `dynamic` pools would keep over a quarter of memory in idle
    children. Their limits then stay, unless one pool could outgrow memory by itself. It does not
    suit a pool that is to run 20 or more requests at once, which becomes `dynamic`, with spare
    settings that PHP-FPM accepts.

    `static` is left alone where it fits in memory. It is never proposed, since a `dynamic` pool
    that starts enough children is as ready, and gives memory back.
    """
    sized = allocations(ctx)
    for use in pool_uses(ctx.facts):
        allocation = sized.get(use.key)
        if allocation and (load := _too_much_for_ondemand(ctx, use, allocation)):
            yield _to_dynamic(ctx, use, allocation, load)
    if (budget := known(ctx.budget)) and budget.idle_pools:
        yield from _to_ondemand(ctx, budget.idle_pools)


def _too_much_for_ondemand(ctx: Context, use: PoolUse, allocation: Allocation) -> str | None:
    """The load, in words, for which the pool is to become dynamic."""
    mode, wanted = known(use.pool.setting("pm").effective), allocation.consumer.firm_need
    if mode != "ondemand" or wanted is None or use.pool.name in ctx.profile.pin.php_fpm:
        return None
    if min(wanted.value, allocation.workers) < BURST_CHILDREN:
        return None
    return f"{wanted.value} at once ({wanted.note})"


def _to_dynamic(ctx: Context, use: PoolUse, allocation: Allocation, load: str) -> Finding:
    least = {key: Setting(key, effective="1") for key in (START, LOW, HIGH)}
    dynamic = replace(use.pool, settings={"pm": Setting("pm", effective="dynamic"), **least})
    ready = max(allocation_text.ready_workers(ctx, allocation), allocation.workers // 4)
    values = pool_values(dynamic, {}, allocation.workers, ready)
    changes = [pool_change(use, "pm", Exactly("dynamic"), "Keeps children ready for a burst.")]
    for key, value in values.items():
        change = pool_change(use, key, Exactly(str(value)), "A dynamic pool needs its spares.")
        # The spares are valid only under this limit, so it is part of the set.
        if key == CHILDREN:
            change = replace(change, reason=allocation_text.limit_reason(allocation))
            change = allocation_text.as_limit(change, allocation)
        changes.append(change)
    return Finding(
        "A busy PHP-FPM pool has no children ready for a burst",
        f"With ondemand, {allocation.consumer.label} ends idle children and forks new ones while"
        f" requests wait. It has to run {load}.",
        tuple(changes),
        risky=allocation.is_guess and allocation.workers < allocation.consumer.current,
    )


def _to_ondemand(ctx: Context, idle: IdlePools) -> Results:
    severity = Severity.WARNING if idle.size_bytes * 2 > idle.total_bytes else None
    if idle.measured and idle.size_bytes > idle.total_bytes:
        severity = Severity.CRITICAL
    reason = "A quiet site needs no idle children."
    # One finding for each, so that a pool that cannot be edited does not hold back the rest.
    for use in (each for each in pool_uses(ctx.facts) if each.key in idle.keys):
        yield Finding(
            "Idle PHP-FPM children hold much of the memory",
            f"{len(idle.keys)} pools keep {idle.children} children even with no traffic: about"
            f" {format_size(idle.size_bytes)} of {format_size(idle.total_bytes)}. With ondemand, a"
            " pool has children only while its site is in use.",
            (pool_change(use, "pm", Exactly("ondemand"), reason),),
            severity=severity,
            risky=idle.is_guess,
            estimate=not idle.measured,
        )


@rule(
    "fpm-backlog",
    Severity.WARNING,
    risk="None: the same requests wait, in order.",
    activation="A restart of PHP-FPM: a reload keeps the old queue.",
    sources=(BOOK, PHP, LINUX),
)
def fpm_backlog(ctx: Context) -> Results:
    """Give a pool on a TCP port a queue for every Apache worker that can wait for it.

    When all children are busy, further requests wait in the pool's listen queue, which is the
    lesser of `listen.backlog` and `net.core.somaxconn`. Past it the kernel drops the connection,
    and the request loses a second or more, or fails.

    A pool on a Unix socket needs nothing: on Linux, Apache simply waits for room in its queue.
    """
    sized = allocations(ctx)
    for use in pool_uses(ctx.facts):
        if not use.referenced or "/" in (known(use.pool.setting("listen").effective) or "/"):
            continue
        senders, allocation = ctx.workers, sized.get(use.key)
        waiting = min(senders - pool_children(use, allocation), MOST_BACKLOG)
        setting = use.pool.setting("listen.backlog")
        if setting.origin and allocation and _too_much_for_ondemand(ctx, use, allocation):
            # Before PHP 8.2 a short queue is lengthened, but only while the pool is ondemand.
            setting = replace(setting, effective=setting.value)
        backlog = setting.number
        if isinstance(backlog, Unknown):
            if waiting > OLD_DEFAULT_BACKLOG:
                yield backlog
            continue
        queue, changes = waiting, []
        if 0 <= backlog < waiting:
            floor = AtLeast(min(senders, MOST_BACKLOG))
            change = pool_change(use, "listen.backlog", floor, "Room for Apache's workers.")
            where = f"set it in the pool, then restart {use.fpm.name}: a reload keeps the old queue"
            queue = backlog
            changes.append(
                replace(change, current=setting, by_hand=where, activate=Activation.NONE)
            )
        somaxconn = known(sysctl(ctx.facts, "net.core.somaxconn"))
        if somaxconn and need(somaxconn.number) < waiting:
            floor = AtLeast(max(min(senders, MOST_BACKLOG), DEFAULT_SOMAXCONN))
            queue = min(queue, need(somaxconn.number))
            reason = "The kernel cuts every listen queue to this."
            changes.append(sysctl_change(ctx.facts, somaxconn, floor, reason))
        if changes:
            yield Finding(
                "PHP-FPM's queue is shorter than Apache's",
                f"With every child busy, {waiting} of Apache's {senders} workers can wait for the"
                f" pool, and its queue holds {queue}. The rest lose a second or more, or fail.",
                tuple(changes),
                steps=(f"Restart {use.fpm.name} last: its socket takes the length as it opens.",),
            )
