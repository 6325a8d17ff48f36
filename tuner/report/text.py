"""The report for a terminal: 80 columns, read from the top."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from tuner.model.advice import Advice
from tuner.model.budget import Budget, Limit
from tuner.model.change import Target
from tuner.model.facts import Facts
from tuner.model.finding import Severity
from tuner.model.plan import Decision, Plan, PlannedFinding
from tuner.model.text import WIDTH, printable, wrap
from tuner.model.units import counted, format_size
from tuner.model.unknown import Unknown
from tuner.report import summary
from tuner.report.colour import BOLD, CYAN, DIM, GREEN, SEVERITY, paint
from tuner.report.incidents import down_now, stories
from tuner.report.incidents_text import alarm_lines, opening_blocks
from tuner.report.table import table_lines

MOST_PLACES = 8  # A finding that repeats further is counted; `tuner diff` lists every place.
_NUMBER_COLUMNS = (3, 4)
MOST_ALIKE = 3  # Findings of one rule and title, with different figures.
MOST_ROWS = 6
BAR_WIDTH = WIDTH - 4
_FILLS = {"workers": ("█", GREEN), "reserve": ("▒", CYAN), "free": ("·", DIM)}


def text_report(advice: Advice, next_command: Sequence[str]) -> str:
    blocks = [
        alarm_lines(down_now(advice.facts)),
        *opening_blocks(stories(advice.facts.evidence.logs)),
        [
            *(paint(line, BOLD) for line in wrap(summary.host_line(advice))),
            *(line for notice in summary.notices(advice) for line in wrap(notice)),
        ],
        list(_diagnosis(advice)),
        list(_budget(advice)),
        *_findings(advice),
        list(_unchecked(advice)),
        list(_command_lines("Next:", next_command)),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _diagnosis(advice: Advice) -> Iterator[str]:
    if diagnosis := advice.diagnosis:
        style = SEVERITY[Severity.WARNING] if diagnosis.bottleneck else BOLD
        yield from (paint(line, style) for line in wrap(diagnosis.sentence))
        yield from (paint(line, DIM) for line in wrap(summary.confidence_text(advice)))
        yield from wrap(summary.prediction_text(advice))


def _budget(advice: Advice) -> Iterator[str]:
    if not isinstance(advice.budget, Unknown):
        for limit in summary.shown_limits(advice.budget):
            yield from _limit(advice.budget, limit)


def _limit(budget: Budget, limit: Limit) -> Iterator[str]:
    rows = summary.slices(budget, limit)
    total = limit.total_bytes
    changed = any(x.workers != x.consumer.current for x in budget.within(limit))
    title = f"Memory: {format_size(total.value)} ({limit.label}, {total.basis.value})"
    yield paint(title + ", once the advice is followed" * changed, BOLD)
    yield f"  [{_bar(rows, total.value)}]"
    workers = sorted((x for x in rows if x.role == "workers"), key=lambda x: -x.size_bytes)
    worst = {x.consumer.label: summary.worst_case(x) for x in budget.within(limit)}
    for row in workers[:MOST_ROWS]:
        yield from _legend("workers", f"{row.label} {format_size(row.size_bytes)}: {row.detail}")
        yield from wrap(worst[row.label], "    ")
    if rest := workers[MOST_ROWS:]:
        size = format_size(sum(row.size_bytes for row in rest))
        yield from _legend("workers", f"{counted(len(rest), 'more pool')} {size}")
    by_basis: dict[str, list[str]] = {}
    for row in rows:
        if row.explained:
            yield from _legend(
                "reserve", f"{row.label} {format_size(row.size_bytes)}, {row.detail}"
            )
        elif row.role == "reserve" and row.size_bytes:
            by_basis.setdefault(row.detail, []).append(f"{row.label} {format_size(row.size_bytes)}")
    for basis, parts in sorted(by_basis.items(), reverse=True):
        yield from _legend("reserve", f"{basis}: {', '.join(parts)}")


def _legend(role: str, text: str) -> Iterator[str]:
    first, *rest = wrap(text, "    ")
    yield f"  {paint(*_FILLS[role])} {first[4:]}"
    yield from rest


def _bar(rows: Sequence[summary.Slice], total_bytes: int) -> str:
    total_bytes = max(total_bytes, sum(row.size_bytes for row in rows), 1)
    bar, used = "", 0
    for role, (fill, colour) in _FILLS.items():
        size = sum(row.size_bytes for row in rows if row.role == role)
        cells = max(round(size / total_bytes * BAR_WIDTH), 1 if size else 0)
        cells = BAR_WIDTH - used if role == "free" else min(cells, BAR_WIDTH - used)
        bar += paint(fill * cells, colour)
        used += cells
    return bar


def _findings(advice: Advice) -> Iterator[list[str]]:
    alike: dict[tuple[str, str, str], list[PlannedFinding]] = {}
    for item in summary.grouped(advice.plan):
        alike.setdefault((item.severity.value, item.rule.id, item.finding.title), []).append(item)
    harmed = any(x.is_grave for x in stories(advice.facts.evidence.logs))
    if alike and _is_optional(advice.plan) and not harmed:
        checked = " in what could be checked" if advice.plan.unchecked else ""
        yield [paint(f"Nothing needs changing{checked}. The rest is optional.", GREEN)]
    shown: set[Target] = set()
    for items in alike.values():
        for item in items[:MOST_ALIKE]:
            yield list(_finding(item, advice.facts, shown))
        if more := len(items[MOST_ALIKE:]):
            yield wrap(f"... and {more} more like these; --format json has them all.", "  ")
    if not alike:
        yield [paint("No findings." if advice.plan.unchecked else "Nothing to change.", GREEN)]


def _is_optional(plan: Plan) -> bool:
    quiet = all(item.severity is Severity.INFO for item in plan.items)
    return quiet and not (plan.decisions or plan.conflicts or plan.crashed)


def _finding(item: PlannedFinding, facts: Facts, shown: set[Target]) -> Iterator[str]:
    label = item.severity.value.upper()
    title = wrap(item.finding.title, f"{label} ", "  ")
    tag = f"[{', '.join([item.rule.id, *summary.marks(item)])}]"
    fits = len(title[-1]) + 1 + len(tag) <= WIDTH
    title[0] = paint(label, SEVERITY[item.severity]) + title[0][len(label) :]
    yield from title[:-1]
    yield title[-1] + (" " if fits else "\n  ") + paint(tag, DIM)
    yield from wrap(item.finding.why, "  ")
    fresh = [x for x in item.decisions if x.target not in shown]
    shown.update(x.target for x in fresh if item.planned)
    if table := item.finding.table:
        yield from table_lines(table[: MOST_PLACES + 1], right=_NUMBER_COLUMNS, indent="    ")
        more_rows = len(table[MOST_PLACES + 1 :])
        yield f"    {f'... and {more_rows} more. ' * bool(more_rows)}`tuner diff` has every line."
    listed = [] if table else fresh
    for decision in listed[:MOST_PLACES]:
        yield from change_lines(decision, facts)
    for origin in item.finding.evidence[:MOST_PLACES]:
        yield from _place_lines(summary.origin_text(origin, facts), "    ")
    if more := len(listed[MOST_PLACES:]) + len(item.finding.evidence[MOST_PLACES:]):
        yield f"    ... and {counted(more, 'more place')}"
    steps = item.finding.steps
    for number, step in enumerate(steps[: 2 * MOST_PLACES], 1):
        lead = f"  {number}. " if len(steps) > 1 else "  "
        yield from wrap(step, lead, " " * len(lead))
    if item.decisions and not fresh:
        yield "  The changes above mend this too."
    else:
        yield from wrap(" ".join(summary.remarks(item, facts)), "  ")
    yield from _command_lines("   ", item.command)


def change_lines(decision: Decision, facts: Facts) -> Iterator[str]:
    old, new = summary.current_text(decision), summary.recommended_text(decision)
    *lines, last = wrap(f"{summary.setting_name(decision)} {old} → {new}", "    ", "      ")
    place = printable(summary.place_text(decision, facts))
    yield from (paint(line, BOLD) for line in lines)
    if place and len(last) + 2 + len(place) <= WIDTH:
        yield paint(last, BOLD) + " " * (WIDTH - len(last) - len(place)) + paint(place, DIM)
    else:
        yield paint(last, BOLD)
        yield from _place_lines(place, "      ")


def _place_lines(place: str, indent: str) -> Iterator[str]:
    return (paint(line, DIM) for line in wrap(place, indent))


def _unchecked(advice: Advice) -> Iterator[str]:
    for title, lines in summary.caveats(advice).items():
        yield paint(title, BOLD)
        for line in lines[:MOST_PLACES]:
            yield from wrap(line, "  ", "    ")
        if more := len(lines[MOST_PLACES:]):
            yield f"  ... and {more} more; --format json has them all."


def _command_lines(lead: str, command: Sequence[str]) -> Iterator[str]:
    """Wrapped as a shell reads it, so that it can be pasted."""
    line = lead
    for word in map(printable, map(shlex.quote, command)):
        if len(line) + len(word) + 3 > WIDTH:
            yield line + " \\"
            line = " " if lead.strip() else lead + "  "
        line += " " + word
    if command:
        yield line
