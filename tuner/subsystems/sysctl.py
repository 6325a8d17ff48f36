"""Kernel settings: a line in sysctl.d for the next boot, and `sysctl -w` for now."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from tuner.model.budget import APACHE
from tuner.model.change import Activation
from tuner.model.facts import Facts
from tuner.model.layout import DROP_IN
from tuner.model.plan import Action, Decision, Effect, Step
from tuner.model.setting import Setting
from tuner.subsystems.base import (
    Applied,
    CurrentFiles,
    RunningSystem,
    SettingsByScope,
    Subsystem,
)
from tuner.subsystems.edits import Append, Placed, Placements, Rewrite, Unplaced
from tuner.subsystems.entries import (
    ASSIGNMENT,
    comment,
    entry,
    header,
    not_editable,
    render,
)

KIND = "sysctl"
_OWN_SYSCTLS = "/etc/sysctl."
_SYSCTL_CONF = "/etc/sysctl.conf"
_NAME = re.compile(r"\w+(\.[\w-]+)+")


class SysctlSubsystem(Subsystem):
    def place(self, decisions: Sequence[Decision], facts: Facts, files: CurrentFiles) -> Placements:
        """The administrator's own line is edited; a package's or tuned's is overridden."""
        linux = facts.system.os == "linux"
        appended = []
        for decision in decisions:
            origin = decision.change.current.origin
            own = origin is not None and origin.file.startswith(_OWN_SYSCTLS)
            obstacle = not_editable(origin, facts) if origin else ""
            if origin and own and not obstacle:
                yield Placed(
                    (decision,), Rewrite(origin, ASSIGNMENT, decision.value, "#", comment(decision))
                )
                if decision.value is None:
                    yield from _remove_shadowed(decision, facts)
            elif decision.value is None:
                yield Unplaced(decision, obstacle or f"remove it from {origin}")
            elif origin and origin.file == _SYSCTL_CONF:  # `sysctl --system` reads it last of all.
                yield Unplaced(decision, obstacle)
            else:
                appended.append(decision)
        if appended:
            path = f"/etc/sysctl.d/{DROP_IN}" if linux else _SYSCTL_CONF
            entries = [entry(decision) for decision in appended]
            text = render("sysctl.conf.j2", entries=entries, equals=" = " if linux else "=")
            yield Placed(tuple(appended), Append(path, text, header("#")))

    def read_back(self, effect: Effect, facts: Facts, files: CurrentFiles) -> Setting:
        return facts.sysctls.persisted.get(effect.name, Setting(effect.name))

    def settings(self, facts: Facts) -> SettingsByScope:
        return {"": facts.sysctls.persisted}

    def inputs(self, facts: Facts, *, is_changed: bool) -> Iterable[str]:
        return facts.sysctls.files if is_changed else ()

    def faults(self, facts: Facts) -> Iterable[str]:
        return ()  # A bad line is skipped at boot.

    def tested_by(self, effect: Effect, facts: Facts) -> Iterable[str]:
        return ()

    def steps(self, effects: Sequence[Effect]) -> Iterable[Step]:
        if commands := _writes({x.name: x.value for x in effects}):
            yield Step("Set the kernel's values", commands, Action.SYSCTL)

    def reloads(self, effect: Effect, facts: Facts) -> Mapping[str, Activation]:
        return {APACHE: effect.activate}

    def confirm(self, effect: Effect, facts: Facts, system: RunningSystem) -> str | None:
        return system.sysctl(effect.name)

    def remember(
        self, effects: Sequence[Effect], facts: Facts, system: RunningSystem
    ) -> dict[str, str]:
        return {x.name: live for x in effects if (live := system.sysctl(x.name)) is not None}

    def undo(self, step: Step, applied: Applied, system: RunningSystem) -> Step | None:
        """A value that someone has set since is left."""
        ours = {x.name: (x.value or "").split() for x in applied.effects}
        old = {
            key: value
            for key, value in applied.before.items()
            if (live := system.sysctl(key)) is not None
            and live.split() == ours.get(key) != value.split()
        }
        if not old:
            return None
        return replace(step, title="Restore the kernel's values", commands=_writes(old))

    def redo(self, step: Step, applied: Applied) -> Step:
        commands = _writes({x.name: x.value for x in applied.effects})
        return replace(step, title="Set the kernel's values again", commands=commands)

    def left_by_undo(self, applied: Applied, system: RunningSystem) -> Iterable[str]:
        ours = {x.name: x.value for x in applied.effects}
        for key, before in applied.before.items():
            if (live := system.sysctl(key)) not in (None, before, ours.get(key)):
                yield f"{key} has been set to {live} since, and stays so."

    def malformed(self, effect: Effect) -> Iterable[str]:
        if effect.value is not None and not _NAME.fullmatch(effect.name):
            yield f"{effect.name!r} is not the name of a kernel setting"


def _remove_shadowed(decision: Decision, facts: Facts) -> Placements:
    """Otherwise an earlier line for the same key would take the place of the removed one."""
    for origin in (lost.origin for lost in decision.change.current.shadows):
        if origin.file.startswith(_OWN_SYSCTLS) and not not_editable(origin, facts):
            yield Placed((decision,), Rewrite(origin, ASSIGNMENT, None, "#", ()))


def kernel_values(decisions: Sequence[Decision]) -> dict[str, str]:
    """Those among the decisions, for a container's runtime to set."""
    return {x.target.name: x.value or "" for x in decisions if x.target.kind == KIND}


def _writes(values: Mapping[str, str | None]) -> tuple[tuple[str, ...], ...]:
    return tuple(
        ("sysctl", "-w", f"{k}={value}") for k, value in values.items() if value is not None
    )


SUBSYSTEMS = (
    SysctlSubsystem(
        KIND,
        "Kernel",
        in_an_image=False,
        not_in_a_shadow="kernel settings",
        drop_in=DROP_IN,
        is_per_apache=False,
        unscoped_text="the sysctl files",
        unset_text="the kernel's value",
    ),
)
