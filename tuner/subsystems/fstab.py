"""Mount options: always as a snippet to read, and in /etc/fstab itself only when planned."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tuner.model.facts import Facts
from tuner.model.plan import Decision, Plan
from tuner.model.text import printable
from tuner.model.unknown import known
from tuner.patch.edits import Placed, Placements, Rewrite, Unplaced
from tuner.subsystems.entries import TemplateEntry, comment, not_editable, render

_THREE_FIELDS = r"[ \t]*(?:\S+[ \t]+){3}"
_LAST_FIELDS = r"\s[\s\S]*|\Z"


def place(decisions: Sequence[Decision], facts: Facts) -> Placements:
    for decision in decisions:
        origin = decision.change.current.origin
        obstacle = not_editable(origin, facts) if origin else "it is not in fstab"
        if origin and not obstacle:
            value = _field(decision.value or "")
            edit = Rewrite(origin, _THREE_FIELDS, value, "#", comment(decision), _LAST_FIELDS)
            yield Placed((decision,), edit)
        else:
            yield Unplaced(decision, obstacle)


def snippet(plan: Plan, facts: Facts) -> str:
    lines = {mount.target: mount.fstab for mount in known(facts.mounts) or ()}
    entries = []
    for decision in (x for item in plan.items for x in item.decisions if x.target.kind == "fstab"):
        if line := lines.get(decision.target.scope):
            fields = (line.source, line.target, line.type, decision.value or "")
            text = printable(" ".join(map(_field, fields)))
            name = printable(f"the first four fields of {line.origin}")
            entries.append(TemplateEntry(name, text, comment(decision)))
    return render("fstab.snippet.j2", entries=dict.fromkeys(entries), os=facts.system.os)


def _field(text: str) -> str:
    return re.sub(r"[ \t\n\\]", lambda found: f"\\{ord(found[0]):03o}", text)
