"""The other large users of memory: known services, and any big process."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Optional

from tuner.host.base import Host, Process
from tuner.host.root import RootHost
from tuner.model.errors import InputError
from tuner.model.neighbours import Neighbour
from tuner.model.process import CgroupLimit
from tuner.model.units import MIB
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.neighbours import databases, servers
from tuner.probe.neighbours.growth import Growth, NeighbourInstance
from tuner.probe.neighbours.stopped import TRACES, limits_on_return, will_return
from tuner.probe.system.cgroups import read_cgroup
from tuner.probe.system.processes import (
    executable,
    read_maps,
    read_memory,
    shares_root,
    unit_of,
    working_directory,
)
from tuner.probe.system.procfs import sizes_bytes, status_field
from tuner.probe.textfiles import glob, text_of, whole_number

LARGE_BYTES = 64 * MIB  # Anything smaller fits in what the budget leaves for the system.


class _Kind(NamedTuple):
    kind: str
    name: str
    processes: tuple[str, ...]
    growth: Callable[[NeighbourInstance], Growth]
    find: Callable[[Host], list[str]]  # One file for each server in a copied tree.


def _first(*patterns: str) -> Callable[[Host], list[str]]:
    return lambda host: [path for pattern in patterns for path in glob(host, pattern, [])][:1]


_KINDS = (
    _Kind("mysql", "MySQL", ("mysqld", "mariadbd"), databases.mysql, databases.find_mysql),
    _Kind(
        "postgresql",
        "PostgreSQL",
        ("postgres", "postmaster"),
        databases.postgresql,
        databases.find_postgresql,
    ),
    _Kind(
        "mongodb",
        "MongoDB",
        ("mongod",),
        databases.mongodb,
        _first("/etc/mongod.conf", "/etc/mongodb.conf"),
    ),
    _Kind(
        "iris",
        "IRIS",
        ("irisdb",),
        databases.iris,
        _first("/usr/iris*/iris.cpf", "/opt/*/iris.cpf", "/iris*/iris.cpf"),
    ),
    _Kind("redis", "Redis", ("redis-server", "valkey-server"), servers.redis, servers.find_redis),
    _Kind(
        "memcached",
        "memcached",
        ("memcached",),
        servers.memcached,
        _first("/etc/memcached.conf", "/etc/sysconfig/memcached", "/etc/conf.d/memcached"),
    ),
    _Kind(
        "varnish",
        "Varnish",
        ("varnishd", "cache-main"),
        servers.varnish,
        _first("/etc/varnish/default.vcl"),
    ),
    _Kind("java", "Java", ("java", "jsvc"), servers.java, _first()),
    _Kind("clamav", "ClamAV", ("clamd",), servers.clamav, _first()),
    _Kind("nginx", "nginx", ("nginx",), servers.nginx, _first(*servers.NGINX_FILES)),
)
_BY_PROCESS = {name: kind for kind in _KINDS for name in kind.processes}


def read_neighbours(
    host: Host,
    exclude: Collection[int],
    memory_bytes: Fact[int],
    apache_limits: tuple[CgroupLimit, ...] = (),
) -> Fact[tuple[Neighbour, ...]]:
    processes = host.processes()
    if isinstance(processes, Unknown):
        return processes if host.live else _numbered(_installed(host, _KINDS, memory_bytes))
    by_pid = {process.pid: process for process in processes}
    if host.live and host.is_file("/proc/self/status") and not host.is_file("/proc/1/status"):
        return Unknown("/proc hides other users' processes", "run as root")
    left_out = {*exclude, *_ancestors(host, by_pid)}
    services: dict[tuple[_Kind, int], list[Process]] = {}
    others: dict[str, list[Process]] = {}
    for process in sorted(processes, key=lambda process: (process.started_at, process.pid)):
        if process.pid in left_out:
            continue
        if kind := _BY_PROCESS.get(process.name):
            services.setdefault((kind, _leader(process, kind, by_pid)), []).append(process)
        else:
            others.setdefault(process.name, []).append(process)
    found = [_service(host, kind, group, memory_bytes) for (kind, _), group in services.items()]
    found += filter(None, (_other(host, group) for group in others.values()))
    # One in a container does not stand for the host's own.
    up = {
        kind
        for (kind, _), group in services.items()
        if _files_of(host, group[0].pid) in (host, None)
    }
    for kind in _KINDS:
        traces = TRACES.get(kind.kind)
        if traces and kind not in up and will_return(host, traces, kind.processes):
            limits = limits_on_return(host, traces, apache_limits)
            stopped = _installed(host, [kind], _within(memory_bytes, limits))
            found += (replace(each, memory_limits=limits) for each in stopped)
    return _numbered(found)


def _numbered(found: Iterable[Neighbour]) -> tuple[Neighbour, ...]:
    """In a stable order, and with a name of its own for each instance of a service."""
    seen: dict[str, int] = {}
    named = []
    for neighbour in sorted(found, key=lambda n: (n.kind == "other", n.name)):
        count = seen[neighbour.name] = seen.get(neighbour.name, 0) + 1
        named.append(
            replace(neighbour, name=f"{neighbour.name} {count}") if count > 1 else neighbour
        )
    return tuple(named)


def _installed(host: Host, kinds: Sequence[_Kind], memory_bytes: Fact[int]) -> Iterator[Neighbour]:
    for kind in kinds:
        for path in kind.find(host):
            growth = kind.growth(NeighbourInstance(host, memory_bytes, config=path))
            yield replace(_described(kind, growth), running=False)


def _within(memory_bytes: Fact[int], limits: Sequence[CgroupLimit]) -> Fact[int]:
    if isinstance(memory_bytes, Unknown):
        return memory_bytes
    return min([memory_bytes, *(limit.value for limit in limits)])


def _described(kind: _Kind, growth: Growth) -> Neighbour:
    name = growth.name or kind.name
    size = growth.size_bytes
    if isinstance(size, Unknown):
        size = replace(size, reason=f"{name}: {size.reason}")
    found = Neighbour(name, kind.kind, 0, size, growth.arithmetic, growth.max_connections)
    return replace(
        found,
        connection_bytes=growth.connection_bytes,
        largest_buffer=growth.largest_buffer,
        doubt=growth.doubt,
    )


def _ancestors(host: Host, by_pid: dict[int, Process]) -> set[int]:
    pids = set()
    pid = whole_number(status_field(text_of(host, "/proc/self/status"), "PPid"))
    while pid is not None and pid in by_pid and pid not in pids:
        pids.add(pid)
        pid = by_pid[pid].parent_pid
    return pids


def _leader(process: Process, kind: _Kind, by_pid: dict[int, Process]) -> int:
    """The process that stands for the instance to which this one belongs."""
    if kind.kind == "iris":  # Its daemons detach, and so have no common parent.
        return 0
    seen = set()
    while process.name != "java" and process.pid not in seen:  # Each JVM has a heap of its own.
        seen.add(process.pid)
        parent = by_pid.get(process.parent_pid)
        if parent is None or parent.name not in kind.processes:
            break
        process = parent
    return process.pid


def _service(host: Host, kind: _Kind, group: list[Process], memory_bytes: Fact[int]) -> Neighbour:
    leader = group[0]
    limits = _memory_limits(host, group)
    # Walking every backend's mappings of a large shared cache would take seconds.
    used_bytes = _used_bytes(host, group, exact=kind.kind not in ("postgresql", "iris"))
    files = _files_of(host, leader.pid)
    if files is None:
        growth = Growth(Unknown("its files are in another container", "run as root"))
    else:
        variables = text_of(host, f"/proc/{leader.pid}/environ").split("\0")
        instance = NeighbourInstance(
            files,
            _within(memory_bytes, limits),
            leader.argv,
            environment={name: value for name, _, value in (v.partition("=") for v in variables)},
            directory=working_directory(host, leader.pid),
            binary=executable(host, leader.pid) or "",
            unit=unit_of(host, leader.pid),
            used_bytes=used_bytes,
        )
        growth = kind.growth(instance)
    cpu_s = sum(process.cpu_s for process in group)
    return replace(
        _described(kind, growth), used_bytes=used_bytes, memory_limits=limits, cpu_s=cpu_s
    )


def _files_of(host: Host, pid: int) -> Optional[Host]:
    if shares_root(host, pid):
        return host
    try:
        return RootHost(f"/proc/{pid}/root") if host.live else None
    except InputError:
        return None


def _other(host: Host, group: list[Process]) -> Optional[Neighbour]:
    # Summed RSS overstates, so it serves only to pass over small groups unread.
    if sum(process.rss_bytes for process in group) <= LARGE_BYTES:
        return None
    used_bytes = _used_bytes(host, group, exact=True)
    if used_bytes <= LARGE_BYTES:
        return None
    name = "".join(letter if letter.isprintable() else "?" for letter in group[0].name)
    cpu_s = sum(process.cpu_s for process in group)
    return Neighbour(
        name, "other", used_bytes, memory_limits=_memory_limits(host, group), cpu_s=cpu_s
    )


def _used_bytes(host: Host, group: Sequence[Process], *, exact: bool) -> int:
    """Anonymous and shared memory, with what the processes share counted once."""
    statuses = [sizes_bytes(text_of(host, f"/proc/{process.pid}/status")) for process in group]
    if not any(statuses):  # They have ended, or this system has no Linux /proc.
        return 0 if host.is_file("/proc/self/status") else max(p.rss_bytes for p in group)
    huge_bytes = max(status.get("HugetlbPages", 0) for status in statuses)
    if exact and len(group) > 1:
        maps = [known(read_maps(host, process.pid)) or {} for process in group]
        if all("Pss_Anon" in sizes for sizes in maps):
            return huge_bytes + sum(sizes["Pss_Anon"] + sizes.get("Pss_Shmem", 0) for sizes in maps)
    if not any("RssAnon" in status for status in statuses):  # Before Linux 4.5.
        return sum(m.anon_bytes for m in (read_memory(host, p.pid) for p in group) if m)
    shared_bytes = max(status.get("RssShmem", 0) for status in statuses)
    return huge_bytes + shared_bytes + sum(status.get("RssAnon", 0) for status in statuses)


def _memory_limits(host: Host, group: Sequence[Process]) -> tuple[CgroupLimit, ...]:
    """The limits that hold over the whole group."""
    pids = {text_of(host, f"/proc/{process.pid}/cgroup"): process.pid for process in group}
    cgroups = (known(read_cgroup(host, pid)) for pid in pids.values())
    first, *rest = [cgroup.memory_limits if cgroup else () for cgroup in cgroups]
    return tuple(limit for limit in first if all(limit in limits for limits in rest))
