"""The memory and limits of running processes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Optional

from tuner.host.base import Host, Process, Stat
from tuner.model.process import Limits, ProcessMemory, Service
from tuner.model.unknown import Fact, Unknown
from tuner.probe.system.cgroups import read_cgroup
from tuner.probe.system.procfs import Pid, count_cpus, parse_mountinfo, sizes_bytes, status_field
from tuner.probe.textfiles import text_of, whole_number

_TICKS_PER_S = 100  # USER_HZ, which is part of the kernel's interface.


def read_memory(host: Host, pid: int) -> Optional[ProcessMemory]:
    """None if the process has gone, or the OOM killer has taken its memory and it soon will."""
    status = text_of(host, f"/proc/{pid}/status")
    sizes = sizes_bytes(status)
    if "VmRSS" not in sizes:
        return None
    private_bytes: Fact[int]
    pss_bytes: Fact[int]
    maps = read_maps(host, pid)
    if isinstance(maps, Unknown):
        if host.stat(f"/proc/{pid}/status") is None:
            return None
        private_bytes = pss_bytes = maps
    else:
        private = ("Private_Clean", "Private_Dirty", "SwapPss")
        private_bytes, pss_bytes = sum(maps.get(name, 0) for name in private), maps["Pss"]
    anon_bytes = _anon_bytes(host, pid, sizes) + sizes.get("VmSwap", 0)
    own_bytes = anon_bytes if isinstance(private_bytes, Unknown) else private_bytes
    if not own_bytes and sizes["VmRSS"] < sizes.get("VmHWM", 0) / 2:
        return None
    return ProcessMemory(
        pid=pid,
        rss_bytes=sizes["VmRSS"],
        private_bytes=private_bytes,
        pss_bytes=pss_bytes,
        peak_rss_bytes=max(sizes.get("VmHWM", 0), sizes["VmRSS"]),
        anon_bytes=anon_bytes,
        page_table_bytes=sizes.get("VmPTE", 0),
        threads=whole_number(status_field(status, "Threads")) or 1,
        cpu_s=_cpu_s(host, pid),
    )


def read_maps(host: Host, pid: int) -> Fact[dict[str, int]]:
    """The totals of a process's mappings, in bytes, by their names in smaps."""
    for name in ("smaps_rollup", "smaps"):
        text = host.read_text(f"/proc/{pid}/{name}")
        if isinstance(text, Unknown):
            return text
        if "Pss" in (sizes := sizes_bytes(text or "")):
            return sizes
    return Unknown(f"there is no /proc/{pid}/smaps")


def read_limits(host: Host, pid: Pid) -> Fact[Limits]:
    path = f"/proc/{pid}/limits"
    text = host.read_text(path)
    if isinstance(text, Unknown):
        return text
    limit = r"[ \t]+(unlimited|[0-9]{1,20})"
    files, processes = (
        re.search(f"^Max {label}{limit}{limit}", text or "", re.M)
        for label in ("open files", "processes")
    )
    if files is None or processes is None:
        return Unknown(f"{path} does not show the process's limits")
    return Limits(whole_number(files[1]), whole_number(files[2]), whole_number(processes[1]))


def read_service(host: Host, parent: Process, children: Sequence[Process]) -> Optional[Service]:
    """None if the parent has gone. Children that have gone are left out."""
    memory = read_memory(host, parent.pid)
    if memory is None:
        if sizes_bytes(text_of(host, "/proc/self/status")):
            return None
        no_proc = Unknown("tuner reads the limits and memory of processes only on Linux")
        listed = [
            ProcessMemory(p.pid, p.rss_bytes, no_proc, no_proc, p.rss_bytes, cpu_s=p.cpu_s)
            for p in (parent, *children)
        ]
        return Service(listed[0], tuple(listed[1:]), parent.started_at, no_proc, cgroup=None)
    status = text_of(host, f"/proc/{parent.pid}/status")
    return Service(
        parent=memory,
        children=tuple(
            replace(found, started_at=child.started_at)
            for child in children
            if (found := read_memory(host, child.pid))
        ),
        started_at=parent.started_at,
        limits=read_limits(host, parent.pid),
        cgroup=read_cgroup(host, parent.pid),
        cpus_allowed=count_cpus(status_field(status, "Cpus_allowed_list")),
    )


def shares_root(host: Host, pid: int) -> bool:
    """Whether a process sees the files that `host` does, unlike one in another container.

    Roots are compared, not mount namespaces, since PrivateTmp gives a service one of its own.
    """
    ours, theirs = host.stat("/"), host.stat(f"/proc/{pid}/root")
    if isinstance(ours, Stat) and isinstance(theirs, Stat):
        return ours.identity == theirs.identity
    roots = {_root_mount(host, "self"), _root_mount(host, pid)} - {None}
    return len(roots) < 2


def shares_file(host: Host, pid: int, path: str) -> bool:
    """False where a process has another file at this path, as under a private mount of /etc."""
    root = f"/proc/{pid}/root"
    ours, theirs = host.stat(path), host.stat(root + host.real_path(path))
    if isinstance(ours, Stat) and isinstance(theirs, Stat):
        return ours.identity == theirs.identity
    if isinstance(ours, Unknown) or isinstance(theirs, Unknown) or not host.is_dir(root):
        return True
    return ours is theirs


def executable(host: Host, pid: int) -> Optional[str]:
    target = host.read_link(f"/proc/{pid}/exe")
    return target.removesuffix(" (deleted)") if isinstance(target, str) else None


def working_directory(host: Host, pid: int) -> str:
    target = host.read_link(f"/proc/{pid}/cwd")
    return target if isinstance(target, str) else "/"


def unit_of(host: Host, pid: int) -> Optional[str]:
    """The systemd service that a process runs in, without `.service`."""
    match = re.search(r"/([^/\n]+)\.service$", text_of(host, f"/proc/{pid}/cgroup"), re.M)
    return match[1] if match else None


def _root_mount(host: Host, pid: Pid) -> Optional[tuple[str, str]]:
    mounts = parse_mountinfo(text_of(host, f"/proc/{pid}/mountinfo"))
    return next(((m.device, m.root) for m in reversed(mounts) if m.target == "/"), None)


def _anon_bytes(host: Host, pid: int, sizes: dict[str, int]) -> int:
    if "RssAnon" in sizes:
        return sizes["RssAnon"]
    # Before Linux 4.5 only statm tells resident pages from those that a file backs.
    pages = [whole_number(word) or 0 for word in text_of(host, f"/proc/{pid}/statm").split()]
    if len(pages) < 3 or pages[1] <= 0:
        return sizes["VmRSS"]
    return sizes["VmRSS"] * max(0, pages[1] - pages[2]) // pages[1]


def leads_session(host: Host, pid: int) -> bool:
    return _stat_fields(host, pid)[3:4] == [str(pid)]


def _stat_fields(host: Host, pid: int) -> list[str]:
    """Those after the name in brackets, which may hold anything."""
    return text_of(host, f"/proc/{pid}/stat").rpartition(")")[2].split()


def _cpu_s(host: Host, pid: int) -> float:
    user_and_system = _stat_fields(host, pid)[11:13]
    return sum(whole_number(ticks) or 0 for ticks in user_and_system) / _TICKS_PER_S
