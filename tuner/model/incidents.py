"""The week's traffic as a curve, and what went wrong in it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

FLOOD = "flood"  # Bots asked for most of the pages.
RUSH = "rush"  # Far more traffic than usual, from what behaves like browsers.
SURGE = "surge"  # The same, where the log does not tell who it was.
ERRORS = "errors"
SILENCE = "silence"  # No request was logged, at a time that is busy on other days.
KILL = "kill"  # The kernel killed a process, and the access log shows nothing odd.

AFTERMATH_S = 120  # A queue drains, and messages come, for this long after the traffic.
_HARMLESS_SHARE = 0.02  # Of the requests: any site has a few errors.


@dataclass(frozen=True)
class RatePoint:
    """The requests of one stretch of time."""

    at: float
    length_s: int
    requests: int
    server_errors: int


@dataclass(frozen=True)
class Week:
    """Estimated from samples of the access logs. Points are short where the rate changes."""

    points: tuple[RatePoint, ...]
    left_out: tuple[str, ...] = ()  # What was not searched, as sentences.
    is_all: bool = False  # No log has an older line.

    def requests_between(self, start_at: float, end_at: float) -> float:
        return sum(
            x.requests * max(0, min(end_at, x.at + x.length_s) - max(start_at, x.at)) / x.length_s
            for x in self.points
        )


@dataclass(frozen=True)
class Sender:
    """Clients that together sent a large part of an incident's requests."""

    kind: str  # "crawler", "addresses" (a few busy ones) or "swarm" (very many quiet ones).
    requests: int
    address_count: int
    name: str = ""  # A crawler's, as the list of known ones has it.
    purpose: str = ""  # A crawler's: "search-engine", "ai-crawler", "http-library", ...
    addresses: tuple[str, ...] = ()  # Those that are safe to block. A snapshot has none.


@dataclass(frozen=True)
class PageCost:
    """One page's part in an incident."""

    path: str
    method: str
    requests: int
    share: float  # Of the time that all requests took; without durations, of the pages.


@dataclass(frozen=True)
class LoggedEvent:
    """Something that befell the server, by its logs."""

    kind: str  # As `LimitHit.kind`, or "started" or "fpm-started".
    at: float  # The first time.
    count: int = 1
    subject: str = ""  # The pool, or the process that was killed.


@dataclass(frozen=True)
class Incident:
    """A stretch of unusual load, errors or silence."""

    kind: str
    began_at: float
    ended_at: float
    requests: int
    errors: int  # Responses with a status of 500 or more.
    # The traffic may end long before the errors do. The rate, senders and pages are its own.
    load_ended_at: float
    requests_per_second: float
    usual_per_second: Optional[float] = None  # None where the log has no ordinary time.
    estimated: bool = False  # The counts are from a sample of its lines.
    ongoing: bool = False
    failing_now: bool = False  # The last pages in the log failed, minutes ago at most.
    statuses: tuple[str, ...] = ()  # Of the errors, the commonest first.
    events: tuple[LoggedEvent, ...] = ()
    senders: tuple[Sender, ...] = ()
    pages: tuple[PageCost, ...] = ()
    pages_timed: bool = False
    parameters: tuple[str, ...] = ()  # Names only.
    unreferred_parameter: str = ""  # One that most requests had, and no Referer with it.
    utc_offset_s: int = 0
    zone: str = "UTC"
    uncacheable_share: float = 0.0  # Of its pages: those with a query, or a method such as POST.
    refused: int = 0  # By a slow lane, with a 503 that is not among the errors.

    @property
    def did_harm(self) -> bool:
        killed = any(x.kind == "oom" for x in self.events)
        return killed or self.kind == SILENCE or self.errors > self.requests * _HARMLESS_SHARE

    def is_flood_at(self, at: float) -> bool:
        return self.has_flood_between(at, at)

    def has_flood_between(self, start_at: float, end_at: float) -> bool:
        near = (
            self.began_at - AFTERMATH_S <= end_at and start_at <= self.load_ended_at + AFTERMATH_S
        )
        return self.kind == FLOOD and near
