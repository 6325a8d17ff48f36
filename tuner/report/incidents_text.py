"""Incidents for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.model.finding import Severity
from tuner.model.text import printable, shortened, wrap
from tuner.report.colour import BOLD, CYAN, SEVERITY, paint
from tuner.report.incidents import Story, more_text

_LABEL_WIDTH = 9


def alarm_lines(sentence: str) -> list[str]:
    return [paint(line, SEVERITY[Severity.CRITICAL]) for line in wrap(sentence)]


def story_lines(story: Story) -> Iterator[str]:
    yield from account_lines(story)
    yield from paste_lines(story)


def account_lines(story: Story, *, in_brief: bool = False) -> Iterator[str]:
    """In brief, each row is cut to a line, but for what to do."""
    style = SEVERITY[Severity.CRITICAL] if story.is_grave else BOLD
    yield from (paint(line, style) for line in wrap(story.title, hanging="  "))
    for row in story.rows:
        label, text = f"  {row[0]:{_LABEL_WIDTH}}", row[1]
        if in_brief and row is not story.rows[-1]:
            yield shortened(label + text)
        else:
            yield from wrap(text, label, " " * len(label))


def paste_lines(story: Story) -> list[str]:
    return ["    " + paint(printable(line), CYAN) for line in story.lines]


def other_incident_lines(rest: Sequence[Story], most_titles: int) -> list[str]:
    """By their titles alone, so that the advice is not far below."""
    titles = [line for x in rest[:most_titles] for line in wrap(x.title, "  ", "    ")]
    return [*wrap(more_text(rest) + (":" if titles else ".")), *titles] if rest else []
