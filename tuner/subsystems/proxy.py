"""Changes one parameter of a mod_proxy line, so that its variables and secrets stay as written."""

from __future__ import annotations

from collections.abc import Sequence

from tuner.model.facts import Facts
from tuner.model.plan import Decision
from tuner.patch.edits import Placed, Placements, Rewrite, Unplaced
from tuner.subsystems.entries import comment, not_editable

PARAMETERS = ("enablereuse", "disablereuse")
_AFTER_VALUE = r"""(?s)[\s>"'].*\Z|\Z"""


def place(decisions: Sequence[Decision], facts: Facts) -> Placements:
    for decision in decisions:
        origin = decision.change.current.origin
        assert origin is not None
        if obstacle := not_editable(origin, facts):
            yield Unplaced(decision, obstacle)
        elif origin.last_line > origin.line:
            yield Unplaced(decision, f"the directive at {origin} continues over several lines")
        else:
            keep = rf"""(?i).*[\s"']{decision.target.name}="""
            edit = Rewrite(origin, keep, decision.value, "#", comment(decision), _AFTER_VALUE)
            yield Placed((decision,), edit)
