"""A child of this process's own control group, on cgroup v1 or v2."""

import contextlib
from pathlib import Path

MOUNT = Path("/sys/fs/cgroup")
CPU_PERIOD_US = 100_000
DELEGATED = "tuner-delegated-"  # The scope that scripts/delegated asks systemd for.
LEAF = "tests"


class Cgroup:
    """Limits for a sandbox's servers. The sandbox's keeper removes `directories`."""

    def __init__(self, name, *, memory_bytes=None, cpus=None, tasks=None):
        self._unified = (MOUNT / "cgroup.controllers").exists()
        self._memory_bytes, self._cpus, self._tasks = memory_bytes, cpus, tasks
        controllers = ["memory"] + ["cpu"] * bool(cpus) + ["pids"] * bool(tasks)
        if self._unified:
            self._paths = dict.fromkeys(controllers, _unified_parent(controllers) / name)
        else:
            self._paths = {each: _own(each) / name for each in controllers}
        self.directories = sorted(set(self._paths.values()))

    def create(self):
        for directory in self.directories:
            directory.mkdir()
        if self._memory_bytes:
            self._set(
                "memory.max" if self._unified else "memory.limit_in_bytes", self._memory_bytes
            )
            # Swap would turn a kill into a slowdown. These files exist only with swap accounting.
            if self._file("memory.swap.max").exists():
                self._set("memory.swap.max", 0)
            if self._file("memory.memsw.limit_in_bytes").exists():
                self._set("memory.memsw.limit_in_bytes", self._memory_bytes)
        if self._cpus:
            quota_us = round(self._cpus * CPU_PERIOD_US)
            self._set("cpu.max" if self._unified else "cpu.cfs_quota_us", quota_us)
        if self._tasks:
            self._set("pids.max", self._tasks)

    def oom_kills(self):
        events = self._file("memory.events" if self._unified else "memory.oom_control")
        return int(dict(line.split() for line in events.read_text().splitlines())["oom_kill"])

    def peak_bytes(self):
        name = "memory.peak" if self._unified else "memory.max_usage_in_bytes"
        return int(self._file(name).read_text())

    def used_bytes(self):
        name = "memory.current" if self._unified else "memory.usage_in_bytes"
        return int(self._file(name).read_text())

    def _file(self, name):
        return self._paths[name.partition(".")[0]] / name

    def _set(self, name, value):
        self._file(name).write_text(str(value))


def _own(controller):
    """This process's group in a v1 controller's hierarchy, or for "" in the unified one."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            return MOUNT / controller / path.lstrip("/")
    raise OSError(f"this kernel has no {controller} controller")


def _unified_parent(controllers):
    """On v2 a group can limit its children only while it holds no process itself.

    So its processes move to a leaf first, but only where systemd has handed the group over.
    """
    own = _own("")
    parent = own.parent if own.parent.name.startswith(DELEGATED) else own
    if parent.name.startswith(DELEGATED):
        (parent / LEAF).mkdir(exist_ok=True)
        for pid in (parent / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                (parent / LEAF / "cgroup.procs").write_text(pid)
    (parent / "cgroup.subtree_control").write_text(" ".join("+" + c for c in controllers))
    return parent
