"""The limits in the error logs that were hit under today's settings."""

from __future__ import annotations

from collections import defaultdict

from tuner.model.facts import Facts
from tuner.model.pool import WorkerPool
from tuner.model.traffic import ErrorGroup, LimitHit

CLOCK_SLACK_S = 1  # A start time rests on the boot time, which is kept in whole seconds.


def recent_hits(facts: Facts, *kinds: str) -> list[LimitHit]:
    logs = facts.evidence.logs
    return [x for x in (logs.hits if logs else ()) if x.kind in kinds and x.count_since_change]


def backend_errors(facts: Facts) -> list[ErrorGroup]:
    """What else the modules that call a backend have logged, the most at the peak first."""
    logs = facts.evidence.logs
    groups = (x for x in (logs.errors if logs else ()) if x.is_of_a_backend)
    return sorted(groups, key=lambda group: -group.count_near_peak)


def full_hit(facts: Facts, pool: WorkerPool) -> LimitHit | None:
    """The pool's own word that it had no worker to spare, under the limit that it has now."""
    if pool.is_pending:  # The message may name no limit, and this one is not in force yet.
        return None
    by_pool = facts.derived(_by_pool)
    hits = (hit for name in pool.log_names for hit in by_pool.get(name, ()))
    return next(
        (x for x in hits if x.kind in pool.full_kinds and x.limit in (None, pool.limit)), None
    )


def log_is_spent(facts: Facts) -> bool:
    """Whether httpd has logged its worker limit since it started. No reload lets it do so again."""
    logs, service = facts.evidence.logs, facts.apache.service
    if not (logs and service):
        return False
    since = service.started_at - CLOCK_SLACK_S
    return any(x.kind == "workers" and (x.last_at or 0) >= since for x in logs.hits)


def _by_pool(facts: Facts) -> dict[str | None, list[LimitHit]]:
    logs, found = facts.evidence.logs, defaultdict(list)
    for hit in logs.hits if logs else ():
        if hit.count_since_change:
            found[hit.pool].append(hit)
    return dict(found)
