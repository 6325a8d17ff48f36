"""Keeps text from a host as text: no control character reaches a terminal or a comment."""

from __future__ import annotations

import re
import textwrap

WIDTH = 80
_BEFORE_A_UNIT = re.compile(r"(?<=\d) (?=(?:[KMGT]iB|m?s)\b)")


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _escaped(char) for char in text)


def _escaped(char: str) -> str:
    if "\udc80" <= char <= "\udcff":  # A byte that was not UTF-8.
        return f"\\x{ord(char) - 0xDC00:02x}"
    return " " if char == "\t" else char.encode("unicode_escape").decode()


def shortened(text: str, keep: int = 0) -> str:
    """One line of the page's width, or of `keep` characters if that is more."""
    text, most = printable(text), max(WIDTH, keep)
    return text if len(text) <= most else text[: most - 3] + "..."


def wrap(
    text: str,
    indent: str = "",
    hanging: str | None = None,
    width: int = WIDTH,
    *,
    whole_words: bool = False,
) -> list[str]:
    """Fills lines, keeping a number with its unit. With `whole_words`, a long one sticks out."""
    lines = textwrap.wrap(
        _BEFORE_A_UNIT.sub("\0", printable(text)),
        width,
        initial_indent=indent,
        subsequent_indent=indent if hanging is None else hanging,
        break_long_words=not whole_words,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]
