"""Mount options: always as a snippet to read, and in /etc/fstab itself only when planned."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from tuner.model.budget import APACHE
from tuner.model.change import Activation, Target
from tuner.model.control import apache_unit
from tuner.model.facts import Facts
from tuner.model.mounts import Mount
from tuner.model.plan import Action, Decision, Effect, Plan, Step
from tuner.model.setting import Setting
from tuner.model.text import printable
from tuner.model.unknown import known
from tuner.subsystems.base import (
    Applied,
    CurrentFiles,
    RunningSystem,
    SettingsByScope,
    Subsystem,
)
from tuner.subsystems.edits import Placed, Placements, Rewrite, Unplaced
from tuner.subsystems.entries import (
    TemplateEntry,
    comment,
    is_plain_path,
    not_editable,
    render,
)

_THREE_FIELDS = r"[ \t]*(?:\S+[ \t]+){3}"
_LAST_FIELDS = r"\s[\s\S]*|\Z"


class FstabSubsystem(Subsystem):
    def place(self, decisions: Sequence[Decision], facts: Facts, files: CurrentFiles) -> Placements:
        for decision in decisions:
            origin = decision.change.current.origin
            obstacle = not_editable(origin, facts) if origin else "it is not in fstab"
            if origin and not obstacle:
                value = _field(decision.value or "")
                edit = Rewrite(origin, _THREE_FIELDS, value, "#", comment(decision), _LAST_FIELDS)
                yield Placed((decision,), edit)
            else:
                yield Unplaced(decision, obstacle)

    def read_back(self, effect: Effect, facts: Facts, files: CurrentFiles) -> Setting:
        mount = _mount(effect.scope, facts)
        if mount is None or mount.fstab is None:
            return Setting(effect.name)
        options = ",".join(mount.fstab.options)
        return Setting(effect.name, options, options, mount.fstab.origin)

    def has_scope(self, effect: Effect, facts: Facts) -> bool:
        return _mount(effect.scope, facts) is not None

    def settings(self, facts: Facts) -> SettingsByScope:
        return {}

    def inputs(self, facts: Facts, *, is_changed: bool) -> Iterable[str]:
        return ()  # The plan holds all of /etc/fstab, and no other file bears on it.

    def faults(self, facts: Facts) -> Iterable[str]:
        return ()

    def tested_by(self, effect: Effect, facts: Facts) -> Iterable[str]:
        return ()

    def steps(self, effects: Sequence[Effect]) -> Iterable[Step]:
        for target in dict.fromkeys(effect.scope for effect in effects):
            yield Step(f"Remount {target}", _remount(target), Action.REMOUNT, target)

    def reloads(self, effect: Effect, facts: Facts) -> Mapping[str, Activation]:
        # PrivateTmp, which the packaged units set, gives Apache a copy of each mount with the
        # options that it had at the start. A remount does not reach that copy.
        has_a_copy = effect.activate is Activation.REMOUNT and apache_unit(facts)
        return {APACHE: Activation.RESTART} if has_a_copy else {}

    def confirm(self, effect: Effect, facts: Facts, system: RunningSystem) -> str | None:
        live = _live_atime(effect.scope, facts)
        return live if "noatime" in (effect.value or "") and live != "noatime" else None

    def remember(
        self, effects: Sequence[Effect], facts: Facts, system: RunningSystem
    ) -> dict[str, str]:
        return {x.scope: live for x in effects if (live := _live_atime(x.scope, facts))}

    def undo(self, step: Step, applied: Applied, system: RunningSystem) -> Step | None:
        """A bare remount would keep the present option, and only `atime` takes noatime off."""
        atime = applied.before.get(step.subject, "relatime")
        return replace(step, commands=_remount(step.subject, "atime", atime))

    def redo(self, step: Step, applied: Applied) -> Step:
        return replace(step, commands=_remount(step.subject))

    def malformed(self, effect: Effect) -> Iterable[str]:
        if not is_plain_path(effect.scope):
            yield f"{effect.scope!r} is not a plain absolute path"

    def snippets(self, plan: Plan, facts: Facts) -> dict[str, str]:
        lines = {mount.target: mount.fstab for mount in known(facts.mounts) or ()}
        entries = []
        for decision in (
            x for item in plan.items for x in item.decisions if x.target.kind == self.kind
        ):
            if line := lines.get(decision.target.scope):
                fields = (line.source, line.target, line.type, decision.value or "")
                text = printable(" ".join(map(_field, fields)))
                name = printable(f"the first four fields of {line.origin}")
                entries.append(TemplateEntry(name, text, comment(decision)))
        snippet = render("fstab.snippet.j2", entries=dict.fromkeys(entries), os=facts.system.os)
        return {"fstab.snippet": snippet}

    def setting_name(self, target: Target) -> str:
        return f"{target.scope} options"


def _mount(target: str, facts: Facts) -> Mount | None:
    return next((mount for mount in known(facts.mounts) or () if mount.target == target), None)


def _live_atime(target: str, facts: Facts) -> str | None:
    mount = _mount(target, facts)
    options = known(mount.options) if mount else None
    return (
        next((x for x in ("noatime", "relatime") if x in options), "strictatime")
        if options
        else None
    )


def _remount(target: str, *options: str) -> tuple[tuple[str, ...]]:
    return (("mount", "-o", ",".join(("remount", *options)), target),)


def _field(text: str) -> str:
    return re.sub(r"[ \t\n\\]", lambda found: f"\\{ord(found[0]):03o}", text)


SUBSYSTEMS = (
    FstabSubsystem(
        "fstab",
        "fstab",
        in_an_image=False,
        not_in_a_shadow="mount options",
        drop_in=None,
        is_per_apache=False,
    ),
)
