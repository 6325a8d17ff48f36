"""A plan as a table of current against recommended, and what is left to do by hand."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from tuner.model.patch import Patch
from tuner.model.plan import Decision, Plan, Step
from tuner.model.units import counted
from tuner.render import summary
from tuner.render.plain import WIDTH, printable, wrap
from tuner.render.style import BOLD, GREEN, paint

_HEADER = ("Setting", "Current", "Recommended", "Needs")
_TITLES = {"apache": "Apache", "php-fpm": "PHP-FPM", "sysctl": "Kernel"}
_MOST_COLUMN = (36, 18, 16)


def change_table(plan: Plan) -> list[str]:
    groups: dict[str, list[tuple[str, ...]]] = {}
    for decision in plan.decisions:
        target = decision.target
        title = f"{_TITLES.get(target.kind, target.kind)} {target.scope}".strip()
        groups.setdefault(title, []).append(_row(decision))
    if not groups:
        return [nothing_to_change(plan)]
    rows = [_HEADER, *(row for group in groups.values() for row in group)]
    widths = [min(most, max(len(row[n]) for row in rows)) for n, most in enumerate(_MOST_COLUMN)]
    lines = [paint(line, BOLD) for line in _lines(_HEADER, widths)]
    for title, group in groups.items():
        lines += [*wrap(title), *(line for row in group for line in _lines(row, widths))]
    return lines


def nothing_to_change(plan: Plan) -> str:
    if plan.unchecked:
        return "Nothing to change in what could be checked."
    return paint("Nothing to change.", GREEN)


def _row(decision: Decision) -> tuple[str, ...]:
    values = (summary.current_text(decision), summary.recommended_text(decision))
    cells = ("  " + decision.target.name, *values, decision.change.activate.value)
    return tuple(map(printable, cells))


def _lines(row: Sequence[str], widths: Sequence[int]) -> list[str]:
    line = "  ".join([*(cell.ljust(width) for cell, width in zip(row, widths)), row[-1]])
    if len(line) <= WIDTH:
        return [line]
    return wrap(f"{row[0].strip()}: {row[1]} → {row[2]} ({row[3]})", "  ", "      ")


def follow_up(plan: Plan, patch: Patch, steps: Sequence[Step]) -> Iterator[str]:
    if steps:
        yield "Once the files are in place:"
    yield from step_lines(steps)
    yield from left_out(plan, patch)


def left_out(plan: Plan, patch: Patch) -> Iterator[str]:
    """Whatever the advice holds that the files do not."""
    if patch.by_hand:
        yield "Not in the files:"
    for each in patch.by_hand:
        target, value = each.decision.target, summary.recommended_text(each.decision)
        scope = f" in {target.scope}" if target.scope else ""
        yield from wrap(f"{target.name} → {value}{scope}: {each.reason}", "  ", "    ")
    risky = sorted({x.rule.id for x in plan.items if x.decisions and not x.planned})
    if risky:
        yield from wrap(f"Left out as risky: {', '.join(risky)}. Add --risky to include it.")
    for conflict in plan.conflicts:
        yield from wrap(
            f"{conflict.target.name} is left alone: {' and '.join(conflict.rules)} disagree."
        )
    for each_rule in plan.crashed:
        yield from wrap(f"Rule {each_rule.rule} failed, which is a bug: {each_rule.reason}")
    if unchecked := len({each.rule for each in plan.unchecked}):
        yield f"{counted(unchecked, 'rule')} could not be checked; `tuner recommend` says why."


def step_lines(steps: Sequence[Step], *, by_hand: bool = True) -> Iterator[str]:
    for number, step in enumerate(steps, 1):
        yield from wrap(step.title, f"  {number}. ", "     ")
        yield from (f"       {printable(shlex.join(command))}" for command in step.commands)
        if by_hand and step.caution:
            yield from wrap(step.caution, "     ")
