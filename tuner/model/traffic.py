"""What the logs say, as aggregates: no login or query value, and addresses only in incidents."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

from tuner.model.incidents import Incident, Week
from tuner.model.lane import OrdinaryPages
from tuner.model.unknown import Unknown

# Of `LimitHit`: a pool had no worker to spare.
FULL_KINDS = ("workers", "fpm-children", "wsgi-queue", "fcgid-processes", "passenger-queue")
NEAR_S = 900  # A message and a peak that are this close belong together.
LONG_LIVED_S = 15  # Long polls usually last 20 to 60 s, and event streams much longer.
# Paths that libraries and habit give to event streams and long polls.
STREAM_NAMES = (
    r"(?i)(?<![a-z])(sse|socket\.io|sockjs|signalr|cometd|mercure|long-?poll(ing)?"
    r"|event-?(stream|source))(?![a-z])"
)

_REPEATED = {"crit": 1, "error": 10, "warn": 100}  # Lines of each level that are worth a report.
_BACKEND_MODULES = ("proxy", "lbmethod", "fcgid", "fastcgi", "cgi", "wsgi", "jk", "passenger")
_MANY_500S = 20
_MANY_500S_SHARE = 0.01
_BURST_OF_500S_SHARE = 0.1


@dataclass(frozen=True)
class Percentiles:
    """How a figure is spread."""

    p50: float
    p90: float
    p99: float
    most: float


@dataclass(frozen=True)
class PathStat:
    """The requests for one path."""

    path: str
    requests: int
    dynamic: bool
    mean_s: Optional[float] = None
    most_s: Optional[float] = None
    # A log is in the order in which requests ended. So even without durations it shows those that
    # ended after a later request for the same path, and how much earlier they had begun, in all.
    overtaken: int = 0
    overtaken_s: int = 0


@dataclass(frozen=True)
class TrafficPoint:
    """One stretch of time. Stretches grow so that a timeline has a bounded number of them."""

    at: float  # Its start, in seconds since the epoch.
    length_s: int
    requests: int
    server_errors: int
    peak_requests_per_second: int
    peak_concurrency: Optional[int] = None
    peak_dynamic_concurrency: Optional[int] = None


@dataclass(frozen=True)
class LongLived:
    """Requests that hold a worker while they wait for news. Open ones are not logged yet."""

    tunnels: int = 0  # Status 101: nearly always WebSockets.
    peak_tunnels: int = 0  # At once, at least.
    possible_tunnels: int = 0  # The same, if each lasted as long as the order of lines allows.
    commonest_length_s: Optional[int] = None  # Of a tunnel. None without durations.
    of_that_length: int = 0
    stream_paths: tuple[str, ...] = ()  # Of event streams and long polls.
    peak_streams: int = 0  # At once, at least.


@dataclass(frozen=True)
class PageRepeats:
    """The requests for an application, and how many of them a cache could have answered."""

    pages: int
    hits: dict[str, int]  # By how many seconds it keeps a page.

    def hits_within(self, lifetime_s: int) -> int:
        return max((n for x, n in self.hits.items() if int(x) <= lifetime_s), default=0)


@dataclass(frozen=True)
class Traffic:
    """All access logs together. Figures that need a duration are None where no format has one."""

    files: tuple[str, ...]
    requests: int
    unparsed_lines: int
    first_at: Optional[float] = None
    last_at: Optional[float] = None
    whole: bool = True  # False if only a recent window was read.
    peak_requests_per_second: int = 0
    peak_concurrency: Optional[int] = None
    peak_dynamic_concurrency: Optional[int] = None
    dynamic_requests: int = 0
    latency_s: Optional[Percentiles] = None
    size_bytes: Optional[Percentiles] = None
    statuses: dict[str, int] = field(default_factory=dict)
    busiest: tuple[PathStat, ...] = ()
    slowest: tuple[PathStat, ...] = ()
    timeline: tuple[TrafficPoint, ...] = ()
    timed_requests: int = 0  # Those with a duration: concurrency and latency cover no others.
    # False where starts or durations are whole seconds. The peaks are then the fewest workers
    # that could have served the log: close for a lasting load, low for a burst within a second.
    concurrency_exact: bool = False
    whole_second_durations: bool = False  # %T: a request shorter than a second counts as 0.
    formats: tuple[str, ...] = ()  # The LogFormat strings that lines were read with.
    health_checks: dict[str, int] = field(default_factory=dict)  # By the balancer's name.
    # Apache's `OPTIONS *` to wake a child, and tuner's to mod_status. No other figure has them.
    own_requests: int = 0
    long_lived: Optional[LongLived] = None
    repeats: Optional[PageRepeats] = None  # Only from formats that begin like the common one.

    @property
    def has_many_500s(self) -> bool:
        failed = self.statuses.get("500", 0)
        bursts = (
            min(failed, x.server_errors) >= max(_MANY_500S, x.requests * _BURST_OF_500S_SHARE)
            for x in self.timeline
        )
        return failed >= max(_MANY_500S, self.requests * _MANY_500S_SHARE) or any(bursts)


@dataclass(frozen=True)
class LimitHit:
    """One kind of limit or failure in an error log, and how often."""

    # "workers", "scoreboard", "spawning", "fork", "threads", "descriptors", "proxy-pool",
    # "backend-down", "backend-timeout", "crash", "oom", "fpm-children", "fpm-busy", "fpm-slow",
    # "fpm-timeout", "php-memory", "database-connections", ...
    kind: str
    code: str  # "AH00484", or the message's fixed words where it has no code.
    count: int
    file: str
    last_at: Optional[float] = None
    errno: Optional[int] = None
    cause: str = ""  # The errno's text.
    pool: Optional[str] = None  # The pool's key, or its name where the master is not known.
    limit: Optional[int] = None  # The limit that the message names.
    count_since_change: int = 0  # The rest is history: see `Logs.changed_at`.
    backend: str = ""  # Its "host:port", "host" or socket, if the configuration has that too.


@dataclass(frozen=True)
class ReloadBurst:
    """Reloads of Apache that followed each other within seconds."""

    count: int
    first_at: float
    last_at: float


@dataclass(frozen=True)
class ErrorGroup:
    """The error lines with one code or shape, where they tell of no limit."""

    module: str  # httpd's name for it, "php", "php-fpm", "script", or nothing.
    level: str  # "crit" (or worse), "error" or "warn".
    code: str  # "AH00125", or nothing.
    text: str  # The first line's message, with `*` for addresses, logins, values and tokens.
    count: int
    file: str
    first_at: Optional[float] = None
    last_at: Optional[float] = None
    count_near_peak: int = 0

    @property
    def message(self) -> str:
        return f"{self.code}: {self.text}" if self.code else self.text

    @property
    def is_notable(self) -> bool:
        return self.count >= _REPEATED.get(self.level, 1)

    @property
    def is_of_a_backend(self) -> bool:
        return self.module.startswith(_BACKEND_MODULES)


@dataclass(frozen=True)
class BusyMinute:
    """Up to a minute of the access log: how many requests began in each second."""

    at: float
    requests: tuple[int, ...]
    dynamic: tuple[int, ...]
    earlier_per_s: float = 0.0  # The mean rate of the two minutes before it.


@dataclass(frozen=True)
class Logs:
    """All that the logs tell."""

    traffic: Optional[Traffic] = None
    hits: tuple[LimitHit, ...] = ()
    changed_at: Optional[float] = None  # When the limits were last changed, as far as is known.
    unread: tuple[Unknown, ...] = ()
    error_files: tuple[str, ...] = ()  # The error logs that were searched for hits.
    errors_whole: bool = True  # False if only their recent part was.
    peak: Optional[BusyMinute] = None  # Since the last change, and near the last full pool.
    peak_traffic: Optional[Traffic] = None  # The minutes around it, if they were read apart.
    peak_is_flood: bool = False  # Nothing but bots has filled a pool since the last change.
    week: Optional[Week] = None
    incidents: tuple[Incident, ...] = ()  # One that is going on first, and then the worst.
    errors: tuple[ErrorGroup, ...] = ()  # The notable ones first; at most 50.
    error_lines: int = 0  # Of all groups, with those that are not listed.
    everyday_lines: dict[str, int] = field(default_factory=dict)  # By code, or a word for the kind.
    reload_bursts: tuple[ReloadBurst, ...] = ()  # The latest few, oldest first.
    ordinary: Optional[OrdinaryPages] = None  # Only where there is a PHP-FPM.
