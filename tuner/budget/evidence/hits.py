"""The limits in the error logs that were hit under today's settings."""

from __future__ import annotations

from tuner.model.facts import Facts
from tuner.model.traffic import LimitHit
from tuner.model.unknown import known
from tuner.pools.fpm_routes import PoolUse, pool_uses

CLOCK_SLACK_S = 1  # A start time rests on the boot time, which is kept in whole seconds.


def recent_hits(facts: Facts, *kinds: str) -> list[LimitHit]:
    logs = facts.evidence.logs
    return [x for x in (logs.hits if logs else ()) if x.kind in kinds and x.count_since_change]


def workers_ran_out(facts: Facts) -> LimitHit | None:
    """httpd logs this once after each start, so an older line says that it has not recurred.

    The message names no limit, so it says nothing of one that is not in force yet.
    """
    origin = facts.servers.main.setting("MaxRequestWorkers").origin
    if origin and origin.file in facts.apache.changed_since_start:
        return None
    service = facts.apache.service
    since = service.started_at - CLOCK_SLACK_S if service else 0
    return next((x for x in recent_hits(facts, "workers") if (x.last_at or since) >= since), None)


def log_is_spent(facts: Facts) -> bool:
    """Whether httpd has logged its worker limit since it started. No reload lets it do so again."""
    logs, service = facts.evidence.logs, facts.apache.service
    if not (logs and service):
        return False
    since = service.started_at - CLOCK_SLACK_S
    return any(x.kind == "workers" and (x.last_at or 0) >= since for x in logs.hits)


def full_pools(facts: Facts) -> list[tuple[PoolUse, LimitHit]]:
    """The most often hit comes first."""
    hits = sorted(recent_hits(facts, "fpm-children"), key=lambda hit: -hit.count_since_change)
    uses = pool_uses(facts) if hits else ()
    by_name = {name: use for use in uses for name in (use.pool.name, use.key)}
    return [
        (use, hit)
        for hit in hits
        if (use := by_name.get(hit.pool or ""))
        and hit.limit in (None, known(use.pool.setting("pm.max_children").number))
    ]
