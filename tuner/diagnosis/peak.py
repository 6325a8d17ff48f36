"""What any source of evidence measures: the load on each pool, at one peak.

Sources differ in what they know, and say so with bounds. They are all judged alike.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from tuner.model.evidence import MachineStretch

# The values of `bottleneck` in reports. A pool behind Apache brings its own.
ACCEPT_QUEUE, WORKERS, KEEP_ALIVE, BACKEND = "accept-queue", "workers", "keep-alive", "backend"
DATABASE, CPU, MEMORY, APPLICATION = "database", "cpu", "memory", "application"
DESCRIPTORS, TASKS = "descriptors", "tasks"

# With this share of its workers busy a pool counts as full: some are always between two requests.
FULL_SHARE = 0.8
# Where demand has no close upper bound, tuner allows for this many times what was proven, or for
# this many more, which is httpd's usual accept queue.
UNSEEN_FACTOR, UNSEEN_COUNT = 3, 511


class Span(NamedTuple):
    """A count of which only bounds may be known."""

    least: float
    most: float = math.inf

    @property
    def is_exact(self) -> bool:
        return self.least == self.most

    @property
    def high(self) -> float:
        """The most that is worth allowing for."""
        return min(self.most, max(self.least * UNSEEN_FACTOR, self.least + UNSEEN_COUNT))

    @property
    def likely(self) -> float:
        """As many times over the one bound as under the other."""
        return math.sqrt(self.least * self.high)

    def times(self, factor: Span) -> Span:
        return Span(self.least * factor.least, self.high * factor.most)


def exactly(count: float) -> Span:
    return Span(count, count)


class PoolLoad(NamedTuple):
    """How busy one pool was at a peak."""

    key: str
    kind: str  # As in `WorkerPool`, as are the next three.
    runtime: str
    label: str
    noun: str
    limit: int  # At the time.
    started: int
    busy: float  # Holding a connection, at least.
    present: Span  # Those, and the requests in its own queue.
    is_full: bool = False  # Requests waited for it.
    idle: float = 0  # Of the busy: waiting for an idle client to ask again, or to close.
    briefly_idle: float = 0  # Of the idle: those that a short timeout would not have freed.
    # How many at work keep one CPU busy: a request's time in a worker over its time on a CPU.
    workers_per_cpu: float | None = None
    tunnels: float = 0  # Of the busy: holding a WebSocket, and waiting for no pool.
    streams: float = 0  # Of the busy: holding an event stream or a long poll.
    tunnels_are_a_guess: bool = False  # The log allows that many, and proves far fewer.

    @property
    def long_lived(self) -> float:
        """These wait for news. More of them do not compete for a CPU."""
        return self.tunnels + self.streams

    @property
    def is_mostly_long_lived(self) -> bool:
        return self.long_lived * 2 >= self.busy > 0


class Cpu(NamedTuple):
    """In CPUs."""

    allowed: float
    server: float  # In use by Apache and the pools behind it.
    runnable: float  # Their workers that are on a CPU or waiting for one.
    database: float = 0.0
    machine: float = 0.0  # All of the machine's, where that is known.
    is_contended: bool = False  # The machine has none to spare.
    is_throttled: bool = False
    stolen_share: float = 0.0
    # From sysstat, which cannot tell programs apart: `server` is then all that the machine used.
    machine_wide: MachineStretch | None = None

    @property
    def spare_factor(self) -> float:
        """How many times this load they could carry."""
        own = self.allowed / self.server if self.server else math.inf
        used = self.server + self.database
        return min(own, max(self.machine, self.allowed) / used) if self.database else own


@dataclass(frozen=True)
class Peak:
    """The server at its busiest, by one source."""

    front: PoolLoad  # Apache's own workers.
    behind: tuple[PoolLoad, ...] = ()
    cpu: Cpu | None = None  # None where its use is not known.
    seconds: float | None = None  # How long it was seen to last. None if nobody watched.
    confidence: str = "medium"
    # What has run out for certain, by its name as a bottleneck, with the evidence in words.
    ran_out: dict[str, str] = field(default_factory=dict)
    killed: bool = False  # The kernel ended a process for lack of memory.
    # Pools that call something that is failing, by key, with the evidence in words.
    failing: dict[str, str] = field(default_factory=dict)
    backlog: int = 0  # The accept queue's length.
    dropped: int = 0  # Connection attempts that found it full. A client is counted at each try.
    connections: int = 0  # Open, at least.
    downloads: bool = False  # Most workers were waiting for slow clients to take large files.
    # What the front's workers waited for, and why more of them would not help, in words. Only
    # where no pool is known to have been full.
    waited_for: str = ""
    slow_pages: str = ""  # In words.
    # The recorder's: its first and last moment, which may be days from the log's peak.
    during: tuple[float, float] | None = None

    @property
    def loads(self) -> tuple[PoolLoad, ...]:
        return (self.front, *self.behind)

    @property
    def growth(self) -> Span:
        """All clients over those that Apache had taken. Those who wait are taken to be alike."""
        front = self.front
        if not (front.is_full and front.busy):
            return exactly(1)
        return Span(front.present.least / front.busy, front.present.high / front.busy)

    @property
    def passing_on(self) -> float:
        """The front's workers that only wait for a full pool."""
        waiting = [x.present.most for x in self.behind if x.is_full]
        waiting += [self.front.busy] if self.waited_for else []
        return min(self.front.busy - self.front.idle - self.front.tunnels, sum(waiting))
