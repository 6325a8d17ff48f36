"""The peak that nobody watched, as the logs and the kernel's totals bound it."""

from __future__ import annotations

import errno
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tuner.diagnosis import from_sysstat
from tuner.diagnosis.hits import CLOCK_SLACK_S, backend_errors, full_hit, recent_hits
from tuner.diagnosis.peak import (
    BACKEND,
    DATABASE,
    DESCRIPTORS,
    FULL_SHARE,
    MEMORY,
    TASKS,
    Cpu,
    Peak,
    PoolLoad,
    Span,
    exactly,
)
from tuner.diagnosis.sentences import NEARLY_ALL_SHARE
from tuner.diagnosis.silent_pools import (
    OUT_OF_PROCESSES,
    Holders,
    silent_holders,
    used_all_its_cpus,
)
from tuner.diagnosis.slow import slow_pages, slow_pages_text
from tuner.diagnosis.traffic import FEW_SHARE, RecentTraffic, recent_traffic, requests_in_progress
from tuner.model.evidence import LINGER_S, Counters, Effort
from tuner.model.facts import Facts
from tuner.model.pool import PoolGroup, WorkerPool
from tuner.model.traffic import NEAR_S, LongLived
from tuner.model.units import times_text
from tuner.model.unknown import known

ENOUGH_REQUESTS = 30  # With fewer, the CPU time is mostly that of starting up.
# An estimate this far above the CPUs means that the peak had cheaper requests than the rest.
IMPOSSIBLE_SHARE = 1.5
ENOUGH_EACH = 10  # Pages for a worker. Each gets a few while an application is starting.
CONTENDED_SHARE = 0.5  # Time spent waiting for a CPU, over time spent on one.
ENOUGH_DROPS = 10
ENOUGH_DROP_SHARE = 0.001  # Of the connections accepted: fewer leave the 99.9th percentile alone.
USUAL_QUEUE = 4096  # The kernel's own default bound.
ENOUGH_FAILURES = 3
FAILING_SHARE = 0.1  # Of the dynamic requests.
REUSED = 1.5  # Requests on a connection, from which clients are known to keep it open.
ASSUMED_REUSE = 10  # A browser's, where the kernel does not count Apache's connections.
# Clients that really stay for the timeout cannot open more connections in it than there are
# workers. The log's count of them may be this many times too high.
WAVE_FACTOR = 2

_RAN_OUT = (
    (("oom",), MEMORY),
    (("descriptors",), DESCRIPTORS),
    (("fork", "threads"), TASKS),
    (("database-connections",), DATABASE),
)


def logged_peak(facts: Facts, groups: Sequence[PoolGroup], cpus: float | None) -> Peak | None:
    """None where Apache's own limit is not known."""
    pools = [x for group in groups for x in known(group.pools) or ()]
    if not known(groups[0].pools):
        return None
    behind = [_as_reached(pool) for pool in pools[1:] if not pool.is_meant_to_fill]
    return _Logged(facts, groups, pools[0], behind, cpus).peak()


def _as_reached(pool: WorkerPool) -> WorkerPool:
    if pool.site_limit is None:
        return pool
    return replace(pool, limit=pool.site_limit, noun=f"{pool.noun} that one site may have")


@dataclass(frozen=True)
class _Logged:
    """What a peak is worked out from, without samples."""

    facts: Facts
    groups: Sequence[PoolGroup]
    front: WorkerPool
    behind: Sequence[WorkerPool]
    cpus: float | None

    def peak(self) -> Peak:
        traffic, front = self.traffic, self._front_load()
        holders = self._holders(front)
        behind = tuple(self._loads_behind(front, holders.present))
        # A backend is changed by hand, so until then more workers would only time out too.
        is_explained = any(load.is_full and load.kind != BACKEND for load in behind)
        ran_out = dict(self._ran_out())
        cpu = self._counted_cpu(behind) or from_sysstat.cpu_at_the_peak(self.facts, self.cpus)
        peak = Peak(
            front,
            behind,
            cpu,
            confidence="medium" if cpu or ran_out or self.dropped or front.idle else "low",
            ran_out=ran_out,
            killed=bool(recent_hits(self.facts, "oom")),
            failing=dict(self._failing(is_explained)),
            backlog=self.counters.backlog,
            dropped=self.dropped,
            connections=round(front.busy),
            downloads=front.is_full and traffic is not None and traffic.is_large_files,
            waited_for="" if any(x.is_full for x in behind) else self._waited_for(front, holders),
            slow_pages=slow_pages_text(pages) if (pages := slow_pages(self.facts)) else "",
        )
        return self._with_cpu_shares(peak)

    @cached_property
    def traffic(self) -> RecentTraffic | None:
        return recent_traffic(self.facts)

    @cached_property
    def counters(self) -> Counters:
        return self.facts.evidence.counters or Counters()

    @cached_property
    def dropped(self) -> int:
        counters, service = self.counters, self.facts.apache.service
        dropped = counters.dropped
        # After a restart the namespace's totals hold the old server's too, but the log bounds
        # the connections. Those without a request blur that, so it lengthens a queue only once.
        if self.traffic and service and counters.backlog < USUAL_QUEUE:
            connections = self.traffic.logged_since(service.started_at) / FULL_SHARE
            own = min(counters.overflows, counters.listener_drops - round(connections))
            dropped = max(dropped, own)
        enough = max(ENOUGH_DROPS, counters.accepted * ENOUGH_DROP_SHARE)
        return dropped if dropped >= enough else 0

    def _counted_cpu(self, behind: Sequence[PoolLoad]) -> Cpu | None:
        """Each program's CPU time for a request, times the rate at the peak."""
        counters, spent = self.counters, []
        for group in self.groups:
            service = known(group.service)
            is_used = group is self.groups[0] or any(x.caller for x in known(group.pools) or ())
            if service and (is_used or (group.effort and group.effort.cpu_s)):
                effort = group.effort or Effort()
                # The time that Apache's workers waited for a CPU kept none of a full pool's busy.
                if group is self.groups[0] and any(load.is_full for load in behind):
                    effort = replace(effort, waiting_s=0)
                spent.append(self._at_the_peak(effort, service.started_at))
        uses = list(filter(None, spent))
        if not (self.cpus and uses) or len(uses) < len(spent):
            return None
        running, waiting = sum(x.cpu_s for x in uses), sum(x.waiting_s for x in uses)
        if not 0 < running <= self.cpus * IMPOSSIBLE_SHARE:
            return None
        machine = known(self.facts.system.cpus) or self.cpus
        database = self._at_the_peak(counters.database, counters.database_started_at)
        return Cpu(
            allowed=self.cpus,
            server=running,
            runnable=running + waiting,
            database=min(database.cpu_s, max(0, machine - running)) if database else 0,
            machine=machine,
            is_contended=waiting >= running * CONTENDED_SHARE,
        )

    def _at_the_peak(self, effort: Effort, started_at: float) -> Effort | None:
        """For each second of it. None for a program that has started since."""
        traffic = self.traffic
        if not (traffic and traffic.rate_per_s) or started_at > traffic.end_at - CLOCK_SLACK_S:
            return None
        served = traffic.served_since(started_at)
        if served < ENOUGH_REQUESTS:
            return None
        served += requests_in_progress(self.facts)
        # A peak of pages costs more than the usual mix of pages and files.
        usual_share = max(FEW_SHARE, traffic.traffic.dynamic_requests / traffic.traffic.requests)
        share = max(traffic.rate_per_s, traffic.dynamic_per_s / usual_share) / served
        return Effort(effort.cpu_s * share, effort.waiting_s * share)

    def _proven_busy(self, pool: WorkerPool) -> int:
        """A pool logs its limit as soon as it lacks spare workers, which may be long before."""
        limit = known(pool.limit) or 0
        if full_hit(self.facts, pool):
            return max(1, limit - max(0, pool.spare - 1))
        return self._worked(pool, limit) if pool.work_shares and not pool.is_pending else 0

    def _worked(self, pool: WorkerPool, limit: int) -> int:
        """The workers that have served many pages, if that is nearly all of them."""
        if self.traffic is None:
            return 0
        served = self.traffic.served_since(
            min((x.started_at for x in pool.processes), default=0) - 1
        )
        pages = (
            served * self.traffic.traffic.dynamic_requests / max(1, self.traffic.traffic.requests)
        )
        worked = min(limit, sum(share * pages >= ENOUGH_EACH for share in pool.work_shares))
        spares = pool.process_count if pool.threads > 1 else 0
        return worked if worked >= (limit - spares) * NEARLY_ALL_SHARE else 0

    def _front_load(self) -> PoolLoad:
        pool, traffic = self.front, self.traffic
        limit = known(pool.limit) or 0
        busy: float = self._proven_busy(pool)
        is_full = busy >= limit * FULL_SHARE
        timed = None
        if traffic:  # A parked response has no worker, so durations would overstate the need.
            timed = traffic.dynamic_concurrency if pool.parks_connections else traffic.concurrency
        tunnels, streams, is_guess = self._long_lived(limit, is_full=is_full)
        held = tunnels + streams
        busy = limit if is_full else min(limit, max(busy, timed or 0, held))
        idle = min(limit - held, self._idle(limit, timed, is_full=is_full))
        # A small file holds a worker only while it holds a CPU, so a burst of them soon passes.
        passes = not idle and held * 2 < limit and traffic and traffic.is_small_files
        if is_full and self.dropped and passes:
            is_full, busy = False, 0
        busy, backlog = max(busy, idle + held), self.counters.backlog
        if not is_full:
            present = exactly(busy)
        elif self.dropped:
            present = Span(limit + backlog)
        else:  # Where nothing says how long the queue is, nothing bounds it.
            present = Span(limit, limit + backlog) if backlog else Span(limit)
        keep_alive = pool.keep_alive
        brief = 1.0
        if keep_alive and keep_alive.short_timeout_s < keep_alive.timeout_s:
            brief = min(1, (keep_alive.short_timeout_s + LINGER_S) / keep_alive.timeout_s)
        return _load(pool, busy, present, is_full)._replace(
            idle=idle,
            briefly_idle=idle * brief,
            tunnels=tunnels,
            streams=streams,
            tunnels_are_a_guess=is_guess,
        )

    def _long_lived(self, limit: int, *, is_full: bool) -> tuple[int, int, bool]:
        """The workers that tunnels held, those that streams did, and whether the first is a guess.

        Where a pool on this host runs the pages, a stream is one of its slow pages.
        """
        seen = self.traffic.long_lived if self.traffic else LongLived()
        is_guess = is_full and seen.peak_tunnels * 2 < limit <= seen.possible_tunnels * 2
        tunnels = min(limit, seen.possible_tunnels if is_guess else seen.peak_tunnels)
        is_own = self.front.runs_code or any(map(self._proven_busy, self.behind))
        return tunnels, 0 if is_own else min(limit - tunnels, seen.peak_streams), is_guess

    def _idle(self, limit: int, timed: int | None, *, is_full: bool) -> float:
        """Workers held with no request: new connections a second, times how long each stays."""
        keep_alive, traffic = self.front.keep_alive, self.traffic
        if not (keep_alive and traffic) or traffic.is_large_files:
            return 0
        is_static = traffic.dynamic_share * 2 < 1
        reuse = self._requests_per_connection() or (ASSUMED_REUSE if is_static else 1)
        # Scripts and load testers close a connection as soon as they have their answer.
        queue = limit + self.counters.backlog if is_full else 0
        closes = traffic.sustained_within(keep_alive.timeout_s, queue) / reuse > limit * WAVE_FACTOR
        if closes or not (is_static or reuse >= REUSED):
            return 0
        if is_full and timed is not None:
            return max(0, limit - timed)
        if is_full and traffic.is_small_files:
            return limit
        return min(limit, traffic.requests_within(keep_alive.timeout_s + LINGER_S) / reuse)

    def _requests_per_connection(self) -> float | None:
        counters, service = self.counters, self.facts.apache.service
        connections = min(counters.accepted, counters.listener_drops - counters.dropped)
        if not (self.traffic and service) or connections < ENOUGH_REQUESTS:
            return None
        return max(1, self.traffic.logged_since(service.started_at) / connections)

    def _waiting(self, front: PoolLoad) -> tuple[float, int | None]:
        """Requests for pages that were in progress at once, and the log's own count of them."""
        traffic = self.traffic
        # All pools together hold no more requests than Apache has workers to send.
        in_front = front.busy - front.idle - front.long_lived if front.is_full else 0
        is_pages = traffic is None or traffic.dynamic_share >= FEW_SHARE
        timed = traffic.dynamic_concurrency if traffic else None
        timed = timed and max(0, timed - round(front.streams))
        return (in_front if is_pages else 0) if timed is None else timed, timed

    def _holders(self, front: PoolLoad) -> Holders:
        if any(self._proven_busy(pool) for pool in self.behind if pool.caller):
            return Holders({})
        return silent_holders(self.front, self.behind, self._waiting(front)[0], self.traffic)

    def _waited_for(self, front: PoolLoad, holders: Holders) -> str:
        if not front.is_full:
            return ""
        for group in self.groups[1:]:
            service, pools = known(group.service), known(group.pools) or ()
            spent = service and self._at_the_peak(group.effort or Effort(), service.started_at)
            for pool in (x for x in pools if holders.present.get(x.key, 0) * 2 >= front.busy):
                if spent and used_all_its_cpus(pool, spent.cpu_s):
                    return f"{pool.label}, {OUT_OF_PROCESSES}"
        return holders.unclear

    def _loads_behind(self, front: PoolLoad, held: Mapping[str, float]) -> Iterator[PoolLoad]:
        """`held` has the requests that were with the pools that log nothing."""
        traffic, reached = self.traffic, [pool for pool in self.behind if pool.caller]
        pools = [pool for pool in self.behind if known(pool.limit)]
        busy = {pool.key: self._proven_busy(pool) for pool in pools}
        waiting, timed = self._waiting(front)
        # Only where one pool has all the pages is it known whose they were.
        sole = reached[0] if len(reached) == 1 else None
        full = [
            pool
            for pool in pools
            for limit in (known(pool.limit) or 0,)
            if busy[pool.key] >= limit * FULL_SHARE
            or (busy[pool.key] and waiting > limit)
            or held.get(pool.key, 0) > limit
            or (pool.caller and front.limit > pool.seen_busy >= limit)
        ]
        slots = sum(known(pool.limit) or 0 for pool in full)
        least = max(waiting, slots + (traffic.dynamic_queue if traffic else 0))
        most = front.limit if timed is None or front.is_full else timed
        least = min(least, max(most, slots))
        for pool in full:
            limit = known(pool.limit) or 0
            present = Span(least * limit / slots, max(limit, most))
            # What sends requests to a pool that Apache does not use is not known.
            started = pool.started or limit
            load = _load(pool, started, present if pool.caller else Span(limit, limit), True)
            yield load._replace(started=started)
        keys = {pool.key for pool in full}
        for pool in (each for each in pools if each.key not in keys):
            seen = max(busy[pool.key], held.get(pool.key, 0), (timed or 0) if pool is sole else 0)
            if seen := min(seen, known(pool.limit) or 0):
                yield _load(pool, seen, exactly(seen), False)

    def _with_cpu_shares(self, peak: Peak) -> Peak:
        """While a pool was full, its workers that were not waiting for a CPU were at work."""
        cpu, traffic = peak.cpu, self.traffic
        if cpu is None or traffic is None:
            return peak
        pools = {pool.key: pool for pool in (self.front, *self.behind)}
        hits = {load.key: full_hit(self.facts, pools[load.key]) for load in peak.loads}
        # The rate at one time says nothing of a pool that was full at another.
        timely = {key for key, hit in hits.items() if not hit or traffic.is_near(hit.last_at)}
        behind = [load for load in peak.behind if load.key in timely]
        held = sum(load.busy for load in behind if load.is_full)
        held = held or peak.front.busy - peak.front.idle - peak.front.long_lived
        at_work = max(cpu.server, held - (cpu.runnable - cpu.server))
        per_cpu = at_work / (cpu.server + cpu.database)

        def completed(load: PoolLoad) -> PoolLoad:
            return load._replace(workers_per_cpu=per_cpu) if load.key in timely else load

        front = peak.front
        if traffic.is_small_files and not front.idle:
            front = front._replace(workers_per_cpu=1)
        else:
            front = completed(front)
        return replace(peak, front=front, behind=tuple(map(completed, peak.behind)))

    def _ran_out(self) -> Iterator[tuple[str, str]]:
        if swapping := from_sysstat.swapping_at_the_peak(self.facts):
            yield MEMORY, swapping
        for kinds, what in _RAN_OUT:
            for hit in recent_hits(self.facts, *kinds)[:1]:
                times = times_text(hit.count_since_change)
                if hit.kind == "oom":
                    seen = f"it ran out, and the kernel killed {hit.cause or 'a process'} {times}"
                else:
                    message = f'"{hit.cause}" ({hit.code})' if hit.cause else f'"{hit.code}"'
                    seen = f"the error log says {message} {times}"
                yield MEMORY if hit.errno == errno.ENOMEM else what, seen

    def _failing(self, a_pool_is_full: bool) -> Iterator[tuple[str, str]]:
        """A failing backend holds any number of workers."""
        traffic = self.traffic
        since = traffic.minute.at - NEAR_S if traffic else 0
        for pool in (self.front, *self.behind):
            # Requests that wait for a full pool time out, with nothing else wrong.
            if pool.failing_kinds and not (pool is self.front and a_pool_is_full):
                hits = recent_hits(self.facts, *pool.failing_kinds)
                hits = [hit for hit in hits if pool is self.front or hit.pool in pool.log_names]
                hits = [hit for hit in hits if (hit.last_at or since) >= since]
                if (count := sum(hit.count_since_change for hit in hits)) >= ENOUGH_FAILURES:
                    yield pool.key, f"a backend failed {count} times ({hits[0].code} in the log)"
                elif pool is self.front and (errors := backend_errors(self.facts)):
                    count, code = errors[0].count_near_peak, errors[0].code or errors[0].module
                    if count >= ENOUGH_FAILURES:
                        yield pool.key, f"the log has {count} errors about a backend ({code})"
        if reason := self._site_failure():
            pools = (self.front, *self.behind)
            yield from ((pool.key, reason) for pool in pools if pool.runs_code)

    def _site_failure(self) -> str | None:
        for neighbour in known(self.facts.neighbours) or ():
            if neighbour.max_connections and not neighbour.running and self.facts.apache.service:
                return f"{neighbour.name} is not running"
        traffic = self.traffic
        if traffic is None:
            return None
        failed = sum(x.server_errors for x in traffic.peak_points if traffic.is_near(x.at))
        failed = min(failed, traffic.at_the_peak.statuses.get("500", 0))
        pages = sum(x.requests for x in traffic.peak_points if traffic.is_near(x.at))
        if failed >= max(ENOUGH_FAILURES, pages * traffic.dynamic_share * FAILING_SHARE):
            return f"{failed:,} requests ended in status 500"
        return None


def _load(pool: WorkerPool, busy: float, present: Span, is_full: bool) -> PoolLoad:
    limit = known(pool.limit) or 0
    names = (pool.key, pool.kind, pool.runtime, pool.label, pool.noun)
    return PoolLoad(*names, limit, limit, busy, present, is_full)
