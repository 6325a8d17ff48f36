"""What the host is sized for: the load that was stated or seen, and what bounds a raise."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

from tuner.diagnosis.assessment import Assessment, assess
from tuner.diagnosis.diagnosis import has_carried_traffic
from tuner.diagnosis.from_logs import USUAL_QUEUE
from tuner.diagnosis.peak import ACCEPT_QUEUE
from tuner.diagnosis.traffic import recent_traffic
from tuner.model.budget import Basis, Figure
from tuner.model.facts import Facts
from tuner.model.options import Options
from tuner.model.pool import PoolGroup, WorkerPool
from tuner.model.profile import Profile
from tuner.model.unknown import known, need
from tuner.pools.sources import pool_groups
from tuner.sizing.need import SeenNeed, enough_for, seen_needs

SPARE_DATABASE_CONNECTIONS = 10  # For backups, cron jobs and the administrator.
TASK_SHARE = 0.9  # The rest of a task limit is for listener threads, loggers and shells.


@dataclass(frozen=True)
class Demand:
    """What the workers are sized for."""

    facts: Facts
    options: Options
    profile: Profile
    cpus: float | None
    before: Demand | None = None  # Where `facts` are those after a move to another MPM.

    @cached_property
    def groups(self) -> tuple[PoolGroup, ...]:
        return pool_groups(self.facts, self.profile)

    @property
    def front(self) -> WorkerPool:
        """The pool that every request passes. Raises CannotCheckError."""
        return need(self.groups[0].pools)[0]

    @cached_property
    def behind(self) -> tuple[WorkerPool, ...]:
        return tuple(pool for group in self.groups[1:] for pool in known(group.pools) or ())

    @cached_property
    def sole_pool(self) -> WorkerPool | None:
        """The one that has all the pages. Nothing says how traffic divides between several."""
        reached = [pool for pool in self.behind if pool.caller and not pool.is_meant_to_fill]
        return reached[0] if len(reached) == 1 else None

    @cached_property
    def by_key(self) -> dict[str, tuple[PoolGroup, WorkerPool]]:
        return {x.key: (group, x) for group in self.groups for x in known(group.pools) or ()}

    @cached_property
    def observed(self) -> Assessment:
        return assess(self.facts, self.groups, self.cpus)

    @cached_property
    def _seen(self) -> dict[str, SeenNeed]:
        return seen_needs(self.observed.peaks, {key: x for key, (_, x) in self.by_key.items()})

    def seen(self, pool: WorkerPool) -> SeenNeed:
        return self._seen.get(pool.key) or SeenNeed()

    def known_size(self, pool: WorkerPool) -> Figure | None:
        """Of a worker, where other processes than the pool's own have shown it."""
        return None

    @cached_property
    def has_carried_traffic(self) -> bool:
        return has_carried_traffic(self.facts)

    @cached_property
    def ramp_would_hurt(self) -> bool:
        """Whether a peak comes faster than workers are forked, for all that the log shows."""
        traffic = recent_traffic(self.facts)
        return not (traffic and traffic.rose_gradually)

    @property
    def connections(self) -> Figure | None:
        """The peak of open connections, stated or seen to wait, where anything says so."""
        return greatest(self.stated_connections, self.seen_connections)

    @property
    def stated_connections(self) -> Figure | None:
        if given := self.options.concurrency:
            return Figure(given, Basis.CONFIGURED, f"--concurrency {given}")
        if given := self.profile.concurrency:
            return Figure(given, Basis.CONFIGURED, f"the profile's concurrency of {given}")
        # A profile that tuner picked by itself says nothing about the amount of traffic.
        per_cpu = self.profile.connections_per_cpu
        if self.options.profile and per_cpu and self.cpus:
            note = f"{per_cpu} connections per CPU in the {self.profile.name} profile"
            return Figure(math.ceil(per_cpu * self.cpus), Basis.ASSUMED, note)
        return None

    @cached_property
    def seen_connections(self) -> Figure | None:
        """Only where clients were turned away, or downloads held the workers."""
        figures = []
        for peak in (x for x in self.observed.peaks if x.dropped or x.downloads):
            present = peak.front.present
            unworked = max(0, peak.connections - peak.front.busy)
            least = max(present.least + unworked, peak.backlog if peak.dropped else 0)
            span = present._replace(least=least, most=max(least, present.most + unworked))
            note = f"room for a peak of {round(least)} or more"
            figures.append(Figure(enough_for(span), Basis.MEASURED, note))
        return greatest(*figures)

    @cached_property
    def queue(self) -> Figure | None:
        """The accept queue to have after an overflow, which does not say by how much."""
        short = [
            peak.backlog
            for peak in self.observed.peaks
            if peak.dropped
            if peak.backlog < USUAL_QUEUE or self.observed.bottleneck == ACCEPT_QUEUE
        ]
        if not short:
            return None
        note = f"the burst that overflowed a queue of {max(short)}"
        return Figure(max(USUAL_QUEUE, 2 * max(short)), Basis.MEASURED, note)

    @property
    def threads_per_connection(self) -> float:
        parks = any(pool.parks_connections for pool in known(self.groups[0].pools) or ())
        return self.profile.threads_per_connection if parks else 1

    def no_raise(self, pool: WorkerPool) -> Figure | None:
        """The limit in effect, where the evidence says that more workers would not help."""
        cause = self.observed.no_raise
        if failure := self.observed.failing.get(pool.key):
            cause = cause or f"what fails behind it: {failure}"
        return Figure(need(pool.limit), Basis.MEASURED, cause) if cause else None

    def database_room(self, others: int = 0, sharers: int = 1) -> Figure | None:
        """For each of `sharers` pools, beside `others` workers that may hold a connection."""
        bounds = []
        for neighbour in known(self.facts.neighbours) or ():
            allowed = neighbour.max_connections and known(neighbour.max_connections.number)
            if allowed and neighbour.kind in ("mysql", "postgresql"):
                note = f"max_connections {allowed} of {neighbour.name}"
                room = (allowed - SPARE_DATABASE_CONNECTIONS - others) // sharers
                bounds.append(Figure(max(1, room), Basis.CONFIGURED, note))
        return least(*bounds)

    def most_tasks(self) -> Figure | None:
        """A task limit that tuner cannot raise: a container's, rather than a unit's."""
        cgroup, unit = self.groups[0].cgroup, self.groups[0].unit
        tasks = cgroup and cgroup.tasks
        if not tasks or (unit and tasks.path.endswith(f"/{unit.name}")):
            return None
        note = f"the cgroup's limit of {tasks.value} tasks"
        return Figure(int(tasks.value * TASK_SHARE), Basis.CONFIGURED, note)


def least(*figures: Figure | None) -> Figure | None:
    return min(filter(None, figures), key=lambda figure: figure.value, default=None)


def greatest(*figures: Figure | None) -> Figure | None:
    return max(filter(None, figures), key=lambda figure: figure.value, default=None)
