"""What the pools of mod_wsgi, mod_fcgid and Passenger share: they live under Apache's parent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from importlib import import_module

from tuner.model.applications import MODULES, NAMES, Application
from tuner.model.evidence import Counters, Effort
from tuner.model.facts import Facts
from tuner.model.pool import PoolGroup, WorkerPool
from tuner.model.process import ProcessMemory, together
from tuner.model.setting import Setting
from tuner.pools.apache import apache_cgroup

STARTING_WAKE_UPS = 50  # Small PHP, Ruby and Python programs had 5 to 27, and 2 or 3 a page.
_NO_PROCESS = ProcessMemory(0, 0, 0, 0, 0)


def module_pools(facts: Facts) -> Iterator[WorkerPool]:
    for name in filter(facts.apache.config.has_module, MODULES):
        yield from import_module(f"tuner.pools.{name}").pools(facts)


def application(facts: Facts, key: str) -> Application:
    return facts.derived(_by_key).get(key) or Application(key)


def module_pool(facts: Facts, pool: WorkerPool, settings: Iterable[Setting]) -> WorkerPool:
    """With its processes and their work. `settings` are those that make its limit."""
    found, module = application(facts, pool.key), pool.key.partition("/")[0]
    files = tuple(dict.fromkeys(x.origin.file for x in settings if x.origin))
    total_s = facts.derived(_total_cpu_s)
    # One of a process's threads is always waiting for the next request, and they take turns at it.
    threads = (sorted(x)[len(x) > 1 :] for x in found.thread_cpu_s)
    own_s = sum(map(sum, found.thread_cpu_s))
    front_s = sum(x.cpu_s for x in facts.apache.service.children) if facts.apache.service else 0
    return replace(
        pool,
        runtime=NAMES[module][0],
        language=NAMES[module][0],
        noun=NAMES[module][1],
        processes=pool.processes or found.processes,
        is_pending=not set(files).isdisjoint(facts.apache.changed_since_start),
        limit_files=files,
        cpu_share=own_s / (total_s + front_s) if total_s else 1.0,
        work_shares=tuple(x / total_s for each in threads for x in each if total_s),
    )


def process_pool(
    facts: Facts, pool: WorkerPool, settings: Iterable[Setting], site: Sequence[int] = ()
) -> WorkerPool:
    """For processes that each take one request, and are started when the others are busy.

    `site` has the places of those that belong to the site which reached `pool.site_limit`.
    """
    pool, found = module_pool(facts, pool, settings), application(facts, pool.key)
    shares, processes = pool.work_shares, pool.processes
    # Starting can take the CPU time of a thousand pages, but only the wake-ups of a few.
    if total := sum(found.wake_ups):
        since = [max(0, count - STARTING_WAKE_UPS) for count in found.wake_ups]
        each = sum(shares) / total
        shares = tuple(min(share, each * count) for share, count in zip(shares, since))
        processes = tuple(x for x, count in zip(processes, since) if count) or processes
    if site:
        shares = tuple(x for n, x in enumerate(shares) if n in site)
    # Any traffic keeps one process for each program.
    elif len(found.processes) <= max(found.programs, len(by_owner(found))):
        shares = ()
    # The few processes of other sites keep their places from the busy one, at work or not.
    elif len(busiest := next(iter(by_owner(found).values()), [])) * 2 >= len(shares) > 0:
        least = min(shares[n] for n in busiest)
        shares = tuple(max(least, share) for share in shares)
    return replace(pool, work_shares=shares, processes=processes)


def by_owner(found: Application) -> dict[tuple[int, int], list[int]]:
    """The places of its processes, by program and site, the most first."""
    places = defaultdict(list)
    for place, owner in enumerate(found.owners):
        places[owner].append(place)
    return dict(sorted(places.items(), key=lambda each: -len(each[1])))


def module_group(
    facts: Facts, module: str, pools: Sequence[WorkerPool], effort: Effort
) -> PoolGroup:
    """`effort` leaves out the CPU time of Apache's own children, which is in Apache's total."""
    service = facts.apache.service
    if service:
        own = [x for x in facts.applications if x.key.partition("/")[0] == module]
        sized = tuple(x for pool in pools for x in application(facts, pool.key).processes)
        pids = {x.pid for x in sized}
        rest = (x for each in own for x in (*each.helpers, *each.processes) if x.pid not in pids)
        service = replace(service, parent=reduce(together, rest, _NO_PROCESS), children=sized)
    cgroup, unit = apache_cgroup(facts), facts.apache.unit
    name = NAMES[module][0]
    return PoolGroup(name, tuple(pools), service, cgroup, unit, effort, covers_module=module)


def was_seen(facts: Facts, key: str) -> bool:
    """Whether a running server showed what processes the pool has, even if none."""
    return facts.apache.service is not None and key in facts.derived(_by_key)


def logged_in(facts: Facts, kind: str) -> list[str]:
    """The error log that last had a message of this kind, under today's limits."""
    hits = facts.evidence.logs.hits if facts.evidence.logs else ()
    return [x.file for x in hits if x.kind == kind and x.count_since_change]


def peak_end_at(facts: Facts) -> float | None:
    logs = facts.evidence.logs
    return logs.peak.at + len(logs.peak.requests) if logs and logs.peak else None


def stayed_under(facts: Facts, key: str, count: int, idle_s: float) -> bool:
    """For processes that are started when all are busy, and end after being idle for so long."""
    end_at, now = peak_end_at(facts), facts.evidence.now
    is_recent = end_at is not None and now is not None and now - end_at < idle_s
    return is_recent and was_seen(facts, key) and len(application(facts, key).processes) < count


def _by_key(facts: Facts) -> dict[str, Application]:
    return {each.key: each for each in facts.applications}


def _total_cpu_s(facts: Facts) -> float:
    """Of everything that runs pages, so that a share of it stands for a share of them."""
    own = sum(x for each in facts.applications for process in each.thread_cpu_s for x in process)
    return own + (facts.evidence.counters or Counters()).php.cpu_s
