"""Makes a page fit a number of lines, by shortening its parts in a given order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass
class Paragraph:
    """Lines that stand together, with an empty line after them."""

    lines: Sequence[str]
    is_shortened: bool = False

    @property
    def height(self) -> int:
        return len(self.lines) + bool(self.lines)


Cut = tuple[Paragraph, Sequence[str]]  # A paragraph, and what may take its place.


def height_of(paragraphs: Iterable[Paragraph]) -> int:
    return sum(x.height for x in paragraphs) - 1


def fit(paragraphs: Sequence[Paragraph], cuts: Iterable[Cut], most_lines: int) -> None:
    """Makes only as many of the cuts as it takes. If all are not enough, the page stays longer."""
    height = height_of(paragraphs)
    for paragraph, lines in cuts:
        if height <= most_lines:
            return
        if len(lines) < len(paragraph.lines):
            height -= paragraph.height
            paragraph.lines, paragraph.is_shortened = lines, True
            height += paragraph.height
