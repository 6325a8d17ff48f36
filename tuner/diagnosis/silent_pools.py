"""Pools that log nothing when they are full: whose the waiting requests were."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tuner.diagnosis.peak import FULL_SHARE
from tuner.diagnosis.traffic import RecentTraffic
from tuner.model.pool import WorkerPool
from tuner.model.unknown import known

MOST_NAMED = 3
OUT_OF_PROCESSES = "which used a whole CPU in each of its processes"


class Holders(NamedTuple):
    """Who held the requests that were in progress."""

    present: dict[str, float]  # By key: the requests in a pool or in its queue, at least.
    unclear: str = ""  # Where one of them may have been full: why that is not known.


def silent_holders(
    front: WorkerPool, behind: Sequence[WorkerPool], waiting: float, traffic: RecentTraffic | None
) -> Holders:
    """`waiting` requests for pages were in progress, and no pool has logged that it was full.

    A pool that would have logged it held no more than its limit. The rest were with the others.
    """
    reached = [pool for pool in behind if pool.caller]
    silent = [pool for pool in reached if pool.fills_unlogged or not pool.full_kinds]
    keys = {pool.key for pool in silent}
    waiting -= sum(known(pool.limit) or 0 for pool in reached if pool.key not in keys)
    shares = [pool.page_share for pool in silent if pool.page_share is not None]
    if front.runs_code and shares and sum(shares) * 2 < 1:  # Apache ran most pages itself.
        silent = []
    if not silent or (traffic and traffic.is_large_files):
        return Holders({})
    is_one = len(silent) == 1 or (silent[0].balancer and len({x.balancer for x in silent}) == 1)
    limited = [x for x in silent if not x.may_have_no_limit]
    if not is_one or 0 < len(limited) < len(silent):
        if all((known(pool.limit) or 0) >= waiting for pool in limited):
            return Holders({})
        return Holders({}, f"{_names(silent)}, and the logs do not show which was full")
    total = sum(known(pool.limit) or 0 for pool in silent)
    if traffic and len(silent) == len(reached) and traffic.held_back > total:
        waiting = max(waiting, traffic.held_back)
    if hidden := [x for x in limited if waiting > 0 and not known(x.limit)]:
        return Holders({}, f"{hidden[0].label}, whose own limit tuner could not read")
    changed = [x for x in limited if x.is_pending or (traffic and x.changed_at > traffic.end_at)]
    if changed and waiting > 0:
        since = (
            "edited and not restarted" if changed[0].is_pending else "restarted or changed since"
        )
        return Holders({}, f"{changed[0].label}, which has been {since}")
    # A balancer sends each member as many, so the smallest fills first.
    return Holders({pool.key: max(0, waiting) / len(silent) for pool in silent})


def used_all_its_cpus(pool: WorkerPool, used_cpus: float) -> bool:
    """For a pool whose processes can each use only one."""
    most = pool.process_count
    return pool.has_one_cpu_each and most * FULL_SHARE <= used_cpus <= most / FULL_SHARE**2


def _names(pools: Sequence[WorkerPool]) -> str:
    if len(pools) > MOST_NAMED:
        return f"one of {len(pools)} pools and backends"
    return " or ".join(pool.label for pool in pools)
