"""Makes the files of a plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tuner.model.change import Target
from tuner.model.facts import Facts
from tuner.model.patch import ByHand, FileChange, Patch
from tuner.model.plan import Decision, Plan
from tuner.model.unknown import Fact, Unknown
from tuner.subsystems.base import CurrentFiles
from tuner.subsystems.edits import Append, Overwrite, Placed, Rewrite, StaleError, apply_edits
from tuner.subsystems.registry import subsystem, subsystems

Refusals = dict[Target, str]
GOES_WITH = "it goes with"


def make_patch(
    plan: Plan, facts: Facts, files: CurrentFiles, refused: Mapping[Target, str] | None = None
) -> Patch:
    """`refused` names changes that were tried and would not take effect, with the reasons."""
    refusals = {x.target: x.change.by_hand for x in plan.decisions if x.change.variable}
    refusals.update(refused or {})
    while True:
        _refuse_companions(plan, refusals)
        placeable = [x for x in plan.decisions if x.target not in refusals and not x.change.by_hand]
        changes, failed = _write(placeable, facts, files)
        if not failed:
            break
        refusals.update(failed)
    by_hand = tuple(
        ByHand(each, each.change.by_hand or refusals[each.target])
        for each in plan.decisions
        if each.change.by_hand or each.target in refusals
    )
    snippets = {
        name: text
        for each in subsystems().values()
        for name, text in each.snippets(plan, facts).items()
    }
    return Patch(changes, tuple(placeable), by_hand, snippets)


def _refuse_companions(plan: Plan, refusals: Refusals) -> None:
    """A finding's changes stand or fall together: half a set is worse than none."""
    groups = [[x.target for x in item.decisions] for item in plan.items if item.planned]
    count = 0
    while count != len(refusals):
        count = len(refusals)
        for targets in groups:
            if cause := next((target for target in targets if target in refusals), None):
                for target in targets:
                    refusals.setdefault(target, f"{GOES_WITH} {cause.name}")


def _write(
    decisions: Sequence[Decision], facts: Facts, files: CurrentFiles
) -> tuple[tuple[FileChange, ...], Refusals]:
    failed: Refusals = {}
    by_file: dict[str, list[Placed]] = {}
    for kind in dict.fromkeys(decision.target.kind for decision in decisions):
        own = [x for x in decisions if x.target.kind == kind]
        for result in subsystem(kind).place(own, facts, files):
            if isinstance(result, Placed):
                by_file.setdefault(files.real_path(result.edit.file), []).append(result)
            else:
                failed[result.decision.target] = result.reason
    changes = []
    for path, placed in sorted(by_file.items()):
        change = _edited(path, placed, files)
        if facts.checkout and not facts.checkout.holds(path):
            change = Unknown(f"it belongs in {path}, which is not among these files")
        if isinstance(change, Unknown):
            failed.update({x.target: str(change) for each in placed for x in each.decisions})
        else:
            changes.append(change)
    return tuple(changes), failed


def _edited(path: str, placed: Sequence[Placed], files: CurrentFiles) -> Fact[FileChange]:
    before = files.read_bytes(path)
    if isinstance(before, Unknown):
        return before
    # A file that several virtual hosts include gets the same edit from each of them.
    edits = list(dict.fromkeys(each.edit for each in placed))
    values = {(edit.origin.line, edit.value) for edit in edits if isinstance(edit, Rewrite)}
    if len(values) > len({line for line, _ in values}):
        return Unknown(f"one line of {path} serves several places that need different values")
    can_begin = (isinstance(x, Overwrite) or (isinstance(x, Append) and x.header) for x in edits)
    if before is None and not all(can_begin):
        return Unknown(f"{path} does not exist yet")
    try:
        return FileChange(path, before, apply_edits(before, edits))
    except StaleError:
        return Unknown(f"a line of {path} is not written in a form that tuner can edit")
