"""The MPM, what runs PHP, and whether PHP-FPM runs. `tuner/move` makes the files."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tuner.model.budget import APACHE
from tuner.model.change import Activation
from tuner.model.facts import Facts
from tuner.model.move import MOD_PHP, MOVE_KIND, MPM, PHP, PHP_FPM, RUNNING, SERVICE
from tuner.model.plan import Action, Decision, Effect, Step
from tuner.model.setting import Setting
from tuner.model.unknown import known
from tuner.subsystems.base import Applied, CurrentFiles, RunningSystem, SettingsByScope, Subsystem
from tuner.subsystems.edits import Placements

_VALUES = {MPM: "event", PHP: PHP_FPM, SERVICE: RUNNING}


def starts(effect: Effect) -> bool:
    """Whether it has the PHP-FPM of its scope started."""
    return (effect.kind, effect.name) == (MOVE_KIND, SERVICE)


def start_step(name: str, command: tuple[str, ...]) -> Step:
    return Step(f"Start {name}", (command,) * bool(command), Action.START_FPM, name, kind=MOVE_KIND)


class MoveSubsystem(Subsystem):
    def place(self, decisions: Sequence[Decision], facts: Facts, files: CurrentFiles) -> Placements:
        return iter(())  # The rest of the plan is placed on top of its files.

    def read_back(self, effect: Effect, facts: Facts, files: CurrentFiles) -> Setting:
        config = facts.apache.config
        now = {MPM: known(config.mpm), PHP: MOD_PHP if config.has_mod_php else PHP_FPM}
        return Setting(effect.name, now.get(effect.name, effect.value))

    def can_read_back(self, effect: Effect, facts: Facts) -> bool:
        return effect.name != SERVICE

    def malformed(self, effect: Effect) -> Iterable[str]:
        is_sound = _VALUES.get(effect.name, "") == effect.value
        return () if is_sound else (f"{effect.name!r} is no part of the move to event",)

    def settings(self, facts: Facts) -> SettingsByScope:
        return {}

    def inputs(self, facts: Facts, *, is_changed: bool) -> Iterable[str]:
        return ()

    def faults(self, facts: Facts) -> Iterable[str]:
        return ()

    def tested_by(self, effect: Effect, facts: Facts) -> Iterable[str]:
        return (APACHE, effect.scope or APACHE)

    def steps(self, effects: Sequence[Effect]) -> Iterable[Step]:
        return ()  # The start's command depends on the host, so it comes with the reloads.

    def reloads(self, effect: Effect, facts: Facts) -> Mapping[str, Activation]:
        pool = {effect.scope: Activation.RELOAD} if effect.name == PHP else {}
        return {APACHE: effect.activate, **pool}

    def confirm(self, effect: Effect, facts: Facts, system: RunningSystem) -> str | None:
        if effect.name == SERVICE and facts.apache.service:
            is_up = any(x.name == effect.scope and known(x.service) for x in facts.fpms)
            return RUNNING if is_up else "stopped"
        return facts.apache.running.get(MPM) if effect.name == MPM else None

    def remember(
        self, effects: Sequence[Effect], facts: Facts, system: RunningSystem
    ) -> dict[str, str]:
        return {}

    def undo(self, step: Step, applied: Applied, system: RunningSystem) -> Step | None:
        name = step.subject
        command = ("systemctl", "stop", name) if _by_systemd(step) else ("service", name, "stop")
        return Step(f"Stop {name}", (command,), Action.STOP_FPM, name, kind=MOVE_KIND)

    def redo(self, step: Step, applied: Applied) -> Step:
        name = step.subject
        by_hand = ("service", name, "start")
        return start_step(name, ("systemctl", "restart", name) if _by_systemd(step) else by_hand)


def _by_systemd(step: Step) -> bool:
    return any(command[0] == "systemctl" for command in step.commands)


SUBSYSTEMS = (
    MoveSubsystem(
        MOVE_KIND,
        "The move",
        in_an_image=True,
        not_in_a_shadow=None,
        drop_in=None,
        is_per_apache=True,
        unset_text="",
    ),
)
