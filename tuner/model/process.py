"""Running services: their processes, limits and cgroups."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Optional

from tuner.model.setting import Setting
from tuner.model.unknown import NOT_PROBED, Fact, known


@dataclass(frozen=True)
class ProcessMemory:
    """The memory of one process."""

    pid: int
    rss_bytes: int
    # Private_Clean + Private_Dirty + SwapPss. Unknown without the right to read smaps.
    private_bytes: Fact[int]
    pss_bytes: Fact[int]
    peak_rss_bytes: int  # VmHWM, which counts shared pages too.
    anon_bytes: int = 0  # RssAnon + VmSwap, which any user may read.
    page_table_bytes: int = 0
    threads: int = 1
    cpu_s: float = 0.0
    started_at: float = 0.0  # Of a service's child, in seconds since the epoch.


def together(first: ProcessMemory, second: ProcessMemory) -> ProcessMemory:
    """Two processes as one, under the first one's id."""
    private = [known(x.private_bytes) for x in (first, second)]
    shares = [known(x.pss_bytes) for x in (first, second)]
    return replace(
        first,
        rss_bytes=first.rss_bytes + second.rss_bytes,
        private_bytes=first.private_bytes if private[0] is None else sum(filter(None, private)),
        pss_bytes=first.pss_bytes if shares[0] is None else sum(filter(None, shares)),
        peak_rss_bytes=first.peak_rss_bytes + second.peak_rss_bytes,
        anon_bytes=first.anon_bytes + second.anon_bytes,
        cpu_s=first.cpu_s + second.cpu_s,
    )


@dataclass(frozen=True)
class Limits:
    """Resource limits of a process. None is unlimited."""

    open_files: Optional[int]
    open_files_hard: Optional[int]
    processes: Optional[int]


@dataclass(frozen=True)
class CgroupLimit:
    """A limit, and the cgroup that sets it."""

    path: str  # The cgroup that sets it: the process's own or an ancestor.
    value: int


@dataclass(frozen=True)
class Cgroup:
    """The limits that cgroups put on a process."""

    version: int  # Of the memory controller.
    path: str  # In the memory hierarchy.
    # Every limited cgroup from the process's own upwards; on v2, the lesser of max and high.
    # Two processes share a limit exactly when they list the same path.
    memory_limits: tuple[CgroupLimit, ...] = ()
    cpus: Optional[float] = None  # The least of quota and cpuset; None if neither limits.
    tasks: Optional[CgroupLimit] = None  # The tightest pids.max.


@dataclass(frozen=True)
class Service:
    """A running parent process and its children."""

    parent: ProcessMemory
    children: tuple[ProcessMemory, ...]  # Workers only: no piped logger, CGI daemon or script.
    started_at: float  # Seconds since the epoch.
    limits: Fact[Limits] = NOT_PROBED
    cgroup: Fact[Optional[Cgroup]] = NOT_PROBED  # None on a system without cgroups.
    cpus_allowed: Optional[int] = None  # The CPUs in its affinity mask.


@dataclass(frozen=True)
class Unit:
    """A systemd service with its drop-ins applied."""

    name: str  # "apache2.service"
    files: tuple[str, ...]  # The unit, then its drop-ins, in the order applied.
    # LimitNOFILE, LimitNPROC, TasksMax, MemoryMax, MemoryHigh, CPUQuota and OOMPolicy, where set.
    settings: dict[str, Setting] = field(default_factory=dict)
    bypassed: bool = False  # Its server runs, and was started outside it.
    stops_gracefully: bool = False  # KillSignal=SIGWINCH: httpd then waits for every request.
    stops_on_oom: bool = False  # Nobody chose an OOMPolicy, and systemd's own is `stop`.
