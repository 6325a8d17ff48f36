"""Everything that a report shows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tuner.model.applied import AppliedPlan, PlanResult
from tuner.model.budget import Budget, Capacity
from tuner.model.diagnosis import Diagnosis, Prediction
from tuner.model.facts import Facts
from tuner.model.move import Move
from tuner.model.options import Options
from tuner.model.plan import Plan
from tuner.model.unknown import Fact

if TYPE_CHECKING:
    from tuner.model.profile import Profile


@dataclass(frozen=True)
class Advice:
    """A plan, with all that it rests on."""

    facts: Facts
    options: Options
    profile: Profile
    profile_reason: str
    capacity: Capacity
    budget: Fact[Budget]
    plan: Plan
    diagnosis: Diagnosis | None = None
    notices: tuple[str, ...] = ()  # What the reader must know before acting on any of it.
    prediction: Prediction | None = None
    afterwards: PlanResult | None = None  # How the limits that were applied last have done.
    move: Move | None = None  # The budget and the plan are then for the host after it.
    undone: AppliedPlan | None = None  # Its rollback brought back limits that a peak had filled.
