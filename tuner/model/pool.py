"""Pools of workers: anything that takes a limited number of requests at once, while others wait."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tuner.model.budget import APACHE, Figure
from tuner.model.evidence import Effort
from tuner.model.process import Cgroup, ProcessMemory, Service, Unit
from tuner.model.unknown import Fact

BACKEND = "backend"  # The kind of a pool that mod_proxy calls, and that tuner does not edit.


@dataclass(frozen=True)
class KeepAlive:
    """Of a pool whose workers stay with a connection while its client is idle."""

    timeout_s: float
    short_timeout_s: float  # The least that is worth having.
    may_change: bool = True  # False behind a balancer, which decides how long it reuses one.


@dataclass(frozen=True)
class WorkerPool:
    """Workers that share one limit."""

    key: str  # Unique on the host: "apache", "php8.2-fpm/www".
    kind: str  # Its name as a bottleneck: "workers", "php-fpm".
    label: str  # For people: "Apache", "pool www".
    limit: Fact[int]  # How many requests it takes at once.
    runtime: str = ""  # For people: "PHP-FPM".
    noun: str = "workers"
    # The pool whose workers wait for this one. None for the front, and for a pool that Apache's
    # configuration sends nothing to.
    caller: str | None = APACHE
    may_be_used: bool = False  # Without a caller: an .htaccess file or another server may use it.
    is_meant_to_fill: bool = False  # As a slow lane is: what waits for it is no shortage.
    # What Apache leaves to it, for people: "PHP". Empty if it is passed every kind of request.
    language: str = ""
    page_share: float | None = None  # Of the peak's pages, those that may be its own.
    may_have_no_limit: bool = False  # Where `limit` is unknown: it is taken to have room.
    balancer: str = ""  # Pools with the same name here share their requests.
    timeout_s: float | None = None  # How long its caller waits for it.

    # What a worker costs.
    processes: tuple[ProcessMemory, ...] = ()
    parent: ProcessMemory | None = None
    runs_pages_of: str | None = None  # The key of a pool whose workers are as large as its own.
    threads: int = 1  # Workers in each process.
    plain_bytes: Figure | None = None  # None where it holds an interpreter, and so is measured.
    request_bytes: int = 0  # Of that: a guess at what clients send, until a full pool shows it.
    # Where it can grow by threads, what one costs. Today's processes are then no part of that.
    thread_bytes: Figure | None = None
    process_count: int = 1  # Of a pool that can grow by threads.
    has_one_cpu_each: bool = False  # However many threads a process has.
    assumed_bytes: int | None = (
        None  # Of a process, with none to measure. None for PHP's or Perl's.
    )
    is_regrouped: bool = False  # tuner sets both its processes and the threads in each.
    memory_limit_bytes: int | None = None  # The most that the interpreter lets one take.
    uses_database: bool = True  # Each may hold a connection to a local database.
    resting: int = 0  # How many it keeps with no traffic.
    can_rest_empty: bool = False  # A setting would make it keep none.

    # How its limit may change.
    is_changed_by_hand: bool = False  # So Apache may get its new limit first.
    pinned: int | None = None  # By the profile.
    is_stand_in: bool = False  # A copy lacks its limit, and a usual one holds its place in memory.
    is_pinned_at_all: bool = False  # The profile fixes this or another of its settings.
    written: int = 0  # What the administrator asked for, where the program uses less.
    is_packaged: bool = False  # The limit is the package's own, and not somebody's decision.
    is_placeholder: bool = False  # So small that it suits no real site.
    is_pending: bool = False  # It has been edited since the program last read it.
    changed_at: float = 0.0  # Before this its limit may have been another, where no log says so.
    limit_files: tuple[str, ...] = ()  # Those of Apache's that set it, for a module's pool.
    is_tenant: bool = False  # One of several sites, and so not to have all of Apache's workers.
    bounds: tuple[Figure, ...] = ()  # The program's own, on raising it.
    step_for: Callable[[int], int] | None = None  # Threads in a process, for that many workers.

    # What the logs say of it, as kinds of `LimitHit`.
    full_kinds: tuple[str, ...] = ()
    log_names: tuple[str | None, ...] = (None,)  # The values of `LimitHit.pool` that mean it.
    spare: int = 0  # It logs "full" as soon as fewer than these are idle.
    failing_kinds: tuple[str, ...] = ()  # What lies behind it is failing.
    seen_busy: int = 0  # Workers that it has lately had busy at once, where its processes show it.
    fills_unlogged: bool = False  # It logs only when requests give up, and may be full long before.
    # Each worker's share of all pages, where a worker gets one only when those before it are busy.
    work_shares: tuple[float, ...] = ()
    started: int | None = None  # At the peak, where it grew too slowly to reach its limit.
    site_limit: int | None = None  # One site has reached this limit of its own, under the pool's.
    cpu_share: float = 1.0  # Of the CPU time of all pools, Apache's among them.

    keep_alive: KeepAlive | None = None
    parks_connections: bool = False  # It holds idle and slow connections without a worker.
    # While it is full it closes idle connections. A client's return costs up to this CPU time.
    reconnect_cpu_s: float = 0.0

    @property
    def runs_code(self) -> bool:
        return self.plain_bytes is None


class PoolGroup(NamedTuple):
    """The pools under one parent process, which share its limits and its pages."""

    name: str  # "Apache", "php8.2-fpm".
    pools: Fact[tuple[WorkerPool, ...]]
    service: Fact[Service | None] = None  # None if stopped; unknown in a copied tree.
    cgroup: Cgroup | None = None  # The one that it runs in, or would start in.
    unit: Unit | None = None
    effort: Effort | None = None  # Its CPU time since it started.
    has_opcache: bool = False
    # The Apache module, such as "wsgi", all of whose processes are in these pools. Without such a
    # group, a module that starts processes keeps every limit from being raised.
    covers_module: str | None = None
    is_neighbour: bool = False  # Today's processes are in the budget already, as a neighbour.
