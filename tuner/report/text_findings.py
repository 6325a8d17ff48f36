"""A finding for a terminal: with its reasons, or in brief."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from tuner.model.change import Activation, Target
from tuner.model.facts import Facts
from tuner.model.finding import Severity
from tuner.model.plan import Decision, PlannedFinding
from tuner.model.text import WIDTH, printable, shortened, wrap
from tuner.model.units import counted
from tuner.report import summary
from tuner.report.colour import BOLD, DIM, SEVERITY, paint
from tuner.report.table import table_lines

MOST_PLACES = 8  # A finding that repeats further is counted.
MOST_ALIKE = 3  # Findings of one rule and title, with different figures.
_NUMBER_COLUMNS = (3, 4)
_LEAST_CAUSE = 30  # Characters that stay, however long the path before them.


def alike_lines(
    items: Sequence[PlannedFinding], facts: Facts, shown: set[Target], *, in_full: bool
) -> list[str]:
    """Findings of one rule and title. `shown` gathers the settings that have been listed."""
    whole = items if in_full else items[:MOST_ALIKE]
    lines = [x for item in whole for x in ("", *_finding(item, facts, shown, in_full=in_full))]
    rest = items[len(whole) :]
    if rest and rest[0].severity is Severity.CRITICAL:
        lines += ["  Likewise:", *(x for item in rest for x in _case(item, facts))]
    elif rest:
        lines.append(f"  ... and {len(rest)} more like these; see --all.")
    return lines[1:]


def brief_lines(
    items: Sequence[PlannedFinding], facts: Facts, *, is_tight: bool = False
) -> list[str]:
    """What is wrong and what to do, without the reasons. Each critical case keeps its line."""
    first = items[0]
    lines = list(_heading(first))
    is_critical = first.severity is Severity.CRITICAL
    if is_critical and (len(items) > 1 or first.finding.evidence or not first.decisions):
        lines += (x for item in items for x in _case(item, facts, is_tight=is_tight))
        return [*lines, *wrap(" ".join(first.finding.steps[:1]), "  ")]
    finding = first.finding
    if first.command and finding.price and first.is_possible:
        price = finding.price.partition(". ")[0].rstrip(".")
        return [*lines, *wrap(f"The price: {price}.", "  "), *command_lines("   ", first.command)]
    more = f" And {len(items) - 1} more like it." * (len(items) > 1)
    *lines, last = (*lines, *wrap(action_text(first, facts) + more, "  "))
    origin = first.decisions[0].change.current.origin if first.decisions and not more else None
    place = printable(summary.origin_text(origin, facts)) if origin else ""
    return [*lines, _beside(last, place) or last]


def action_text(item: PlannedFinding, facts: Facts) -> str:
    """The first thing to do about it, as a sentence."""
    finding = item.finding
    if item.command and not item.is_possible:
        return f"It cannot be made yet: {finding.obstacle}."
    if item.command:
        return f"Review the remedy: add {summary.remedy_options(item)} to `tuner diff --patch`."
    if item.overruled or finding.obstacle:
        return f"It cannot be changed yet: {item.overruled or finding.obstacle}."
    if item.decisions:
        first, *rest = item.decisions
        more = f", and {counted(len(rest), 'more setting')}" * bool(rest)
        stops = any(x.change.activate is Activation.RESTART for x in item.decisions)
        how = ["by hand"] if first.change.by_hand else ["with --risky"] * item.needs_risky
        how += ["needs a stop and start"] * stops
        scope = first.target.scope
        is_one_of_many = any(x.target.scope != scope for x in rest)
        where = f" in {scope}" * bool(scope and is_one_of_many)
        return f"{_change_text(first)}{where}{more}" + f" ({'; '.join(how)})" * bool(how) + "."
    place = summary.origin_text(finding.evidence[0], facts) if finding.evidence else ""
    return f"{place}: " * bool(place) + " ".join(finding.steps[:1])


def _case(item: PlannedFinding, facts: Facts, *, is_tight: bool = False) -> Iterator[str]:
    """A critical finding's cause, and every line that it names. If tight, the cause is cut."""
    places = [summary.origin_text(x, facts) for x in item.finding.evidence]
    text = item.finding.why
    if item.decisions:
        places.insert(0, summary.place_text(item.decisions[0], facts))
        text = action_text(item, facts)
    first, *others = list(filter(None, places)) or [""]
    text = f"{first}: {text}" if first else text
    if is_tight:
        yield shortened(f"    {text}", keep=len(first) + _LEAST_CAUSE)
    else:
        yield from wrap(text, "    ", "      ")
    if others:
        yield from wrap(f"Also at {', '.join(others)}", "      ")


def _heading(item: PlannedFinding) -> Iterator[str]:
    label = item.severity.value.upper()
    title = wrap(item.finding.title, f"{label} ", "  ")
    tag = f"[{', '.join([item.rule.id, *summary.marks(item)])}]"
    fits = len(title[-1]) + 1 + len(tag) <= WIDTH
    title[0] = paint(label, SEVERITY[item.severity]) + title[0][len(label) :]
    if fits:
        yield from (*title[:-1], f"{title[-1]} {paint(tag, DIM)}")
    else:
        yield from (*title, f"  {paint(tag, DIM)}")


def _finding(
    item: PlannedFinding, facts: Facts, shown: set[Target], *, in_full: bool
) -> Iterator[str]:
    finding, most = item.finding, None if in_full else MOST_PLACES
    yield from _heading(item)
    yield from wrap(finding.why, "  ")
    fresh = [x for x in item.decisions if x.target not in shown]
    shown.update(x.target for x in fresh if item.planned)
    if finding.table:
        header, *rows = finding.table
        table = table_lines([header, *rows[:most]], right=_NUMBER_COLUMNS, indent="    ")
        yield from "\n".join(table).split("\n")
        more = len(rows) - len(rows[:most])
        yield f"    {f'... and {more} more. ' * bool(more)}`tuner diff` has every line."
    listed = [] if finding.table else fresh
    for decision in listed[:most]:
        yield from _change_lines(decision, facts)
    evidence = finding.evidence if item.severity is Severity.CRITICAL else finding.evidence[:most]
    for origin in evidence:
        yield from _place_lines(summary.origin_text(origin, facts), "    ")
    if more := len(listed) - len(listed[:most]) + len(finding.evidence) - len(evidence):
        yield f"    ... and {counted(more, 'more place')}; see --all."
    steps = finding.steps
    for number, step in enumerate(steps[:most], 1):
        lead = f"  {number}. " if len(steps) > 1 else "  "
        yield from wrap(step, lead, " " * len(lead))
    if more := len(steps) - len(steps[:most]):
        yield f"  ... and {counted(more, 'more step')}; see --all."
    if item.decisions and not fresh:
        yield "  The changes above fix this too."
    else:
        yield from wrap(" ".join(summary.remarks(item, facts)), "  ")
    yield from command_lines("   ", summary.offered_command(item, facts))


def _change_text(decision: Decision) -> str:
    old, new = summary.current_text(decision), summary.recommended_text(decision)
    return f"{summary.setting_name(decision)} {old} → {new}"


def _change_lines(decision: Decision, facts: Facts) -> Iterator[str]:
    *lines, last = wrap(_change_text(decision), "    ", "      ")
    place = printable(summary.place_text(decision, facts))
    yield from (paint(line, BOLD) for line in lines)
    if line := _beside(last, place, BOLD):
        yield line
    else:
        yield paint(last, BOLD)
        yield from _place_lines(place, "      ")


def _beside(line: str, place: str, style: str = "") -> str:
    """With the place at the right margin, or nothing if it has no room there."""
    gap = WIDTH - len(line) - len(place)
    if not place or gap < 2:
        return ""
    return f"{paint(line, style) if style else line}{' ' * gap}{paint(place, DIM)}"


def _place_lines(place: str, indent: str) -> Iterator[str]:
    return (paint(line, DIM) for line in wrap(place, indent))


def command_lines(lead: str, command: Sequence[str]) -> Iterator[str]:
    """Wrapped as a shell reads it, so that it can be pasted."""
    line = lead
    for word in map(printable, map(shlex.quote, command)):
        if len(line) + len(word) + 3 > WIDTH:
            yield line + " \\"
            line = " " if lead.strip() else lead + "  "
        line += " " + word
    if command:
        yield line
