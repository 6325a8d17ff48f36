"""The recorder's own systemd unit. `tuner watch --install-recorder` asks for it, and no rule."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from tuner.model.change import Activation
from tuner.model.evidence import RECORDER_STORE
from tuner.model.facts import Facts
from tuner.model.plan import Action, Decision, Effect, Step
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import known
from tuner.subsystems.base import Applied, CurrentFiles, RunningSystem, SettingsByScope, Subsystem
from tuner.subsystems.edits import Placements, Unplaced

KIND = "recorder"
UNIT = "tuner-recorder.service"
UNIT_FILE = f"/etc/systemd/system/{UNIT}"
# `systemctl enable` would make a link, which the journal cannot keep. This file does the same.
AT_BOOT_FILE = "/etc/systemd/system/multi-user.target.d/tuner-recorder.conf"
INSTALLED = "installed"

_BY_REQUEST = "only `tuner watch --install-recorder` installs the recorder"
_REREAD = ("systemctl", "daemon-reload")
_IF_LOADED = "tuner-recorder.*"  # For a pattern, a unit that systemd has forgotten is no error.
_START = (_REREAD, ("systemctl", "restart", UNIT))
_STOP = (("systemctl", "stop", _IF_LOADED), ("systemctl", "reset-failed", _IF_LOADED), _REREAD)


def installing(*, is_there: bool) -> Effect:
    return Effect(KIND, UNIT, "", INSTALLED if is_there else None, INSTALLED, Activation.RELOAD)


class RecorderSubsystem(Subsystem):
    def place(self, decisions: Sequence[Decision], facts: Facts, files: CurrentFiles) -> Placements:
        for decision in decisions:
            yield Unplaced(decision, _BY_REQUEST)

    def read_back(self, effect: Effect, facts: Facts, files: CurrentFiles) -> Setting:
        if not all(known(files.read_bytes(path)) for path in (UNIT_FILE, AT_BOOT_FILE)):
            return Setting(effect.name)
        return Setting(effect.name, INSTALLED, INSTALLED, Origin(UNIT_FILE, 1))

    def settings(self, facts: Facts) -> SettingsByScope:
        return {}

    def inputs(self, facts: Facts, *, is_changed: bool) -> Iterable[str]:
        return ()

    def can_read_back(self, effect: Effect, facts: Facts) -> bool:
        return False  # It is whole files, and no line's value.

    def malformed(self, effect: Effect) -> Iterable[str]:
        return (_BY_REQUEST,)

    def faults(self, facts: Facts) -> Iterable[str]:
        return ()

    def tested_by(self, effect: Effect, facts: Facts) -> Iterable[str]:
        return ()

    def steps(self, effects: Sequence[Effect]) -> Iterable[Step]:
        yield Step("Start the recorder", _START, Action.RECORDER)

    def reloads(self, effect: Effect, facts: Facts) -> Mapping[str, Activation]:
        return {}

    def confirm(self, effect: Effect, facts: Facts, system: RunningSystem) -> str | None:
        return None  # The unit tries the recorder out before it counts as started.

    def remember(
        self, effects: Sequence[Effect], facts: Facts, system: RunningSystem
    ) -> dict[str, str]:
        return {}

    def undo(self, step: Step, applied: Applied, system: RunningSystem) -> Step | None:
        if _replaced_one(applied):
            return replace(step, title="Start the earlier recorder", commands=_START)
        return replace(step, title="Stop the recorder", commands=_STOP)

    def redo(self, step: Step, applied: Applied) -> Step:
        return replace(step, title="Start the recorder again", commands=_START)

    def left_by_undo(self, applied: Applied, system: RunningSystem) -> Iterable[str]:
        if not _replaced_one(applied):
            yield f"What was recorded stays in {RECORDER_STORE}, and counts until 14 days old."


def _replaced_one(applied: Applied) -> bool:
    return any(effect.was for effect in applied.effects)


SUBSYSTEMS = (
    RecorderSubsystem(
        KIND,
        "The recorder",
        in_an_image=False,
        not_in_a_shadow=None,
        drop_in=None,
        is_per_apache=False,
    ),
)
