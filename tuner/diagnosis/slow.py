"""Pages that are slow although nothing made them wait."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tuner.model.facts import Facts
from tuner.model.traffic import STREAM_NAMES, PathStat
from tuner.model.unknown import known
from tuner.pools.fpm_routes import pool_uses

SLOW_S = 1.0  # Past this a visitor notices the wait.
ENOUGH_REQUESTS = 3
ENOUGH_SHARE = 0.05  # Of the dynamic requests: one slow export does not make a slow site.
MOST_NAMED = 3


def slow_pages(facts: Facts) -> list[PathStat]:
    """Durations cover the whole window, so any queueing in it, however old, rules this out."""
    logs = facts.evidence.logs
    traffic = logs.traffic if logs else None
    if not (logs and traffic) or traffic.peak_concurrency is None:
        return []
    queued = any(
        hit.kind in ("workers", "fpm-children") and (hit.last_at or 0) >= (traffic.first_at or 0)
        for hit in logs.hits
    )
    workers = known(facts.servers.main.setting("MaxRequestWorkers").number) or 0
    pools = (x.pool.setting("pm.max_children").number for x in pool_uses(facts) if x.referenced)
    children = sum(known(number) or 0 for number in pools)
    dynamic = traffic.peak_dynamic_concurrency or 0
    if queued or traffic.peak_concurrency >= workers or 0 < children < dynamic:
        return []
    streams = traffic.long_lived.stream_paths if traffic.long_lived else ()
    pages = [
        page
        for page in traffic.slowest
        if page.dynamic and page.requests >= ENOUGH_REQUESTS and (page.mean_s or 0) >= SLOW_S
        if not (page.path in streams and re.search(STREAM_NAMES, page.path))
    ]
    common = sum(page.requests for page in pages) >= traffic.dynamic_requests * ENOUGH_SHARE
    return sorted(pages, key=lambda x: -(x.mean_s or 0) * x.requests) if common else []


def slow_pages_text(pages: Sequence[PathStat]) -> str:
    named = ", ".join(f"{page.path} took {page.mean_s:.1f} s" for page in pages[:MOST_NAMED])
    return f"on average {named}"
