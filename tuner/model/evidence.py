"""How the server behaves under its traffic: samples, recordings and counters.

These are stored in recordings and snapshots, so a new field needs a default. All are aggregates:
none holds a client's address.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

from tuner.model.traffic import Logs
from tuner.model.unknown import Unknown

# Long enough for a browser to ask for a page's files, and too short to sit through its reading.
BLOCKING_TIMEOUT_S = {"prefork": 1, "worker": 2}
LINGER_S = 2  # After the timeout, a worker waits this long for the client to close its end too.
RECORDER_STORE = "/var/lib/tuner-recorder"


@dataclass(frozen=True)
class Workers:
    """Apache's workers, or the children of one PHP-FPM pool."""

    limit: int = 0
    started: int = 0
    busy: int = 0  # Holding a connection, whether or not they have anything to do for it.
    queued: int = 0  # Connections that none has accepted yet.
    runnable: int = 0  # Of the busy: on a CPU, or waiting for one.
    keep_alive: int = 0  # Of the busy: waiting for an idle client to ask again, or to close.
    requests_per_s: Optional[float] = None  # Only a status page counts them.
    # Of the keep-alives: idle so briefly that a short KeepAliveTimeout would not have freed them.
    briefly_idle: Optional[int] = None


@dataclass(frozen=True)
class Sample:
    """The moment at the end of a stretch of time, and what was counted during the stretch.

    Where samples are merged, workers, connections and memory are peaks, CPU figures and shares
    are means, and events are sums.
    """

    at: float  # The stretch's start, in seconds since the epoch.
    length_s: float
    apache: Workers = Workers()
    pools: dict[str, Workers] = field(default_factory=dict)  # By key: "php8.2-fpm/www".
    scoreboard: dict[str, int] = field(default_factory=dict)  # By letter, if mod_status answered.

    connections: int = 0  # Accepted and still open.
    sending: int = 0  # Of those: waiting for the client to take more of a response.
    backlog: int = 0  # The accept queue's length.
    dropped: int = 0  # Connection attempts that found the accept queue full.
    syn_cookies: int = 0

    cpus: float = 0.0  # What the server may use. The next three are in CPUs too.
    apache_cpus: float = 0.0
    php_cpus: float = 0.0
    database_cpus: float = 0.0
    machine_busy_share: float = 0.0
    steal_share: float = 0.0
    throttled_share: float = 0.0  # Of the CPU quota's periods.
    pressure: dict[str, float] = field(default_factory=dict)  # Time stalled: cpu, memory, io.

    memory_bytes: int = 0  # In use, without page cache, under the limit that is nearest to full.
    memory_limit_bytes: int = 0
    oom_kills: int = 0
    swapped_in_bytes: int = 0
    descriptor_share: float = 0.0  # Of the limit that is nearest to full.
    backend_cpus: float = 0.0  # Of the local backends that Apache is connected to.
    active: int = 0  # Of the connections: those whose client is not idle, nor slow to receive.
    # Of Apache's busy workers, as are the next two: holding a WebSocket or another tunnel.
    tunnels: int = 0
    streams: int = 0  # Long in the middle of a response, with nothing to send.
    unanswered: int = 0  # Long without a response: a long poll, or a backend that has stalled.

    @property
    def in_php(self) -> int:
        """Apache's workers that wait for a pool."""
        return sum(pool.busy + pool.queued for pool in self.pools.values())

    @property
    def server_cpus(self) -> float:
        return self.apache_cpus + self.php_cpus + self.backend_cpus

    @property
    def memory_share(self) -> float:
        return self.memory_bytes / self.memory_limit_bytes if self.memory_limit_bytes else 0.0


@dataclass(frozen=True)
class Strain:
    """The samples in which one limit held the server back."""

    bottleneck: str  # As in `Diagnosis`.
    samples: int
    seconds: float
    worst: Sample
    # The rest is for the recorder, whose timeline is too coarse to show a peak.
    total: Optional[Sample] = None  # All of them, merged.
    blocked_s: dict[str, float] = field(default_factory=dict)  # As in `Recording`.
    last_at: float = 0.0  # The end of the latest.
    run_s: float = 0.0  # How long they had then followed each other without a break.
    longest_run_s: float = 0.0  # Of two samples or more.


@dataclass(frozen=True)
class Recording:
    """What `tuner watch` saw. Its size does not grow with its length."""

    host: str  # As `Counters.host`.
    # The settings in force, by name: "MaxRequestWorkers", "php8.2-fpm/www pm.max_children".
    limits: dict[str, str]
    samples: int = 0
    restarts: int = 0
    timeline: tuple[Sample, ...] = ()  # Oldest first, with gaps where the server was down.
    limits_since: float = 0.0  # Later than the start if the limits changed meanwhile.
    strains: tuple[Strain, ...] = ()  # Since `limits_since`.
    # The next two are by consumer key: "apache", or a pool's.
    # Time in a request that needed no CPU, summed over the workers.
    blocked_s: dict[str, float] = field(default_factory=dict)
    worker_bytes: dict[str, int] = field(default_factory=dict)  # A busy process, at its largest.
    unattended: bool = False  # The recorder's: days of ordinary traffic, and not one chosen peak.
    traffic_s: float = 0.0  # The time with a client connected, since `limits_since`.

    @property
    def seconds(self) -> float:
        return sum(sample.length_s for sample in self.timeline)


@dataclass(frozen=True)
class Effort:
    """The CPU time of a service since it started, with that of children that have ended."""

    cpu_s: float = 0.0
    waiting_s: float = 0.0  # Ready to run, without a CPU; estimated from the living children.


@dataclass(frozen=True)
class Counters:
    """Totals that the kernel keeps. None of them says when it was counted."""

    host: str = ""  # A digest of the machine's identity and Apache's main file.
    apache: Effort = Effort()
    php: Effort = Effort()
    backlog: int = 0
    # Overflows that are certainly of Apache's own queue, and so since its last stop and start.
    dropped: int = 0
    listener_drops: int = 0  # Those, and one more for each connection that it has accepted.
    overflows: int = 0  # Of every listener in the network namespace, as is the next.
    accepted: int = 0
    syn_cookies: int = 0
    oom_kills: int = 0  # In the server's cgroups.
    machine_oom_kills: int = 0
    descriptor_share: float = 0.0
    database: Effort = Effort()  # Of the local databases, since the first of them started.
    database_started_at: float = 0.0
    # The most that the server's cgroups have held, over what they hold now without page cache.
    memory_growth_bytes: int = 0


@dataclass(frozen=True)
class MachineStretch:
    """The whole machine between two of sysstat's readings, which are usually ten minutes apart."""

    at: float
    length_s: float
    cpus: int
    busy_share: float  # A mean, with the next two in it.
    nice_share: float
    steal_share: float
    swapped_in_bytes: int
    # The rest is the moment at its end.
    run_queue: int
    memory_bytes: int
    available_bytes: int


@dataclass(frozen=True)
class Evidence:
    """What the server has been seen to do."""

    now: Optional[float] = None  # When it was gathered; None for a copied tree.
    logs: Optional[Logs] = None  # None if they were left out.
    counters: Optional[Counters] = None  # None without a running server.
    moment: Optional[Recording] = None  # Under a second, taken only if the server was busy.
    recording: Optional[Recording] = None
    unread: tuple[Unknown, ...] = ()
    sysstat: Optional[MachineStretch] = None  # The one that holds the logged peak.
