"""How many workers the traffic calls for. Spare memory is never a reason."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tuner.budget.evidence.combined import observe
from tuner.budget.evidence.observation import NO_RAISE, WORKERS, Observation, greatest
from tuner.model.budget import APACHE, Basis, Figure
from tuner.model.facts import Facts
from tuner.model.options import Options
from tuner.model.pool import PoolGroup, WorkerPool
from tuner.model.profile import Profile
from tuner.model.units import counted
from tuner.model.unknown import known, need
from tuner.pools.sources import pool_groups

MOST_ASSUMED_CHILDREN = 64
SPARE_DATABASE_CONNECTIONS = 10  # For backups, cron jobs and the administrator.
TASK_SHARE = 0.9  # The rest of a task limit is for listener threads, loggers and shells.


@dataclass(frozen=True)
class Demand:
    facts: Facts
    options: Options
    profile: Profile
    cpus: float | None
    # The children that the budget gives each pool, once that is known: Apache must feed them.
    pool_sizes: Mapping[str, int] = field(default_factory=dict)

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
    def by_key(self) -> dict[str, tuple[PoolGroup, WorkerPool]]:
        return {x.key: (group, x) for group in self.groups for x in known(group.pools) or ()}

    @cached_property
    def observed(self) -> Observation:
        return observe(self.facts, self.cpus)

    @property
    def connections(self) -> Figure | None:
        """The peak of open connections, stated or seen to wait, where anything says so."""
        return greatest(self.stated_connections, self.observed.connections)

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

    @property
    def threads_per_connection(self) -> float:
        """Only event can hold a connection without a worker."""
        parks = any(pool.parks_connections for pool in known(self.groups[0].pools) or ())
        return self.profile.threads_per_connection if parks else 1

    def front_workers(self) -> Figure | None:
        parked = self.threads_per_connection < 1
        stated = self.connections if parked else self.stated_connections
        if stated:
            stated = replace(stated, value=math.ceil(stated.value * self.threads_per_connection))
        seen = None if parked and self.observed.downloads else self._observed_workers()
        return greatest(stated, seen)

    def _observed_workers(self) -> Figure | None:
        observed = self.observed
        own = observed.needs.get(APACHE)
        if own is None or observed.bottleneck in NO_RAISE:
            return None
        pools = (key for key in self.pool_sizes if key in observed.needs)
        fed = sum(min(observed.needs[key].value, self.pool_sizes[key]) for key in pools)
        workers = own.value + fed
        if fed > own.value:
            own = replace(own, note=f"a worker for each of {fed} PHP-FPM children")
        if self.front.uses_database and (database := self.database_room()):
            workers = min(workers, database.value)
        current = need(self.front.limit)
        # Under the limit, a need matters only if requests waited for workers to start.
        if workers > current or observed.bottleneck == WORKERS:
            return replace(own, value=workers)
        return None

    def pool_children(self, serving: Sequence[WorkerPool], senders: int) -> dict[str, Figure]:
        """The need of each pool, by its key. `serving` are those that Apache sends requests to."""
        observed = self.observed
        needs = self._expected_children(serving, senders)
        if observed.bottleneck in NO_RAISE:
            return {key: need for key, need in needs.items() if need.basis is not Basis.ASSUMED}
        for key, seen in observed.needs.items():
            useful, expected = observed.useful.get(key), needs.get(key)
            if useful and useful.value < seen.value:
                seen = replace(useful, note=f"{seen.note}, but no more suit {useful.note}")
            if useful and expected and expected.basis is Basis.ASSUMED:
                expected = None
            needs[key] = greatest(seen, expected) or seen
        return needs

    def _expected_children(self, serving: Sequence[WorkerPool], senders: int) -> dict[str, Figure]:
        connections = self.stated_connections
        if connections is not None and len(serving) == 1:
            children = math.ceil(connections.value * self.profile.php_share)
            note = f"{connections.note}, {self.profile.php_share:.0%} of them in PHP"
            return {serving[0].key: Figure(children, connections.basis, note)}
        # Nothing here says how traffic divides between several pools.
        if (
            [x.is_placeholder for x in serving] != [True]
            or not self.cpus
            or not self.profile.php_share
        ):
            return {}
        per_cpu = self.profile.php_children_per_cpu
        children = min(math.ceil(per_cpu * self.cpus), senders, MOST_ASSUMED_CHILDREN)
        note = f"{per_cpu} children per CPU on {counted(self.cpus, 'CPU')}"
        return {serving[0].key: Figure(children, Basis.ASSUMED, note)}

    def most_code_workers(self, key: str, others: int = 0) -> Figure | None:
        """Past this, more PHP workers would only queue for a CPU or be refused by the database."""
        by_cpu = self.observed.useful.get(key) if key in self.observed.needs else None
        if by_cpu is None and self.cpus:
            per_cpu = self.profile.most_php_children_per_cpu
            note = f"{per_cpu} PHP workers per CPU"
            by_cpu = Figure(math.ceil(per_cpu * self.cpus), Basis.ASSUMED, note)
        return least(by_cpu, self.database_room(others))

    def no_raise(self, current: int) -> Figure | None:
        """The limit in effect, where the evidence says that more workers would not help."""
        cause = NO_RAISE.get(self.observed.bottleneck or "")
        return Figure(current, Basis.MEASURED, cause) if cause else None

    def database_room(self, others: int = 0) -> Figure | None:
        bounds = []
        for neighbour in known(self.facts.neighbours) or ():
            allowed = neighbour.max_connections and known(neighbour.max_connections.number)
            if allowed and neighbour.kind in ("mysql", "postgresql"):
                note = f"max_connections {allowed} of {neighbour.name}"
                room = allowed - SPARE_DATABASE_CONNECTIONS - others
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
