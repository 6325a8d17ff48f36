"""Settings that tuner advises on, and leaves to the administrator to change."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tuner.model.change import Activation
from tuner.model.facts import Facts
from tuner.model.plan import Decision, Effect
from tuner.model.setting import Setting
from tuner.subsystems.base import CurrentFiles, RunningSystem, ServerSubsystem, SettingsByScope
from tuner.subsystems.edits import Placements, Unplaced


class ByHandSubsystem(ServerSubsystem):
    """It places no edit, so there is nothing to test, activate, confirm or undo."""

    def place(self, decisions: Sequence[Decision], facts: Facts, files: CurrentFiles) -> Placements:
        return (Unplaced(x, f"tuner does not edit {self.title} settings") for x in decisions)

    def read_back(self, effect: Effect, facts: Facts, files: CurrentFiles) -> Setting:
        return Setting(effect.name)

    def settings(self, facts: Facts) -> SettingsByScope:
        return {}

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


def _by_hand(kind: str, *, in_an_image: bool) -> ByHandSubsystem:
    return ByHandSubsystem(
        kind, kind, in_an_image, not_in_a_shadow=None, drop_in=None, is_per_apache=False
    )


SUBSYSTEMS = (
    _by_hand("limit", in_an_image=False),  # One that Apache inherits from whatever starts it.
    *(_by_hand(kind, in_an_image=True) for kind in ("gunicorn", "uwsgi", "tomcat", "puma")),
    _by_hand("nginx", in_an_image=True),
    _by_hand("web-gateway", in_an_image=True),
)
