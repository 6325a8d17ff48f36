"""Settings that tuner advises on, and leaves to the administrator to change."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tuner.model.change import Activation
from tuner.model.facts import Facts
from tuner.model.plan import Decision, Effect
from tuner.model.setting import Setting
from tuner.patch.edits import Placements, Unplaced
from tuner.subsystems.base import CurrentFiles, RunningSystem, ServerSubsystem


class ByHandSubsystem(ServerSubsystem):
    """It places no edit, so there is nothing to test, activate, confirm or undo."""

    def place(self, decisions: Sequence[Decision], facts: Facts, files: CurrentFiles) -> Placements:
        return (Unplaced(x, f"tuner does not edit {self.title} settings") for x in decisions)

    def read_back(self, effect: Effect, facts: Facts, files: CurrentFiles) -> Setting:
        return Setting(effect.name)

    def inputs(self, facts: Facts, *, is_changed: bool) -> Iterable[str]:
        return ()

    def faults(self, facts: Facts) -> Iterable[str]:
        return ()

    def tested_by(self, effect: Effect, facts: Facts) -> Iterable[str]:
        return ()

    def reloads(self, effect: Effect, facts: Facts) -> Mapping[str, Activation]:
        return {}

    def confirm(self, effect: Effect, facts: Facts, system: RunningSystem) -> str | None:
        return None


SUBSYSTEMS = (
    # A limit that Apache inherits from whatever starts it.
    ByHandSubsystem("limit", "limit", in_an_image=False, not_in_a_shadow=None),
    ByHandSubsystem("nginx", "nginx", in_an_image=True, not_in_a_shadow=None),
    ByHandSubsystem("web-gateway", "web-gateway", in_an_image=True, not_in_a_shadow=None),
)
