"""Every kind of setting. Each module named here lists its own in `SUBSYSTEMS`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from tuner.model.errors import InputError
from tuner.model.plan import Effect

if TYPE_CHECKING:
    from tuner.subsystems.base import Subsystem

# Their steps run in this order. The kernel is first: a listener takes its queue length as it opens.
MODULES = (
    "sysctl",
    "fstab",
    "systemd",
    "envvars",
    "mpm_move",
    "apache",
    "php_fpm",
    "php_fpm_lane",
    "php_ini",
    "solaris",
    "by_hand",
    "recorder",
)


@cache
def subsystems() -> dict[str, Subsystem]:
    """By kind."""
    found: dict[str, Subsystem] = {}
    for name in MODULES:
        for each in import_module(f"tuner.subsystems.{name}").SUBSYSTEMS:
            if found.setdefault(each.kind, each) is not each:
                raise RuntimeError(f"two subsystems have the kind {each.kind}")
    return found


def subsystem(kind: str) -> Subsystem:
    if kind not in subsystems():
        raise InputError(f"this version of tuner knows no settings of the kind {kind!r}")
    return subsystems()[kind]


def by_subsystem(effects: Sequence[Effect]) -> Iterator[tuple[Subsystem, list[Effect]]]:
    """Each subsystem that has any of these, with its own."""
    present = {subsystem(effect.kind) for effect in effects}
    for each in subsystems().values():
        if each in present:
            yield each, [effect for effect in effects if effect.kind == each.kind]
