"""The memory budget, with its arithmetic kept for the report."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from tuner.model.unknown import Fact, Unknown

APACHE = "apache"  # The key of Apache's workers. A pool's is "php8.2-fpm/www".


class Basis(str, Enum):
    MEASURED = "measured"
    CONFIGURED = "configured"
    ASSUMED = "assumed"


@dataclass(frozen=True)
class Figure:
    """A number, and how far to trust it."""

    value: int
    basis: Basis
    note: str  # Where it came from, in a few words.


class Capacity(NamedTuple):
    """What Apache may use: the least of the machine, its cgroup and the options."""

    memory_bytes: Fact[Figure]
    cpus: Fact[float]


@dataclass(frozen=True)
class Reserve:
    """Memory that workers may not have."""

    label: str
    size_bytes: Figure
    limits: frozenset[str] = frozenset()  # The keys of the memory limits that it counts against.
    guessed_bytes: int = 0  # The part that holds back a raise, but is no reason for a cut.


@dataclass(frozen=True)
class Consumer:
    """A set of equal workers whose number tuner may change."""

    key: str
    label: str
    worker_bytes: Figure  # What one costs when busy.
    current: int  # The limit in effect.
    limits: frozenset[str]
    runs_code: bool  # Whether its workers hold an interpreter, and so are large and variable.
    worst_bytes: Figure | None = None  # The most that one could take.
    need: Figure | None = None  # How many the traffic calls for, where anything says so.
    wanted: int = 0  # The limit to raise to if memory allows.
    most: Figure | None = None  # A bound on raising, other than memory.
    wanted_at_a_risk: int = 0  # With a second process or thread, where it has had only one.
    step: int = 1  # Threads come a process at a time.
    pinned: int | None = None
    ready: int = 0  # How many should not have to be forked when traffic arrives.
    was_full: bool = False
    is_proven: bool = False  # The need rests on a peak that was seen, even if it is only a bound.
    certain_bytes: int | None = None  # What one takes at least, where its size is only a guess.
    raise_bytes: int | None = None  # What to count for one in a raise, where that is more.
    is_stand_in: bool = False  # A copy lacks its limit, and `current` is only a usual one.

    @property
    def firm_need(self) -> Figure | None:
        """The need, if it was stated or seen."""
        is_firm = self.need and (self.is_proven or self.need.basis is not Basis.ASSUMED)
        return self.need if is_firm else None


@dataclass(frozen=True)
class Limit:
    """The machine's memory or a cgroup's, and what is set aside from it."""

    key: str
    label: str
    total_bytes: Figure
    reserves: tuple[Reserve, ...] = ()
    headroom_bytes: int = 0

    @property
    def available_bytes(self) -> int:
        reserved = sum(reserve.size_bytes.value for reserve in self.reserves)
        return max(0, self.total_bytes.value - reserved - self.headroom_bytes)

    @property
    def keepable_bytes(self) -> int:
        """What today's limits may go on using."""
        reserved = sum(each.size_bytes.value - each.guessed_bytes for each in self.reserves)
        return max(0, self.total_bytes.value - reserved - self.headroom_bytes)


@dataclass(frozen=True)
class Allocation:
    """The workers that one consumer is given."""

    consumer: Consumer
    workers: int  # The recommended limit.
    ceiling: int  # The most that memory allows, beside the other consumers' workers.
    limit: Limit  # The one that sets the ceiling.
    # The limit that would fit if every guess were right. It is `workers` only with --risky.
    fitting: int
    is_guess: bool = False  # Only a guess at a worker's size puts `fitting` under today's limit.

    @property
    def size_bytes(self) -> int:
        return self.workers * self.consumer.worker_bytes.value


class IdlePools(NamedTuple):
    """PHP-FPM pools that the plan makes ondemand, and what their idle children hold until then."""

    keys: frozenset[str]
    children: int
    size_bytes: int
    total_bytes: int
    measured: bool
    is_guess: bool  # They may well fit as they are, so the change is risky.


class IdleClients(NamedTuple):
    """The workers that idle keep-alive connections would hold at a peak."""

    now: int  # Under today's timeout.
    briefly: int  # Under a short one.
    workers: int  # The most that memory and the evidence allow.
    must_close: bool  # Even a short timeout leaves too few for requests.
    must_shorten: bool


@dataclass(frozen=True)
class Budget:
    """How the memory is divided."""

    limits: tuple[Limit, ...]  # The smallest that holds Apache comes first.
    allocations: tuple[Allocation, ...]
    exhausted: tuple[Limit, ...] = ()  # Too small for one worker of each consumer.
    blind_spots: tuple[Unknown, ...] = ()  # Memory of unknown size. With any, nothing is raised.
    idle_pools: IdlePools | None = None  # Budgeted as the ondemand pools that they become.
    idle_clients: IdleClients | None = None  # None unless they hold workers, and need not.

    def allocation(self, key: str) -> Allocation | None:
        return next((found for found in self.allocations if found.consumer.key == key), None)

    def within(self, limit: Limit) -> tuple[Allocation, ...]:
        return tuple(found for found in self.allocations if limit.key in found.consumer.limits)
