"""The counters of the kernel and of a server's cgroups."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tuner.host.base import Host
from tuner.model.process import Service
from tuner.model.unknown import known
from tuner.probe.system.cgroups import controller_directory
from tuner.probe.system.procfs import sizes_bytes
from tuner.probe.textfiles import text_of, whole_number

_RESOURCES = ("cpu", "memory", "io")
_MOST_INSPECTED = 4  # Children share their connections evenly, so a few stand for all.


class CgroupDirectories(NamedTuple):
    """Directories."""

    memory: tuple[str, ...]  # Of each service.
    limited: dict[str, int]  # Those that set a memory limit, with the limit.
    cpu: tuple[str, ...]


def find_cgroups(host: Host, services: Iterable[Service]) -> CgroupDirectories:
    memory, limited, cpu = [], {}, []
    for service in services:
        cgroup, pid = known(service.cgroup), service.parent.pid
        directory = controller_directory(host, pid, "memory")
        if cgroup and directory:
            memory.append(directory)
            for limit in cgroup.memory_limits:
                below = cgroup.path.removeprefix(limit.path.rstrip("/")).rstrip("/")
                if cgroup.path.startswith(limit.path) and directory.endswith(below):
                    limited[directory.removesuffix(below)] = limit.value
        if cgroup and cgroup.cpus and (directory := controller_directory(host, pid, "cpu")):
            cpu.append(directory)
    return CgroupDirectories(tuple(dict.fromkeys(memory)), limited, tuple(dict.fromkeys(cpu)))


def read_totals(host: Host, cgroups: CgroupDirectories) -> dict[str, int]:
    """Counters that only grow. One that this kernel lacks is 0."""
    tcp = protocol_counters(text_of(host, "/proc/net/netstat"), "TcpExt")
    opened = protocol_counters(text_of(host, "/proc/net/snmp"), "Tcp")
    paging = named_numbers(text_of(host, "/proc/vmstat"))
    ticks = [whole_number(x) or 0 for x in text_of(host, "/proc/stat").split(maxsplit=9)[1:9]]
    ticks += [0] * (8 - len(ticks))
    quotas = [named_numbers(text_of(host, f"{each}/cpu.stat")) for each in cgroups.cpu]
    events = (
        text_of(host, f"{each}/memory.events") or text_of(host, f"{each}/memory.oom_control")
        for each in cgroups.memory
    )
    return {
        "overflows": tcp.get("ListenOverflows", 0),
        "deferred": tcp.get("TCPDeferAcceptDrop", 0),
        "syn_cookies": tcp.get("SyncookiesSent", 0),
        "accepted": opened.get("PassiveOpens", 0),
        "swapped_in_pages": paging.get("pswpin", 0),
        "machine_oom_kills": paging.get("oom_kill", 0),
        "oom_kills": sum(named_numbers(text).get("oom_kill", 0) for text in events),
        "ticks": sum(ticks),
        "idle_ticks": ticks[3] + ticks[4],
        "steal_ticks": ticks[7],
        "periods": sum(each.get("nr_periods", 0) for each in quotas),
        "throttled_periods": sum(each.get("nr_throttled", 0) for each in quotas),
    }


def read_stalls_us(host: Host, cgroups: CgroupDirectories) -> dict[str, int]:
    """How long some task has waited for each resource; empty where the kernel does not count."""
    stalls = {}
    for name in _RESOURCES:
        own = [stalled_us(text_of(host, f"{each}/{name}.pressure")) for each in cgroups.memory]
        found = max((each for each in own if each is not None), default=None)
        if found is None:
            found = stalled_us(text_of(host, f"/proc/pressure/{name}"))
        if found is not None:
            stalls[name] = found
    return stalls


def read_memory_use(host: Host, cgroups: CgroupDirectories) -> tuple[int, int]:
    """The bytes in use and the limit, for whichever limit is nearest to full."""
    sizes = sizes_bytes(text_of(host, "/proc/meminfo"))
    total = sizes.get("MemTotal", 0)
    free = sizes.get("MemAvailable", sizes.get("MemFree", 0) + sizes.get("Cached", 0))
    uses = [(total - free, total)]
    uses += ((_used_bytes(host, directory), limit) for directory, limit in cgroups.limited.items())
    return max(uses, key=lambda use: use[0] / max(1, use[1]))


def read_memory_growth(host: Host, cgroups: CgroupDirectories) -> int:
    """Their peak over their use now. 0 unless the kernel keeps a peak for every one."""
    peaks = [_first_number(host, each, "peak", "max_usage_in_bytes") for each in cgroups.memory]
    used = sum(_used_bytes(host, each) for each in cgroups.memory)
    return max(0, sum(peaks) - used) if all(peaks) else 0


def _used_bytes(host: Host, directory: str) -> int:
    """Without what the kernel can reclaim."""
    parts = named_numbers(text_of(host, f"{directory}/memory.stat"))
    cache = sum(parts.get(f"total_{x}", parts.get(x, 0)) for x in ("active_file", "inactive_file"))
    used = _first_number(host, directory, "current", "usage_in_bytes")
    return max(0, used - cache - parts.get("slab_reclaimable", 0))


def _first_number(host: Host, directory: str, *names: str) -> int:
    """`names` are a memory file's in cgroup v2 and in v1."""
    texts = (text_of(host, f"{directory}/memory.{name}") for name in names)
    return whole_number(next(filter(None, texts), "")) or 0


def read_descriptor_share(host: Host, pids: Sequence[int], limit: int | None) -> float:
    """Of a process's own limit or the machine's, whichever is nearer to full."""
    numbers = [whole_number(x) or 0 for x in text_of(host, "/proc/sys/fs/file-nr").split()]
    shares = [numbers[0] / numbers[2] if len(numbers) == 3 and numbers[2] else 0.0]
    if limit:
        listed = (known(host.list_dir(f"/proc/{pid}/fd")) for pid in pids[:_MOST_INSPECTED])
        shares.extend(len(entries or ()) / limit for entries in listed)
    return max(shares)


def named_numbers(text: str) -> dict[str, int]:
    """The `name 12` lines of vmstat and of cgroup files."""
    return {name: int(x) for name, x in re.findall(r"^(\w+) ([0-9]{1,20})\s*$", text, re.M)}


def protocol_counters(text: str, protocol: str) -> dict[str, int]:
    """netstat and snmp give each protocol a line of names, then a line of numbers."""
    lines = [line.split()[1:] for line in text.splitlines() if line.startswith(f"{protocol}:")]
    pairs = zip(*lines) if len(lines) == 2 else ()
    return {name: whole_number(number) or 0 for name, number in pairs}


def stalled_us(pressure: str) -> int | None:
    match = re.search(r"^some .*total=([0-9]{1,20})", pressure, re.M)
    return int(match[1]) if match else None
