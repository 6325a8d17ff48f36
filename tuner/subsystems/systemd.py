"""The limits of a systemd service, in a drop-in of its unit."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping, Sequence

from tuner.model.change import Activation
from tuner.model.facts import Facts
from tuner.model.layout import DROP_IN
from tuner.model.plan import Action, Decision, Effect, Step
from tuner.model.process import Service, Unit
from tuner.model.setting import Setting
from tuner.model.unknown import known
from tuner.subsystems.base import (
    Applied,
    CurrentFiles,
    RunningSystem,
    SettingsByScope,
    Subsystem,
    server_of,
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


class SystemdSubsystem(Subsystem):
    def place(self, decisions: Sequence[Decision], facts: Facts, files: CurrentFiles) -> Placements:
        appended: dict[str, list[Decision]] = {}
        for decision in decisions:
            origin = decision.change.current.origin
            in_drop_in = origin is not None and posixpath.dirname(origin.file).endswith(
                ".service.d"
            )
            if not (origin and in_drop_in and posixpath.basename(origin.file) >= DROP_IN):
                appended.setdefault(decision.target.scope, []).append(decision)
            elif obstacle := not_editable(origin, facts):
                yield Unplaced(decision, obstacle)
            else:
                yield Placed(
                    (decision,), Rewrite(origin, ASSIGNMENT, decision.value, "#", comment(decision))
                )
        for unit, group in appended.items():
            text = render("service-limits.conf.j2", entries=[entry(decision) for decision in group])
            path = f"/etc/systemd/system/{unit}.d/{DROP_IN}"
            yield Placed(tuple(group), Append(path, text, header("#")))

    def read_back(self, effect: Effect, facts: Facts, files: CurrentFiles) -> Setting:
        unit, _ = _unit_and_service(effect.scope, facts)
        return (unit.settings.get(effect.name) if unit else None) or Setting(effect.name)

    def has_scope(self, effect: Effect, facts: Facts) -> bool:
        return _unit_and_service(effect.scope, facts)[0] is not None

    def settings(self, facts: Facts) -> SettingsByScope:
        units = (facts.apache.unit, *(fpm.unit for fpm in facts.fpms))
        return {unit.name: unit.settings for unit in units if unit}

    def inputs(self, facts: Facts, *, is_changed: bool) -> Iterable[str]:
        return facts.apache.unit.files if facts.apache.unit and is_changed else ()

    def faults(self, facts: Facts) -> Iterable[str]:
        return ()  # systemd skips a line that it cannot read.

    def tested_by(self, effect: Effect, facts: Facts) -> Iterable[str]:
        return ()

    def steps(self, effects: Sequence[Effect]) -> Iterable[Step]:
        reread = ("systemctl", "daemon-reload")
        yield Step("Have systemd read the new limits", (reread,), Action.DAEMON_RELOAD)

    def reloads(self, effect: Effect, facts: Facts) -> Mapping[str, Activation]:
        if effect.name == "OOMPolicy":  # systemd acts on it itself, once it has read it.
            return {}
        return {server_of(effect.scope, facts): effect.activate}

    def confirm(self, effect: Effect, facts: Facts, system: RunningSystem) -> str | None:
        _, service = _unit_and_service(effect.scope, facts)
        return running_limit(effect.name, service) if (effect.value or "").isdecimal() else None

    def remember(
        self, effects: Sequence[Effect], facts: Facts, system: RunningSystem
    ) -> dict[str, str]:
        return {}

    def undo(self, step: Step, applied: Applied, system: RunningSystem) -> Step | None:
        return step  # It reads whichever files are there.

    def redo(self, step: Step, applied: Applied) -> Step:
        return step


def _unit_and_service(name: str, facts: Facts) -> tuple[Unit | None, Service | None]:
    servers = [(facts.apache.unit, facts.apache.service)]
    servers += ((fpm.unit, known(fpm.service)) for fpm in facts.fpms)
    return next(
        ((unit, service) for unit, service in servers if unit and unit.name == name), (None, None)
    )


def running_limit(name: str, service: Service | None) -> str | None:
    """What the service runs with, by systemd's name for the limit."""
    limits, cgroup = (known(service.limits), known(service.cgroup)) if service else (None, None)
    value = None
    if name == "LimitNOFILE" and limits:
        value = limits.open_files
    elif name == "LimitNPROC" and limits:
        value = limits.processes
    elif name == "TasksMax" and cgroup and cgroup.tasks and cgroup.tasks.path == cgroup.path:
        value = cgroup.tasks.value
    return str(value) if value else None


SUBSYSTEMS = (
    SystemdSubsystem(
        "systemd",
        "systemd",
        in_an_image=False,
        not_in_a_shadow=None,
        drop_in=DROP_IN,
        is_per_apache=False,
        affects_descriptors=True,
    ),
)
