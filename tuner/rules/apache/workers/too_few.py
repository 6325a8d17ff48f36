"""Worker limits that are too low for any site, whatever its memory and traffic."""

from __future__ import annotations

from tuner.httpd.semantics.tunables import atoi
from tuner.model.budget import APACHE, Allocation
from tuner.model.finding import Finding, Severity
from tuner.model.units import counted
from tuner.model.unknown import Unknown, known
from tuner.pools.apache import SIZED_MPMS
from tuner.pools.fpm_routes import pool_uses
from tuner.rules.apache.serving import is_behind_proxy, may_serve
from tuner.rules.base import HTTPD, PHP, Context, Results, rule
from tuner.rules.worker_counts import allocations

BROWSER_CONNECTIONS = 6
_LIMIT = "MaxRequestWorkers"


@rule(
    "few-workers",
    Severity.WARNING,
    risk="More workers take more memory.",
    activation="By hand, then a reload; a stop and start if ServerLimit changes.",
    sources=(HTTPD, PHP),
)
def few_workers(ctx: Context) -> Results:
    """Point out a worker limit that one visitor can fill.

    A browser opens up to six connections, so Apache needs at least six workers. Behind a proxy,
    and in a PHP-FPM pool, the rule speaks only of a limit of one: every request then waits for the
    one before it, and a page that calls its own site waits for itself.

    Where there is traffic to go by, or memory holds no more, `mpm-sizing` and `fpm-sizing` decide.
    """
    if ctx.demand.has_carried_traffic:
        return
    sized = allocations(ctx)
    if _is_open(sized.get(APACHE)):
        yield from _in_apache(ctx)
    for use in () if ctx.profile.shared_hosting else pool_uses(ctx.facts):
        limit = use.pool.setting("pm.max_children")
        is_used = may_serve(ctx, use)
        if is_used and limit.origin and limit.effective == "1" and _is_open(sized.get(use.key)):
            yield Finding(
                "PHP-FPM runs one request at a time",
                "With pm.max_children = 1, one slow page stops all the others, and a page that"
                " calls its own site waits until it times out.",
                evidence=(limit.origin,),
                steps=(_step(ctx),),
            )


def _step(ctx: Context) -> str:
    options = "--concurrency" if known(ctx.budget) else "--memory and --concurrency"
    return f"Raise it to what memory holds. For a number, give {options}."


def _is_open(allocation: Allocation | None) -> bool:
    """Whether the sizing leaves the limit as it is, though more would fit."""
    if allocation is None:
        return True
    consumer = allocation.consumer
    is_kept = allocation.workers == consumer.current and not (consumer.pinned or consumer.need)
    return is_kept and allocation.ceiling >= 2 * BROWSER_CONNECTIONS


def _in_apache(ctx: Context) -> Results:
    main, mpm = ctx.servers.main, ctx.config.mpm
    lines = main.own(_LIMIT)
    if not lines or lines[-1].doubt or _LIMIT in ctx.profile.pin.apache:
        return
    if isinstance(mpm, Unknown):
        # A threaded MPM would round it up to one child's threads.
        workers, where = atoi(lines[-1].text), ", if the MPM is prefork"
    else:
        workers, where = known(main.setting(_LIMIT).number) or 0, ""
    least = 2 if is_behind_proxy(ctx) else BROWSER_CONNECTIONS
    if 0 < workers < least and (where or mpm in SIZED_MPMS):
        yield Finding(
            "One visitor can take all of Apache's workers",
            f"The limit allows {counted(workers, 'request')} at a time{where}."
            " A browser opens up to six connections, and everybody else then waits.",
            evidence=tuple(x.origin for x in (*main.own("ServerLimit")[-1:], lines[-1])),
            steps=(_step(ctx),),
        )
