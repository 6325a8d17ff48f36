"""A small pool of its own for the anonymous requests that no cache can answer."""

from __future__ import annotations

from tuner.model.finding import Finding, Severity
from tuner.model.incidents import FLOOD
from tuner.model.lane import SLOW_LANE
from tuner.pools.fpm_routes import pool_uses
from tuner.rules.base import HTTPD, PHP, Context, Results, rule
from tuner.rules.remedies.lane_plan import lane_findings


@rule(
    SLOW_LANE,
    Severity.INFO,
    risk="In a flood, an anonymous search, form or webhook can get a 503.",
    activation="A reload of PHP-FPM, then of Apache.",
    sources=(HTTPD, PHP),
    is_remedy=True,
)
def slow_lane(ctx: Context) -> Results:
    """Give expensive anonymous requests a small pool, so that a flood cannot take the site.

    Bots ask for what no cache can answer: searches, random queries, logins. With this remedy,
    anonymous requests with a query or a POST go to a second, small pool of PHP-FPM at a low CPU
    priority. When that is full they get a quick 503 with `Retry-After`. Whoever is signed in stays
    out of it, and so does what the log shows that ordinary visitors need. No list of bots is kept.

    It is offered after a flood that did harm, or when such requests have filled a pool and are
    rare at other times. It needs PHP-FPM behind the event or worker MPM. The rule also warns when
    a lane's pool is no longer a true copy of the site's own.
    """
    logs = ctx.facts.evidence.logs
    floods = [x for x in logs.incidents if x.kind == FLOOD] if logs else []
    is_named = SLOW_LANE in ctx.options.remedies
    stale = [x.pool for x in pool_uses(ctx.facts) if x.pool.unlike_source]
    if stale and not is_named:
        yield Finding(
            "A slow lane runs pages with other settings than its site",
            "These lines are in a pool or in its lane, and not in both.",
            steps=("Run `tuner apply --with slow-lane` again, to copy the pool afresh.",),
            evidence=tuple(origin for pool in stale for origin in pool.unlike_source),
            severity=Severity.WARNING,
        )
    if is_named or floods or (logs and logs.ordinary and logs.ordinary.when_full):
        yield from lane_findings(ctx, floods, is_named=is_named)
