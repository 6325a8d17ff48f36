"""The descriptor limit in the envvars file that apachectl reads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tuner.model.budget import APACHE
from tuner.model.change import Activation
from tuner.model.facts import Facts
from tuner.model.plan import Decision, Effect
from tuner.model.setting import Setting
from tuner.model.unknown import known
from tuner.subsystems.base import (
    CurrentFiles,
    RunningSystem,
    ServerSubsystem,
    SettingsByScope,
)
from tuner.subsystems.edits import Append, Placed, Placements, Rewrite, Unplaced
from tuner.subsystems.entries import (
    comment,
    entry,
    render,
)
from tuner.subsystems.systemd import running_limit


class EnvvarsSubsystem(ServerSubsystem):
    def place(self, decisions: Sequence[Decision], facts: Facts, files: CurrentFiles) -> Placements:
        for decision in decisions:
            origin, path = decision.change.current.origin, decision.target.scope
            if owner := facts.managed.get(path):
                yield Unplaced(decision, f"{path} is managed by {owner}: set it there")
            elif origin and origin.file == path:
                name = rf"[ \t]*(?:export[ \t]+)?{decision.target.name}="
                value = f"'ulimit -n {decision.value}'"
                yield Placed((decision,), Rewrite(origin, name, value, "#", comment(decision)))
            else:
                yield Placed((decision,), Append(path, render("envvars.j2", entry=entry(decision))))

    def read_back(self, effect: Effect, facts: Facts, files: CurrentFiles) -> Setting:
        source = known(facts.apache.open_files)
        return source.setting if source else Setting(effect.name)

    def settings(self, facts: Facts) -> SettingsByScope:
        return {}

    def inputs(self, facts: Facts, *, is_changed: bool) -> Iterable[str]:
        """Every plan rests on it, since the limit bounds the workers."""
        source = known(facts.apache.open_files)
        return [source.file] if source and source.file else ()

    def faults(self, facts: Facts) -> Iterable[str]:
        return ()

    def tested_by(self, effect: Effect, facts: Facts) -> Iterable[str]:
        return (APACHE,)

    def reloads(self, effect: Effect, facts: Facts) -> Mapping[str, Activation]:
        return {APACHE: effect.activate}

    def confirm(self, effect: Effect, facts: Facts, system: RunningSystem) -> str | None:
        is_number = (effect.value or "").isdecimal()
        return running_limit("LimitNOFILE", facts.apache.service) if is_number else None


SUBSYSTEMS = (
    EnvvarsSubsystem(
        "envvars",
        "envvars",
        in_an_image=True,
        not_in_a_shadow=None,
        drop_in=None,
        is_per_apache=False,
        affects_descriptors=True,
    ),
)
