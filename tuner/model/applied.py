"""What the journal tells the advice: what was applied and expected, and what became of it.

`Expectation` and `MetPeak` are stored in the journal, so a new field needs a default.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Optional

from tuner.model.diagnosis import Prediction
from tuner.model.plan import Effect
from tuner.model.unknown import Fact


@dataclass(frozen=True)
class MetPeak:
    """The most that a server carried under one set of limits."""

    at: float
    rate_per_s: float  # 0 where it was too short to give a rate.
    bottleneck: Optional[str]
    is_conclusive: bool = True  # False where something could have filled unseen.


@dataclass(frozen=True)
class Expectation:
    """What an apply knew of the traffic, and what it expected."""

    limits_before: dict[str, str]  # The settings and the hardware that decide what a peak gets.
    limits_after: dict[str, str]
    peak: Optional[MetPeak] = None  # Under `limits_before`.
    prediction: Optional[Prediction] = None  # For `limits_after`.


class AppliedPlan(NamedTuple):
    """One apply, as the journal has it."""

    number: int
    applied_at: float
    expectation: Expectation
    stands: bool  # It has not failed, and was not rolled back.


class PlanState(str, Enum):
    MET = "met"
    NO_PEAK = "no-peak"
    NOT_ACTIVE = "not-active"
    CHANGED = "changed"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class PlanResult:
    """How the limits of one apply have done."""

    number: int
    state: PlanState
    before: MetPeak | None
    prediction: Prediction | None
    since: MetPeak | None = None
    reason: str = ""  # What has changed, or why it could not be checked.

    @property
    def verdict(self) -> str | None:
        """Against the predicted range. With nothing full, a lower rate is a smaller crowd."""
        since, predicted = self.since, self.prediction
        if not (self.state is PlanState.MET and since and since.rate_per_s and predicted):
            return None
        if since.rate_per_s < predicted.low_per_s:
            return "below" if since.bottleneck else "untested"
        is_above = since.rate_per_s > predicted.high_per_s and not predicted.is_lower_bound
        return "above" if is_above else "within"


class DriftCause(str, Enum):
    FILE_GONE = "file-gone"
    LINE_GONE = "line-gone"
    EDITED = "edited"
    OVERRIDDEN = "overridden"
    KERNEL = "kernel"  # The files hold it, and the running kernel does not.


@dataclass(frozen=True)
class LostChange:
    """Something that an apply did, and that no longer holds."""

    number: int
    cause: DriftCause
    file: str
    line: int | None
    effects: tuple[Effect, ...] = ()  # The values that are lost, where they can be named.
    now: str | None = None  # What stands in the place of a single one.
    copy: str = ""  # The journal's copy of the file as it was applied.
    directive: str = ""  # Of a line that is gone, and is no tunable.
    commands: tuple[str, ...] = ()  # They give the kernel the value again.


class JournalFacts(NamedTuple):
    """What the journal adds to the facts."""

    plans: tuple[AppliedPlan, ...] = ()  # Oldest first.
    drifts: tuple[Fact[LostChange], ...] = ()


NOTHING_APPLIED = JournalFacts()
