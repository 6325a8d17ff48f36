"""Incidents for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.model.finding import Severity
from tuner.model.text import printable, wrap
from tuner.report.colour import BOLD, CYAN, SEVERITY, paint
from tuner.report.incidents import Story, more_text

_LABEL_WIDTH = 9
_MOST_TITLES = 4


def alarm_lines(sentence: str) -> list[str]:
    return [paint(line, SEVERITY[Severity.CRITICAL]) for line in wrap(sentence)]


def story_lines(story: Story) -> Iterator[str]:
    style = SEVERITY[Severity.CRITICAL] if story.is_grave else BOLD
    yield from (paint(line, style) for line in wrap(story.title, hanging="  "))
    for label, text in story.rows:
        yield from wrap(text, f"  {label:{_LABEL_WIDTH}}", " " * (_LABEL_WIDTH + 2))
    yield from ("    " + paint(printable(line), CYAN) for line in story.lines)


def opening_blocks(stories: Sequence[Story]) -> Iterator[list[str]]:
    """The first in full, and the others by their titles, so that the advice is not far below."""
    if stories:
        yield list(story_lines(stories[0]))
    if rest := stories[1:]:
        titles = (line for x in rest[:_MOST_TITLES] for line in wrap(x.title, "  ", "    "))
        yield [*wrap(more_text(rest)), *titles]
