"""The memory, CPU and task limits that cgroups, v1 or v2, put on a process."""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple, Optional

from tuner.host.base import Host
from tuner.model.process import Cgroup, CgroupLimit
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.system.procfs import MountLine, Pid, count_cpus, online_cpus, parse_mountinfo
from tuner.probe.textfiles import split_lines, text_of, whole_number

_UNLIMITED_BYTES = 2**62  # v1 writes "no limit" as 2**63, rounded down to a page.
_USUAL_MOUNT = "/sys/fs/cgroup"
_UNIFIED = ""  # The controller list of the v2 line in /proc/PID/cgroup.


class _Level(NamedTuple):
    path: str
    directory: str


class _Branch(NamedTuple):
    version: int
    path: str
    levels: tuple[_Level, ...]  # The cgroup, then its visible ancestors.


def read_cgroup(host: Host, pid: Pid) -> Fact[Optional[Cgroup]]:
    branches = _branches(host, pid, ("memory", "cpu", "cpuset", "pids"))
    if isinstance(branches, Unknown) or not branches:
        return branches if isinstance(branches, Unknown) else None
    memory, cpu, cpuset, pids = branches
    if not memory.levels and memory.path != "/":
        return Unknown(f"the cgroup {memory.path} is not mounted here", "give --memory")
    memory_limits = _memory_limits(host, memory)
    if isinstance(memory_limits, Unknown):
        return memory_limits
    cpus = [*_quotas(host, cpu), *_cpusets(host, cpuset)]
    tasks = [
        CgroupLimit(level.path, limit)
        for level in pids.levels
        if (limit := whole_number(text_of(host, f"{level.directory}/pids.max"))) is not None
    ]
    return Cgroup(
        version=memory.version,
        path=memory.path,
        memory_limits=memory_limits,
        cpus=min(cpus, default=None),
        tasks=min(tasks, key=lambda limit: limit.value, default=None),
    )


def controller_directory(host: Host, pid: Pid, controller: str) -> Optional[str]:
    """Where the files of this controller are, for the process's own cgroup."""
    branches = known(_branches(host, pid, (controller,)))
    if not branches or not branches[0].levels:
        return None
    directory = branches[0].levels[0].directory
    return directory if host.is_dir(directory) else None


def _branches(host: Host, pid: Pid, controllers: tuple[str, ...]) -> Fact[list[_Branch]]:
    text = host.read_text(f"/proc/{pid}/cgroup")
    if isinstance(text, Unknown):
        return text
    if text is None and not host.live:
        if not host.is_dir(_USUAL_MOUNT):
            return Unknown("a copied tree does not show its cgroups", "run tuner on the host")
        text = "1:memory,cpu,cpuset,pids:/" if host.is_dir(f"{_USUAL_MOUNT}/memory") else "0::/"
    paths = {
        name: fields[2].removesuffix(" (deleted)")
        for line in split_lines(text or "")
        if len(fields := line.split(":", 2)) == 3
        for name in fields[1].split(",")
    }
    if not paths:
        return []
    # Paths and mount roots are both relative to the reader's cgroup namespace, and the files
    # are opened through the reader's mounts.
    table = text_of(host, "/proc/self/mountinfo") or text_of(host, f"/proc/{pid}/mountinfo")
    mounts = parse_mountinfo("\n".join(line for line in split_lines(table) if " - cgroup" in line))
    return [_branch(name, paths, mounts if table else None) for name in controllers]


def _branch(controller: str, paths: dict[str, str], mounts: Optional[list[MountLine]]) -> _Branch:
    version = 2 if controller not in paths and _UNIFIED in paths else 1
    path = paths.get(controller if version == 1 else _UNIFIED)
    if path is None:
        return _Branch(version, "/", ())
    if mounts is None:
        places = [("/", f"{_USUAL_MOUNT}/{controller}" if version == 1 else _USUAL_MOUNT)]
    elif version == 2:
        places = [(mount.root, mount.target) for mount in mounts if mount.type == "cgroup2"]
    else:
        places = [
            (mount.root, mount.target)
            for mount in mounts
            if mount.type == "cgroup" and controller in mount.filesystem_options.split(",")
        ]
    # A later mount on the same place hides an earlier one.
    roots = {target: root for root, target in places}
    views = (_levels(path, root, target) for target, root in roots.items())
    return _Branch(version, path, max(views, key=len, default=()))


def _levels(path: str, root: str, target: str) -> tuple[_Level, ...]:
    parts, top = ([part for part in text.split("/") if part] for text in (path, root))
    if parts[: len(top)] != top or ".." in parts[len(top) :]:
        return ()
    return tuple(
        _Level("/" + "/".join(parts[:end]), "/".join([target, *parts[len(top) : end]]))
        for end in range(len(parts), len(top) - 1, -1)
    )


def _memory_limits(host: Host, branch: _Branch) -> Fact[tuple[CgroupLimit, ...]]:
    names = ("memory.max", "memory.high") if branch.version == 2 else ("memory.limit_in_bytes",)
    limits = []
    for level in branch.levels:
        least = _UNLIMITED_BYTES
        for name in names:
            text = host.read_text(f"{level.directory}/{name}")
            if isinstance(text, Unknown):
                return text
            value = whole_number("".join(split_lines(text or "")).strip())
            least = least if value is None or value < 0 else min(least, value)
        if least < _UNLIMITED_BYTES:
            limits.append(CgroupLimit(level.path, least))
    if branch.version == 1 and branch.levels:
        return _with_hierarchical_limit(host, branch, limits)
    return tuple(limits)


def _with_hierarchical_limit(
    host: Host, branch: _Branch, limits: list[CgroupLimit]
) -> tuple[CgroupLimit, ...]:
    """v1 states the limit in force, which covers ancestors that are out of sight."""
    counters = text_of(host, f"{branch.levels[0].directory}/memory.stat")
    match = re.search(r"^hierarchical_memory_limit ([0-9]{1,20})", counters, re.M)
    if match is None:
        return tuple(limits)
    in_force = int(match[1])
    # An ancestor's lower limit does not bind where memory.use_hierarchy is off.
    binding = [limit for limit in limits if limit.value >= in_force or limit.path == branch.path]
    if in_force < min((limit.value for limit in binding), default=_UNLIMITED_BYTES):
        binding.append(CgroupLimit(posixpath.join(branch.levels[-1].path, ".."), in_force))
    return tuple(binding)


def _quotas(host: Host, branch: _Branch) -> list[float]:
    names = ("cpu.max",) if branch.version == 2 else ("cpu.cfs_quota_us", "cpu.cfs_period_us")
    quotas = []
    for level in branch.levels:
        words = " ".join(text_of(host, f"{level.directory}/{name}") for name in names).split()
        numbers = [whole_number(word) or 0 for word in words]
        if len(numbers) == 2 and min(numbers) > 0:
            quotas.append(numbers[0] / numbers[1])
    return quotas


def _cpusets(host: Host, branch: _Branch) -> list[float]:
    """The nearest cpuset, if it leaves out some of the machine's CPUs."""
    for level in branch.levels:
        for name in ("cpuset.cpus.effective", "cpuset.effective_cpus", "cpuset.cpus"):
            if count := count_cpus(text_of(host, f"{level.directory}/{name}")):
                online = online_cpus(host)
                return [float(count)] if online is None or count < online else []
    return []
