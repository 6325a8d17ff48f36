"""The machine, and what the local Apache and PHP-FPM use of it during a trial."""

from __future__ import annotations

import time
from collections.abc import Sequence

from tuner.bench.model import Machine, ServerUse
from tuner.bench.unanswered import open_sockets
from tuner.host.base import Host
from tuner.model.unknown import Unknown, known
from tuner.probe.activity.tasks import Task, read_children, read_task
from tuner.probe.apache.discovery.instances import find_instances
from tuner.probe.system.cgroups import read_cgroup
from tuner.probe.system.dmi import read_instance_type
from tuner.probe.system.machine import read_system
from tuner.probe.system.processes import read_maps, shares_root

# Reading PSS walks every page table, which slows the server: so only twice in a trial.
SAMPLED_AT = (0.4, 0.8)


def find_servers(host: Host, port: int) -> list[int]:
    """The Apache on that port, or else the only one; then the PHP-FPM masters."""
    apaches = [instance.parent.pid for instance in find_instances(host)]
    listening = {each.inode for each in known(host.listeners()) or () if each.port == port}
    owners = [pid for pid in apaches if listening & (open_sockets(pid) or set())] or apaches
    if len(owners) != 1:
        return []
    return owners + [
        process.pid
        for process in known(host.processes()) or ()
        if " ".join(process.argv).startswith("php-fpm: master") and shares_root(host, process.pid)
    ]


def read_machine(host: Host, servers: Sequence[int]) -> Machine:
    """As much of it as Apache's cgroup allows."""
    system = read_system(host)
    cgroup = known(read_cgroup(host, servers[0])) if servers else None
    cpus = [known(system.cpus), cgroup.cpus if cgroup else None]
    memory = [
        known(system.memory_bytes),
        *(x.value for x in (cgroup.memory_limits if cgroup else ())),
    ]
    return Machine(
        min(filter(None, cpus), default=None),
        min(filter(None, memory), default=None),
        known(read_instance_type(host)),
    )


class Meter:
    """Make one as a trial starts, and give it the trial's ticks."""

    def __init__(self, host: Host, servers: Sequence[int], duration_s: float) -> None:
        self._host, self._servers = host, servers
        self._due_s = [share * duration_s for share in SAMPLED_AT]
        self._started, self._cpu_s = time.monotonic(), sum(task.cpu_s for task in self._tasks())
        self.use: ServerUse | None = None

    def tick(self, elapsed_s: float) -> None:
        if not self._due_s or elapsed_s < self._due_s[0]:
            return
        del self._due_s[0]
        if not (tasks := self._tasks()):
            return
        cpu_s = max(0, sum(task.cpu_s for task in tasks) - self._cpu_s)
        cpus = cpu_s / (time.monotonic() - self._started)
        maps = [read_maps(self._host, task.pid) for task in tasks]
        pss_bytes = None
        if not isinstance(maps[0], Unknown):  # A child, unlike the parent, may just have ended.
            pss_bytes = sum(each["Pss"] for each in maps if not isinstance(each, Unknown))
            pss_bytes = max(pss_bytes, (self.use and self.use.pss_bytes) or 0)
        self.use = ServerUse(cpus, pss_bytes)

    def _tasks(self) -> list[Task]:
        return [
            task
            for pid in self._servers
            if (parent := read_task(self._host, pid))
            for task in (parent, *read_children(self._host, pid))
        ]
