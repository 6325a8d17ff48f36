"""Many hosts: how to reach them, the little that is kept of each, and how a roll ended."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tuner.model.finding import Severity

EVERY_HOST = "all"  # The group of hosts that are in no other, as Ansible calls it.


@dataclass(frozen=True)
class Inventory:
    sources: tuple[str, ...]
    limit: str | None = None
    become: bool = False
    forks: int = 20


@dataclass(frozen=True)
class SkippedHost:
    host: str
    reason: str
    bug: bool = False  # tuner itself failed.
    harmless: bool = False  # It has no Apache, so nothing is left undone.


class FindingSummary(NamedTuple):
    """A rule's findings of one severity on one host: the first, and how many there are."""

    rule: str
    severity: Severity
    title: str
    why: str
    risky: bool
    estimate: bool
    times: int
    remedy: bool = False


class ChangeSummary(NamedTuple):
    kind: str
    name: str
    scope: str  # Or a count of places.
    current: str
    recommended: str
    activate: str


@dataclass(frozen=True)
class HostSummary:
    name: str
    group: str
    memory_bytes: int | None = None
    cpus: float | None = None
    profile: str = ""
    bottleneck: str | None = None
    settings: dict[str, str] = field(default_factory=dict)  # Only those that are known.
    findings: tuple[FindingSummary, ...] = ()
    edits: tuple[ChangeSummary, ...] = ()
    unchecked: tuple[tuple[str, str], ...] = ()  # Rule and reason.
    crashed: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Drift:
    """A setting on which the hosts of a group disagree."""

    group: str
    setting: str
    usual: str | None  # What more than half of them have.
    agreeing: int
    others: dict[str, list[str]]  # The hosts, by value.


@dataclass(frozen=True)
class FleetReport:
    hosts: tuple[HostSummary, ...]
    drift: tuple[Drift, ...]
    skipped: tuple[SkippedHost, ...]


@dataclass(frozen=True)
class HostOutcome:
    """What an apply or rollback did on one host, or would do."""

    host: str
    result: str  # A value of `Result`, or one of the two below.
    error: str = ""
    report: dict[str, Any] = field(default_factory=dict)  # As `tuner apply --format json`.


NOT_STARTED = "not-started"  # The roll stopped before this host.
LOST = "unknown"  # The host gave no answer, so it may have changed.


@dataclass(frozen=True)
class Rollout:
    turns: tuple[HostOutcome, ...]
    skipped: tuple[SkippedHost, ...]

    @property
    def failed(self) -> bool:
        return any(x.error for x in self.turns) or not all(x.harmless for x in self.skipped)
