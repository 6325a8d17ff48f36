"""What the logs and the kernel's totals say of a load that nobody watched."""

from __future__ import annotations

import errno
from dataclasses import dataclass, replace
from functools import cached_property

from tuner.budget.evidence.hits import full_pools, recent_hits, workers_ran_out
from tuner.budget.evidence.load import Load, Use, recent_load
from tuner.budget.evidence.observation import (
    ACCEPT_QUEUE,
    APPLICATION,
    BLOCKING_TIMEOUT_S,
    CPU,
    CPU_FULL_SHARE,
    DATABASE,
    DESCRIPTORS,
    KEEP_ALIVE,
    MEMORY,
    PHP_FPM,
    TASKS,
    WORKERS,
    Observation,
    times_text,
    useful_workers,
    with_headroom,
)
from tuner.budget.evidence.slow import slow_pages, slow_pages_text
from tuner.model.budget import APACHE, Basis, Figure
from tuner.model.evidence import Counters
from tuner.model.facts import Facts
from tuner.model.units import counted
from tuner.model.unknown import known
from tuner.pools.fpm_routes import PoolUse, pool_uses

UNSEEN_GROWTH = 2  # A log says that a limit was reached, and not by how much.
ENOUGH_DROPS = 10
ENOUGH_DROP_SHARE = 0.001  # Of the connections accepted: fewer leave the 99.9th percentile alone.
ONE_BURST_S = 900  # The drops of a server that is younger than this may all be one burst's.
MOST_IN_A_BURST = 65535  # A client is dropped again at each try, so the count runs high.
LONG_QUEUE = 4096  # The kernel's own default bound.
CROWDED = 1.5  # Runnable workers for each running one, once there are more than CPUs.
MOSTLY_RUNNABLE_SHARE = 0.7
# A browser fetches up to this many files on a connection before it leaves it idle.
MOST_REQUESTS_PER_VISIT = 50
SMALL_FILE_WORKERS_PER_CPU = 16

_FAILURES = (
    (("oom",), MEMORY, "Memory is the limit"),
    (("descriptors",), DESCRIPTORS, "File descriptors are the limit"),
    (("fork", "threads"), TASKS, "Apache cannot start more workers"),
    (("database-connections",), DATABASE, "The database's connections are the limit"),
)


def observe_logs(facts: Facts, cpus: float | None) -> Observation:
    past = _Past(facts, cpus)
    causes = (past.failure, past.cpu, past.pools, past.workers, past.overflow, past.application)
    found = next(filter(None, (cause() for cause in causes)), None)
    found = found or Observation(needs=past.near_limits())
    queue = past.queue(one_burst=found.bottleneck == ACCEPT_QUEUE or found.downloads)
    return replace(found, queue=queue, connections=queue)


@dataclass(frozen=True)
class _Past:
    facts: Facts
    cpus: float | None

    @cached_property
    def limit(self) -> int:
        return known(self.facts.servers.main.setting("MaxRequestWorkers").number) or 0

    @cached_property
    def counters(self) -> Counters:
        return self.facts.evidence.counters or Counters()

    @cached_property
    def load(self) -> Load | None:
        return recent_load(self.facts)

    @cached_property
    def apache_use(self) -> Use | None:
        service = self.facts.apache.service
        if not (self.load and service and self.cpus):
            return None
        return self.load.use(self.counters.apache, service.started_at, self.cpus)

    @cached_property
    def php_use(self) -> Use | None:
        starts = [found.started_at for fpm in self.facts.fpms if (found := known(fpm.service))]
        if not (self.load and starts and self.cpus):
            return None
        return self.load.use(self.counters.php, min(starts), self.cpus)

    @cached_property
    def dropped(self) -> int:
        counters, service = self.counters, self.facts.apache.service
        dropped = counters.dropped
        # After a restart the namespace's totals hold the old server's too, but the log bounds
        # the connections. Those without a request blur that, so it lengthens a queue only once.
        if self.load and service and counters.backlog < LONG_QUEUE:
            connections = with_headroom(self.load.served_since(service.started_at))
            dropped = max(dropped, min(counters.overflows, counters.listener_drops - connections))
        enough = max(ENOUGH_DROPS, counters.accepted * ENOUGH_DROP_SHARE)
        return dropped if dropped >= enough else 0

    def failure(self) -> Observation | None:
        for kinds, bottleneck, opening in _FAILURES:
            for hit in recent_hits(self.facts, *kinds):
                cause = f" ({hit.cause})" if hit.cause else ""
                seen = f"the log has {hit.code}{cause} {times_text(hit.count_since_change)}"
                if hit.errno == errno.ENOMEM:
                    return Observation(MEMORY, f"Memory is the limit: {seen}.", "medium")
                killed = bottleneck == MEMORY
                return Observation(bottleneck, f"{opening}: {seen}.", "medium", killed=killed)
        return None

    def cpu(self) -> Observation | None:
        uses = [use for use in (self.apache_use, self.php_use) if use]
        if not (uses and self.load and self.cpus):
            return None
        running, runnable = sum(x.running for x in uses), sum(x.runnable for x in uses)
        pools = full_pools(self.facts)
        slots = sum(_children(use) for use, _ in pools)
        slots = slots or (self.limit if workers_ran_out(self.facts) else 0)
        crowded = runnable > max(running * CROWDED, self.cpus)
        uncounted = runnable == running  # Threads' waits are not summed.
        used_up = running >= self.cpus * CPU_FULL_SHARE and (crowded or (uncounted and slots > 0))
        if not used_up and not (crowded and 0 < slots * MOSTLY_RUNNABLE_SHARE <= runnable):
            return None
        waited = ", and workers mostly waited for one" if crowded else ""
        sentence = (
            f"The CPU is the limit: {self.load.rate_per_s:.0f} requests a second took about"
            f" {min(running, self.cpus):.1f} of {counted(round(self.cpus, 2), 'CPU')}{waited},"
            " so more workers will not help."
        )
        return Observation(CPU, sentence, "medium")

    def pools(self) -> Observation | None:
        pools = full_pools(self.facts)
        if not pools:
            return None
        (first, hit), front = pools[0], workers_ran_out(self.facts)
        needs = {
            use.key: _doubled(_children(use), f"its limit of {_children(use)} was reached")
            for use, _ in pools
        }
        slots = sum(_children(use) for use, _ in pools)
        useful = self._useful(self.php_use, slots, list(needs))
        # How many waited matters only if the CPUs are known to have room for them.
        if useful and self.load and len(pools) == 1 and first.referenced:
            waited = self.load.dynamic_concurrency
            if front and (waited is None or waited * 2 > self.limit):
                note = f"all {self.limit} Apache workers waited for it"
                needs = {first.key: _doubled(self.limit, note), APACHE: _doubled(0, note)}
            elif waited and with_headroom(waited) > needs[first.key].value:
                needs[first.key] = _peak(waited)
        also = f", and Apache's workers filled up behind it ({front.code})" if front else ""
        sentence = (
            f"PHP-FPM is the limit: pool {first.pool.name} reached its {_children(first)} children"
            f" {times_text(hit.count_since_change)}{also}; more Apache workers alone will not help."
        )
        confidence = "medium" if useful else "low"
        return Observation(PHP_FPM, sentence, confidence, first.key, needs, useful)

    def workers(self) -> Observation | None:
        hit, load = workers_ran_out(self.facts), self.load
        if hit is None:
            return None
        reached = f"the server reached its {self.limit} workers ({hit.code})"
        if load and self._were_held_idle(load):
            sentence = (
                f"Idle keep-alive connections are the limit: {reached} at only"
                f" {load.rate_per_s:.0f} requests a second, which take far fewer."
            )
            return Observation(KEEP_ALIVE, sentence, "medium", APACHE)
        if load and load.is_small_files and self.dropped:
            return None
        useful = self._useful(self.apache_use, self.limit, [APACHE])
        if not (load and useful and self.cpus) or self._may_have_waited_on_a_backend():
            sentence = (
                f"Apache ran out of workers: {reached}, but nothing says what they waited for,"
                " so record a peak with `tuner watch` before adding more."
            )
            return Observation(WORKERS, sentence, "low")
        need = _doubled(self.limit, f"its limit of {self.limit} was reached")
        most = useful[APACHE].value
        if load.is_small_files:
            most = min(most, round(SMALL_FILE_WORKERS_PER_CPU * self.cpus))
        doing = " sending large files," if load.is_large_files else ""
        return Observation(
            WORKERS,
            f"Apache's workers are the limit: {reached}{doing} with CPU to spare.",
            "medium",
            APACHE,
            {APACHE: replace(need, value=min(need.value, most))},
            downloads=load.is_large_files,
        )

    def overflow(self) -> Observation | None:
        if not self.dropped:
            return None
        sentence = (
            f"The accept queue is the limit: it holds {self.counters.backlog}, and since Apache"
            f" started the kernel has dropped {self.dropped} connection attempts, each of which"
            " waited a second or more to try again."
        )
        return Observation(ACCEPT_QUEUE, sentence, "medium")

    def application(self) -> Observation | None:
        pages = slow_pages(self.facts)
        if not pages:
            return None
        named = slow_pages_text(pages)
        sentence = f"The application is the limit: the server had workers to spare, yet {named}."
        return Observation(APPLICATION, sentence, "medium")

    def near_limits(self) -> dict[str, Figure]:
        if self.load is None:
            return {}
        serving = [use for use in pool_uses(self.facts) if use.referenced]
        peak, dynamic = self.load.concurrency or 0, self.load.dynamic_concurrency or 0
        # A pool that is `static` logs nothing when it is full, and durations include its queue.
        if any(dynamic > _children(use) for use in serving):
            return {}
        # Event finishes a response without a worker, so durations overstate what it needs.
        own = dynamic if self.facts.apache.config.mpm == "event" else peak
        return {APACHE: _peak(own)} if own <= self.limit < with_headroom(own) else {}

    def queue(self, *, one_burst: bool) -> Figure | None:
        service, now = self.facts.apache.service, self.facts.evidence.now
        if not (self.dropped and service and now):
            return None
        length = min(self.counters.backlog + self.dropped, MOST_IN_A_BURST)
        if not (one_burst and now - service.started_at < ONE_BURST_S):
            length = min(length, max(LONG_QUEUE, self.counters.backlog * UNSEEN_GROWTH))
        return Figure(length, Basis.MEASURED, f"{self.dropped} dropped since Apache started")

    def _were_held_idle(self, load: Load) -> bool:
        main = self.facts.servers.main
        blocking = self.facts.apache.config.mpm in BLOCKING_TIMEOUT_S
        if not blocking or main.setting("KeepAlive").effective == "Off":
            return False
        timeout_s = known(main.setting("KeepAliveTimeout").effective)
        if load.rate_per_s * float(timeout_s or 0) > self.limit * MOST_REQUESTS_PER_VISIT:
            return False
        if load.concurrency is not None:
            return load.concurrency * 2 < self.limit
        return load.is_small_files

    def _may_have_waited_on_a_backend(self) -> bool:
        """A failing backend holds any number of workers, and so does a pool that fills silently."""
        silent = any(
            use.referenced
            and use.pool.setting("pm").effective == "static"
            and _children(use) < self.limit
            for use in pool_uses(self.facts)
        )
        failing = recent_hits(self.facts, "backend-down", "backend-timeout", "fpm-busy")
        return silent or bool(failing)

    def _useful(self, use: Use | None, slots: int, keys: list[str]) -> dict[str, Figure]:
        """While every slot was busy, those that were not runnable were blocked."""
        if use is None or not self.cpus:
            return {}
        return dict.fromkeys(keys, useful_workers(self.cpus, use.running, slots - use.runnable))


def _children(use: PoolUse) -> int:
    return known(use.pool.setting("pm.max_children").number) or 0


def _doubled(limit: int, note: str) -> Figure:
    return Figure(limit * UNSEEN_GROWTH, Basis.MEASURED, note)


def _peak(requests: int) -> Figure:
    return Figure(with_headroom(requests), Basis.MEASURED, f"a peak of {requests} in the log")
