"""The settings of PHP-FPM's pools."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import groupby

from tuner.model.change import Activation
from tuner.model.facts import Facts
from tuner.model.layout import DROP_IN
from tuner.model.php import Fpm, Pool
from tuner.model.plan import Decision, Effect
from tuner.model.setting import Setting
from tuner.model.unknown import known
from tuner.subsystems.base import (
    CurrentFiles,
    RunningSystem,
    ServerSubsystem,
    SettingsByScope,
    server_of,
)
from tuner.subsystems.edits import Append, Insert, Placed, Placements, Rewrite, Unplaced
from tuner.subsystems.entries import (
    TemplateEntry,
    comment,
    entry,
    header,
    not_editable,
    render,
)

INI_KEYS = ("memory_limit",)
KEY = r"[ \t]*[^=\s]+[ \t]*=[ \t]*"
TRAILING_COMMENT = r"(?:[ \t]*;.*)?\s*\Z"


class PhpFpmSubsystem(ServerSubsystem):
    def place(self, decisions: Sequence[Decision], facts: Facts, files: CurrentFiles) -> Placements:
        pools = facts.derived(pools_by_key)
        in_order = sorted(decisions, key=lambda decision: decision.target.scope)
        for key, group in groupby(in_order, key=lambda decision: decision.target.scope):
            yield from _place_pool(list(group), *pools[key], facts)

    def read_back(self, effect: Effect, facts: Facts, files: CurrentFiles) -> Setting:
        found = facts.derived(pools_by_key).get(effect.scope)
        return found[1].setting(effect.name) if found else Setting(effect.name)

    def has_scope(self, effect: Effect, facts: Facts) -> bool:
        return effect.scope in facts.derived(pools_by_key)

    def settings(self, facts: Facts) -> SettingsByScope:
        return {
            f"{fpm.name}/{pool.name}": pool.settings
            for fpm in facts.fpms
            for pool in known(fpm.pools) or ()
        }

    def inputs(self, facts: Facts, *, is_changed: bool) -> Iterable[str]:
        """Every plan rests on them, since the pools share memory with Apache."""
        return (path for fpm in facts.fpms for path in fpm.files)

    def faults(self, facts: Facts) -> Iterable[str]:
        return (x.cause for fpm in facts.fpms for x in fpm.problems if x.fatal)

    def tested_by(self, effect: Effect, facts: Facts) -> Iterable[str]:
        return (server_of(effect.scope, facts),)

    def reloads(self, effect: Effect, facts: Facts) -> Mapping[str, Activation]:
        return {server_of(effect.scope, facts): effect.activate}

    def confirm(self, effect: Effect, facts: Facts, system: RunningSystem) -> str | None:
        return None  # A running master shows none of its settings.


def pools_by_key(facts: Facts) -> dict[str, tuple[Fpm, Pool]]:
    return {
        f"{fpm.name}/{pool.name}": (fpm, pool)
        for fpm in facts.fpms
        for pool in known(fpm.pools) or ()
    }


def _place_pool(decisions: Sequence[Decision], fpm: Fpm, pool: Pool, facts: Facts) -> Placements:
    """A drop-in spares the packaged `www.conf`.

    Other pools come and go, and a drop-in that outlived its pool would stop PHP-FPM from
    starting. They are edited in their own files.
    """
    drop_in = _drop_in(fpm) if pool.name == "www" else None
    anchor = pool.setting("pm.max_children").origin
    appended = []
    for decision in decisions:
        origin = decision.change.current.origin
        is_ini = decision.target.name in INI_KEYS
        if is_ini and origin and origin.file not in fpm.files:
            origin = None  # php.ini serves every pool, so the pool gets a line of its own.
        # Of two such lines in a pool the first wins, so a drop-in cannot beat one.
        beaten = origin is None or (not is_ini and _is_before(origin.file, drop_in or ""))
        if drop_in and beaten and decision.value is not None:
            appended.append(decision)
        elif obstacle := not_editable(origin or anchor or pool.origin, facts):
            yield Unplaced(decision, obstacle)
        elif origin:
            edit = Rewrite(origin, KEY, decision.value, ";", comment(decision), TRAILING_COMMENT)
            yield Placed((decision,), edit)
        elif anchor:
            text = render("php-fpm.conf.j2", pool=None, entries=[_entry(decision)])
            yield Placed((decision,), Insert(anchor.file, anchor.line, text))
        else:
            yield Unplaced(decision, f"pool {pool.name} has no pm.max_children to put it beside")
    if drop_in and appended:
        text = render("php-fpm.conf.j2", pool=pool.name, entries=[_entry(x) for x in appended])
        yield Placed(tuple(appended), Append(drop_in, text, header(";")))


def _entry(decision: Decision) -> TemplateEntry:
    plain = entry(decision)
    is_ini = plain.name in INI_KEYS
    return replace(plain, name=f"php_admin_value[{plain.name}]") if is_ini else plain


def _drop_in(fpm: Fpm) -> str | None:
    for pattern in reversed(fpm.include_patterns):
        directory, names = posixpath.split(pattern)
        if fnmatchcase(DROP_IN, names) and not set(directory) & set("*?["):
            return posixpath.join(directory, DROP_IN)
    return None


def _is_before(path: str, drop_in: str) -> bool:
    """The main file may go on after its include, so only a sibling is sure to be read first."""
    return posixpath.dirname(path) == posixpath.dirname(drop_in) and path < drop_in


SUBSYSTEMS = (
    PhpFpmSubsystem(
        "php-fpm",
        "PHP-FPM",
        in_an_image=True,
        not_in_a_shadow=None,
        drop_in=DROP_IN,
        is_per_apache=False,
    ),
)
