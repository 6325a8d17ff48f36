"""How many workers the traffic calls for. Spare memory is never a reason."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.budget.limits import apache_cgroup
from tuner.budget.pools import PoolUse
from tuner.model.budget import Basis, Figure
from tuner.model.facts import Facts
from tuner.model.options import Options
from tuner.model.profile import Profile
from tuner.model.units import counted
from tuner.model.unknown import known

PACKAGED_CHILDREN = 5  # PHP's own www.conf: a placeholder, not somebody's decision.
MOST_ASSUMED_CHILDREN = 64
SPARE_DATABASE_CONNECTIONS = 10  # For backups, cron jobs and the administrator.
TASK_SHARE = 0.9  # The rest of a task limit is for listener threads, loggers and shells.


@dataclass(frozen=True)
class Demand:
    facts: Facts
    options: Options
    profile: Profile
    cpus: float | None

    @property
    def connections(self) -> Figure | None:
        """The expected peak of open connections, where anything says so."""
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
        return self.profile.threads_per_connection if self.facts.apache.config.mpm == "event" else 1

    def apache_workers(self) -> Figure | None:
        connections = self.connections
        if connections is None:
            return None
        workers = math.ceil(connections.value * self.threads_per_connection)
        return Figure(workers, connections.basis, connections.note)

    def pool_children(self, serving: Sequence[PoolUse], apache_workers: int) -> dict[str, Figure]:
        """The need of each pool that Apache sends requests to, by its key."""
        sizes = {x.key: known(x.pool.setting("pm.max_children").number) or 1 for x in serving}
        connections = self.connections
        if connections is not None and len(serving) == 1:
            children = math.ceil(connections.value * self.profile.php_share)
            note = f"{connections.note}, {self.profile.php_share:.0%} of them in PHP"
            return {serving[0].key: Figure(children, connections.basis, note)}
        # Nothing here says how traffic divides between several pools.
        if (
            list(sizes.values()) != [PACKAGED_CHILDREN]
            or not self.cpus
            or not self.profile.php_share
        ):
            return {}
        per_cpu = self.profile.php_children_per_cpu
        children = min(math.ceil(per_cpu * self.cpus), apache_workers, MOST_ASSUMED_CHILDREN)
        note = f"{per_cpu} children per CPU on {counted(self.cpus, 'CPU')}"
        return {serving[0].key: Figure(children, Basis.ASSUMED, note)}

    def most_code_workers(self, others: int = 0) -> Figure | None:
        """Past this, more PHP workers would only queue for a CPU or be refused by the database."""
        bounds = []
        if self.cpus:
            per_cpu = self.profile.most_php_children_per_cpu
            note = f"{per_cpu} PHP workers per CPU"
            bounds.append(Figure(math.ceil(per_cpu * self.cpus), Basis.ASSUMED, note))
        for neighbour in known(self.facts.neighbours) or ():
            allowed = neighbour.max_connections and known(neighbour.max_connections.number)
            if allowed and neighbour.kind in ("mysql", "postgresql"):
                note = f"max_connections {allowed} of {neighbour.name}"
                room = allowed - SPARE_DATABASE_CONNECTIONS - others
                bounds.append(Figure(max(1, room), Basis.CONFIGURED, note))
        return least(*bounds)

    def most_tasks(self) -> Figure | None:
        """A task limit that tuner cannot raise: a container's, rather than a unit's."""
        cgroup, unit = apache_cgroup(self.facts), self.facts.apache.unit
        tasks = cgroup and cgroup.tasks
        if not tasks or (unit and tasks.path.endswith(f"/{unit.name}")):
            return None
        note = f"the cgroup's limit of {tasks.value} tasks"
        return Figure(int(tasks.value * TASK_SHARE), Basis.CONFIGURED, note)


def least(*figures: Figure | None) -> Figure | None:
    return min(filter(None, figures), key=lambda figure: figure.value, default=None)
