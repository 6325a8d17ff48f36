"""What a rule reports, and what describes a rule."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from tuner.model.change import Change
from tuner.model.diagnosis import Prediction
from tuner.model.setting import Origin


class Severity(str, Enum):
    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"

    @property
    def rank(self) -> int:
        """Worst first."""
        return list(Severity).index(self)


@dataclass(frozen=True)
class RuleInfo:
    """What a rule's page says."""

    id: str
    severity: Severity  # The usual one; a finding may name another.
    summary: str
    page: str  # Markdown.
    risk: str
    activation: str
    sources: tuple[str, ...]
    is_remedy: bool = False  # It is planned only when named with --with.
    saves_cpu: bool = False  # Its changes make requests cheaper, by more than a prediction knows.


@dataclass(frozen=True)
class Finding:
    """Its changes stand or fall together. Findings that differ only in place are shown as one."""

    title: str
    why: str  # In this host's own numbers.
    changes: tuple[Change, ...] = ()
    evidence: tuple[Origin, ...] = ()  # Lines to look at, other than those that it changes.
    steps: tuple[str, ...] = ()  # What to do by hand, in order.
    severity: Severity | None = None  # None means the rule's own.
    # It can alter a response or an access decision, or cut a request short; or it lowers a limit
    # on a guess.
    risky: bool = False
    estimate: bool = False  # It rests on an assumed figure.
    gain: float = 1.0  # The rate that is predicted with it, over the rate today.
    gain_of: str = ""  # What grows by that factor, where it is not the rate.
    gain_is_bound: bool = False  # It is the most to hope for, and the real one may be far less.
    prediction: Prediction | None = None  # Behind `gain`, where that is not the whole plan's.
    table: tuple[tuple[str, ...], ...] = ()  # Figures behind it; the first row is the header.
    price: str = ""  # Of a remedy: what the site gives up for it, in whole sentences.
    obstacle: str = ""  # Why a remedy cannot be made here, as a clause with no full stop.
    needs_remedy: str = ""  # The ID of one that lifts the obstacle, if it is named too.
    # It is only tidy: nothing shows that this host would gain. The text report folds it away, and
    # it never causes a stop and start. Only a finding of severity INFO can be minor.
    minor: bool = False


class Unchecked(NamedTuple):
    """A rule that gave no verdict, and why."""

    rule: str
    reason: str


class RuleResults(NamedTuple):
    """What the rules said, before merging."""

    findings: tuple[tuple[RuleInfo, Finding], ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    skipped: tuple[Unchecked, ...] = ()  # By the profile, with the operator's reason.
    crashed: tuple[Unchecked, ...] = ()
