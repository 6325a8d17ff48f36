"""The options of a WSGIDaemonProcess line, each of which is a setting of its own."""

from __future__ import annotations

from collections.abc import Sequence

from tuner.httpd.semantics.wsgi import DIRECTIVE, daemon_groups
from tuner.model.facts import Facts
from tuner.model.plan import Decision, Effect
from tuner.model.setting import Setting
from tuner.subsystems.edits import Placed, Placements, SetOptions, Unplaced
from tuner.subsystems.entries import comment, not_editable


def is_option(scope: str) -> bool:
    return scope.startswith(f"{DIRECTIVE} ")


def place_options(decisions: Sequence[Decision], facts: Facts) -> Placements:
    """A group is defined once, so no later line can set them."""
    by_group: dict[str, list[Decision]] = {}
    for decision in decisions:
        by_group.setdefault(decision.target.scope, []).append(decision)
    for own in by_group.values():
        origin = own[0].change.current.origin
        assert origin is not None
        if obstacle := not_editable(origin, facts):
            yield from (Unplaced(decision, obstacle) for decision in own)
        else:
            values = tuple((x.target.name, x.value or "") for x in own)
            notes = tuple(line for x in own for line in comment(x, subject=x.target.name))
            yield Placed(tuple(own), SetOptions(origin, values, notes))


def read_option(effect: Effect, facts: Facts) -> Setting:
    groups = (x for x in daemon_groups(facts.servers) if x.scope == effect.scope)
    return next((group.option(effect.name) for group in groups), Setting(effect.name))
