"""The report as Markdown, for a ticket or a wiki."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from tuner.model.advice import Advice
from tuner.model.facts import Facts
from tuner.model.plan import PlannedFinding
from tuner.model.text import printable
from tuner.model.units import format_size
from tuner.model.unknown import known
from tuner.report import summary
from tuner.report.incidents import down_now, stories

_SPECIAL = re.compile(r"[\\`*\[\]<>|&~]|(?<!\w)_|_(?!\w)|^[#+-]")


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(text))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([escape(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown_report(advice: Advice, next_command: Sequence[str]) -> str:
    blocks = [f"# {escape(summary.host_line(advice))}", *map(escape, summary.notices(advice))]
    if advice.diagnosis:
        blocks.insert(
            1, f"**{escape(advice.diagnosis.sentence)}** {escape(summary.confidence_text(advice))}"
        )
        blocks.insert(2, escape(summary.prediction_text(advice)))
    blocks[1:1] = _incidents(advice.facts)
    budget, plan = known(advice.budget), advice.plan
    for limit in summary.shown_limits(budget) if budget else ():
        assert budget is not None
        rows = [
            (x.label, format_size(x.size_bytes), x.detail) for x in summary.slices(budget, limit)
        ]
        blocks.append(f"## Memory: {summary.figure_text(limit.total_bytes)}, {limit.label}")
        blocks.append(table(("Use", "Size", "Basis"), rows))
    blocks.append("## Findings" if plan.items else f"## {summary.no_findings_text(plan)}")
    for item in summary.grouped(plan):
        blocks.extend(_finding(item, advice.facts))
    for title, lines in summary.caveats(advice).items():
        blocks += [f"## {title}", "\n".join(f"- {escape(line)}" for line in lines)]
    if next_command:
        blocks += ["## Next", f"    {printable(shlex.join(next_command))}"]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _incidents(facts: Facts) -> Iterator[str]:
    if alarm := down_now(facts):
        yield f"**{escape(alarm)}**"
    told = stories(facts.evidence.logs, facts)
    for story in told:
        yield f"## {escape(story.title)}"
        yield from (f"**{label}:** {escape(text)}" for label, text in story.rows)
        yield "\n".join(f"    {printable(line)}" for line in story.lines)
    yield "## The server" * bool(told)


def _finding(item: PlannedFinding, facts: Facts) -> Iterator[str]:
    tags = ", ".join([f"`{item.rule.id}`", *summary.marks(item)])
    yield f"### {item.severity.value.title()}: {escape(item.finding.title)} ({tags})"
    yield escape(item.finding.why)
    if item.finding.table:
        yield table(item.finding.table[0], item.finding.table[1:])
    if item.decisions:
        yield table(summary.CHANGE_HEADER, summary.change_rows(item, facts))
    yield "\n".join(f"- {escape(summary.origin_text(x, facts))}" for x in item.finding.evidence)
    yield "\n".join(f"{n}. {escape(step)}" for n, step in enumerate(item.finding.steps, 1))
    remarks = list(summary.remarks(item, facts))
    if item.decisions or item.overruled:
        remarks.append(f"Risk: {item.rule.risk}")
    yield escape(" ".join(remarks))
    command = summary.command_text(item, facts)
    yield f"    {command}" * bool(command)
