"""Puts kernel settings and service limits where they win."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from tuner.model.facts import Facts
from tuner.model.plan import Decision
from tuner.patch.edits import Append, Placed, Placements, Rewrite, Unplaced
from tuner.subsystems.entries import DROP_IN, comment, entry, header, not_editable, render

_KEY = r"[^=\n]+=[ \t]*"
_OWN_SYSCTLS = "/etc/sysctl."
_SYSCTL_CONF = "/etc/sysctl.conf"


def place_sysctls(decisions: Sequence[Decision], facts: Facts) -> Placements:
    """The administrator's own line is edited; a package's or tuned's is overridden."""
    linux = facts.system.os == "linux"
    appended = []
    for decision in decisions:
        origin = decision.change.current.origin
        own = origin is not None and origin.file.startswith(_OWN_SYSCTLS)
        obstacle = not_editable(origin, facts) if origin else ""
        if origin and own and not obstacle:
            yield Placed((decision,), Rewrite(origin, _KEY, decision.value, "#", comment(decision)))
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


def _remove_shadowed(decision: Decision, facts: Facts) -> Placements:
    """Otherwise an earlier line for the same key would take the place of the removed one."""
    for origin in (lost.origin for lost in decision.change.current.shadows):
        if origin.file.startswith(_OWN_SYSCTLS) and not not_editable(origin, facts):
            yield Placed((decision,), Rewrite(origin, _KEY, None, "#", ()))


def place_unit_limits(decisions: Sequence[Decision], facts: Facts) -> Placements:
    appended: dict[str, list[Decision]] = {}
    for decision in decisions:
        origin = decision.change.current.origin
        in_drop_in = origin is not None and posixpath.dirname(origin.file).endswith(".service.d")
        if not (origin and in_drop_in and posixpath.basename(origin.file) >= DROP_IN):
            appended.setdefault(decision.target.scope, []).append(decision)
        elif obstacle := not_editable(origin, facts):
            yield Unplaced(decision, obstacle)
        else:
            yield Placed((decision,), Rewrite(origin, _KEY, decision.value, "#", comment(decision)))
    for unit, group in appended.items():
        text = render("service-limits.conf.j2", entries=[entry(decision) for decision in group])
        path = f"/etc/systemd/system/{unit}.d/{DROP_IN}"
        yield Placed(tuple(group), Append(path, text, header("#")))


def place_envvars(decisions: Sequence[Decision], facts: Facts) -> Placements:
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
