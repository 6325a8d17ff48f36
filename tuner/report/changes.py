"""A plan as a table of current against recommended, and what is left to do by hand."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.model.patch import Patch
from tuner.model.plan import Decision, Plan, Step
from tuner.model.text import WIDTH, printable, wrap
from tuner.model.units import counted
from tuner.report import summary
from tuner.report.colour import BOLD, GREEN, paint
from tuner.report.table import GAP, Row, table_lines
from tuner.subsystems.registry import subsystem

_HEADER = ("Setting", "Current", "Recommended", "Needs")


def change_table(plan: Plan) -> list[str]:
    groups: dict[str, list[Row]] = {}
    for decision in plan.decisions:
        target = decision.target
        title = f"{subsystem(target.kind).title} {target.scope}".strip()
        groups.setdefault(title, []).append(_row(decision))
    if not groups:
        return [nothing_to_change(plan)]
    rows = _fitting({row for group in groups.values() for row in group})
    header, *texts = table_lines([_HEADER, *rows], indent="")
    drawn = dict(zip(rows, texts))
    lines = [paint(header, BOLD)]
    for title, group in groups.items():
        lines += wrap(title, whole_words=True)
        for row in group:
            lines += [drawn[row]] if row in drawn else _sentence(row)
    return lines


def nothing_to_change(plan: Plan) -> str:
    if plan.unchecked:
        return "Nothing to change in what could be checked."
    return paint("Nothing to change.", GREEN)


def _row(decision: Decision) -> Row:
    values = (summary.current_text(decision), summary.recommended_text(decision))
    cells = ("  " + decision.target.name, *values, decision.change.activate.value)
    return tuple(map(printable, cells))


def _fitting(rows: set[Row]) -> list[Row]:
    """Those that can share columns within the page's width, taking the shortest first."""
    widths, fitting = list(map(len, _HEADER)), []
    for row in sorted(rows, key=lambda row: (sum(map(len, row)), row)):
        wider = list(map(max, widths, map(len, row)))
        if sum(wider) + GAP * (len(wider) - 1) <= WIDTH:
            widths = wider
            fitting.append(row)
    return fitting


def _sentence(row: Row) -> list[str]:
    name, current, recommended, needs = row
    text = f"{name.strip()}: {current} → {recommended} ({needs})"
    return wrap(text, "  ", "      ", whole_words=True)


def follow_up(plan: Plan, patch: Patch, steps: Sequence[Step]) -> Iterator[str]:
    if steps:
        yield "Once the files are in place:"
    yield from step_lines(steps)
    yield from left_out(plan, patch)


def left_out(plan: Plan, patch: Patch) -> Iterator[str]:
    """Whatever the advice holds that the files do not."""
    yield from (line for note in patch.notes for line in wrap(note, "", "  "))
    if patch.by_hand:
        yield "Not in the files:"
    alike: dict[tuple[str, str], list[str]] = {}
    for each in patch.by_hand:
        target, value = each.decision.target, summary.recommended_text(each.decision)
        alike.setdefault((target.scope, each.reason), []).append(f"{target.name} → {value}")
    for (scope, reason), changes in alike.items():
        where = f" in {scope}" * bool(scope)
        yield from wrap(f"{', '.join(changes)}{where}: {reason}", "  ", "    ")
    risky = sorted({x.rule.id for x in plan.items if x.needs_risky})
    if risky:
        yield from wrap(f"Left out as risky: {', '.join(risky)}. Add --risky to include it.")
    if tidy := sorted({x.rule.id for x in plan.items if x.waits_for_a_restart}):
        yield from wrap(f"Left out as not worth a stop and start: {', '.join(tidy)}.")
    if offered := sorted({summary.remedy_options(x) for x in plan.items if x.command}):
        yield from wrap(f"Remedies are left out unless you name them: {', or '.join(offered)}.")
    for conflict in plan.conflicts:
        yield from wrap(
            f"{conflict.target.name} is left alone: {' and '.join(conflict.rules)} disagree."
        )
    for each_rule in plan.crashed:
        yield from wrap(f"Rule {each_rule.rule} failed, which is a bug: {each_rule.reason}")
    if unchecked := len({each.rule for each in plan.unchecked}):
        count = counted(unchecked, "rule")
        yield f"{count} could not be checked; `tuner recommend --all` says why."


def step_lines(steps: Sequence[Step], *, by_hand: bool = True) -> Iterator[str]:
    for number, step in enumerate(steps, 1):
        yield from wrap(step.title, f"  {number}. ", "     ")
        yield from (f"       {printable(line)}" for line in step.shell_lines)
        if by_hand and step.caution:
            yield from wrap(step.caution, "     ")
