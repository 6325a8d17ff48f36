"""Every tunable that a line of a file can set, under the name that a change gives it."""

from __future__ import annotations

from tuner.model.change import Target
from tuner.model.facts import Facts
from tuner.model.setting import Setting
from tuner.subsystems.registry import subsystems


def named_settings(facts: Facts) -> dict[Target, Setting]:
    return {
        Target(kind, name, scope): setting
        for kind, owner in sorted(subsystems().items())
        for scope, settings in owner.settings(facts).items()
        for name, setting in settings.items()
    }


def setting_label(name: str, scope: str) -> str:
    return f"{name} in {scope}" if scope else name


def same_value(one: str, other: str | None) -> bool:
    return other is not None and one.lower().split() == other.lower().split()
