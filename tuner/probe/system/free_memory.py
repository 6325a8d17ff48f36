"""How much memory can be taken at this moment, before the kernel kills something."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping

from tuner.host.base import Host
from tuner.model.units import MIB
from tuner.model.unknown import known
from tuner.probe.system.cgroups import controller_directory, read_cgroup
from tuner.probe.system.procfs import Pid, sizes_bytes
from tuner.probe.textfiles import split_lines, text_of, whole_number

_HELD_V1 = ("total_rss", "total_shmem")
_HELD_V2 = ("anon", "shmem", "pagetables", "kernel_stack", "slab_unreclaimable", "sock")
_KERNEL_BYTES_PER_PROCESS = MIB  # At most. v1 counts page tables with caches that it can drop.


def limited_cgroups(host: Host, pid: Pid) -> dict[str, int]:
    """The directory of each cgroup that limits the process's memory, with the limit."""
    own, directory = known(read_cgroup(host, pid)), controller_directory(host, pid, "memory")
    if not (own and directory):
        return {}
    return {
        posixpath.normpath(f"{directory}/{posixpath.relpath(x.path, own.path)}"): x.value
        for x in own.memory_limits
    }


def free_bytes(host: Host, limits: Mapping[str, int], *, with_swap: bool) -> int | None:
    """The least that the machine and these cgroups have left. None where nothing tells."""
    sizes = sizes_bytes(text_of(host, "/proc/meminfo"))
    free = [limit - _held_bytes(host, directory) for directory, limit in limits.items()]
    if (available := sizes.get("MemAvailable", sizes.get("MemFree"))) is not None:
        free.append(available + sizes.get("SwapFree", 0) * with_swap)
    return max(0, min(free)) if free else None


def _held_bytes(host: Host, directory: str) -> int:
    """What the kernel cannot reclaim."""
    lines = (line.partition(" ") for line in split_lines(text_of(host, f"{directory}/memory.stat")))
    figures = {name: whole_number(value) or 0 for name, _, value in lines}
    held = sum(figures.get(name, 0) for name in (_HELD_V2 if "anon" in figures else _HELD_V1))
    kernel = whole_number(text_of(host, f"{directory}/memory.kmem.usage_in_bytes").strip()) or 0
    processes = len(text_of(host, f"{directory}/cgroup.procs").split())
    return held + min(kernel, processes * _KERNEL_BYTES_PER_PROCESS)
