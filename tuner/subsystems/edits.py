"""Edits by line, which keep every other byte, the encoding and the line ends of a file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Union

from tuner.model.plan import Decision
from tuner.model.setting import Origin

COMMENT_TAG = "tuner:"
_BOM = "\ufeff"
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
# With its quotes. A backslash at the end of a line is no part of one.
_WORD = r"""(?:"(?:\\.|[^"])*"|'(?:\\.|[^'])*'|(?!\\\r?\n)\S)+"""
_OWN_COMMENT = re.compile(rf"\s*[#;] {COMMENT_TAG} ")
_NOTE = re.compile(rf"\s*[#;] {COMMENT_TAG} busy worker of ")


@dataclass(frozen=True)
class Rewrite:
    """Gives a line a new value, or comments it out, under a comment."""

    origin: Origin
    keep: str  # A pattern for the start of the line, up to the value.
    value: str | None
    mark: str  # The file's comment character.
    comment: tuple[str, ...]
    tail: str = r"\s*\Z"  # A pattern for what follows the value, and stays.
    lead: str = ""  # What to start the line with where `keep` does not match.

    @property
    def file(self) -> str:
        return self.origin.file


@dataclass(frozen=True)
class SetOptions:
    """Gives `name=value` words of an Apache directive new values, and adds those that it lacks."""

    origin: Origin
    values: tuple[tuple[str, str], ...]
    comment: tuple[str, ...]

    @property
    def file(self) -> str:
        return self.origin.file


@dataclass(frozen=True)
class Insert:
    file: str
    before_line: int
    text: str
    indent: str = ""  # On top of that line's own.


@dataclass(frozen=True)
class Append:
    file: str
    text: str
    header: str = ""  # For a new file. Without one, the file must exist.


@dataclass(frozen=True)
class Overwrite:
    """Writes a file of tuner's own whole, whether or not it exists."""

    file: str
    text: str


Edit = Union[Rewrite, SetOptions, Insert, Append, Overwrite]


@dataclass(frozen=True)
class Placed:
    decisions: tuple[Decision, ...]
    edit: Edit


@dataclass(frozen=True)
class Unplaced:
    decision: Decision
    reason: str


Placements = Iterator[Union[Placed, Unplaced]]


class StaleError(Exception):
    """The file no longer has the line that the plan names."""


def apply_edits(before: bytes | None, edits: Sequence[Edit]) -> bytes:
    text = (before or b"").decode("utf-8", "surrogateescape")
    bom = _BOM if text.startswith(_BOM) else ""
    lines = _LINE.findall(text[len(bom) :])
    end = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    above = [""] * len(lines)
    body = list(lines)
    for edit in edits:
        if isinstance(edit, Rewrite):
            _rewrite(edit, lines, body, end)
        elif isinstance(edit, SetOptions):
            _set_options(edit, lines, body, end)
        elif isinstance(edit, Insert):
            at = _above_own_comments(lines, _index(edit.before_line, lines))
            indent = _indent(lines[edit.before_line - 1]) + edit.indent
            above[at] += _joined((indent + line for line in edit.text.split("\n")[:-1]), end)
    text = "".join(new + old for new, old in zip(above, body))
    for edit in edits:
        if isinstance(edit, Overwrite):
            text = edit.text
        elif isinstance(edit, Append):
            text = text or edit.header.replace("\n", end)
            # The blank line also ends a last line that would continue into ours.
            text += "" if not text else end if text.endswith("\n") else end * 2
            text += edit.text.replace("\n", end)
    return (bom + text).encode("utf-8", "surrogateescape")


def _rewrite(edit: Rewrite, lines: list[str], body: list[str], end: str) -> None:
    first = _index(edit.origin.line, lines)
    last = _index(edit.origin.last_line or edit.origin.line, lines)
    indent = _indent(lines[first])
    comment = [f"{indent}{edit.mark} {line}" for line in edit.comment]
    # An earlier run's comment describes the old value. Its measurement stays until replaced.
    keeps_note = not any(_NOTE.match(line) for line in comment)
    for index in range(_above_own_comments(lines, first), first):
        body[index] = lines[index] if keeps_note and _NOTE.match(lines[index]) else ""
    if edit.value is None:
        new = "".join(f"{edit.mark} {line}" for line in lines[first : last + 1])
    else:
        kept = re.match(edit.keep, lines[first])
        if kept is None and not edit.lead:
            raise StaleError
        tail = re.compile(edit.tail).search(
            lines[last], kept.end() if kept and first == last else 0
        )
        new = (kept[0] if kept else indent + edit.lead) + edit.value + (tail[0] if tail else end)
        if "${" in lines[first] and "${" not in new:  # So that nobody edits it in vain.
            replaced = lines[first].strip().rstrip("\\")
            comment.append(f"{indent}{edit.mark} {COMMENT_TAG} No longer a variable: {replaced}")
    body[first : last + 1] = [_joined(comment, end) + new] + [""] * (last - first)


def _set_options(edit: SetOptions, lines: list[str], body: list[str], end: str) -> None:
    first = _index(edit.origin.line, lines)
    last = _index(edit.origin.last_line or edit.origin.line, lines)
    text, notes = "".join(lines[first : last + 1]), list(edit.comment)
    for name, value in edit.values:
        words = list(re.finditer(_WORD, text))
        own = [x for x in words[2:] if x[0].lstrip("\"'").startswith(f"{name}=")]
        if not words:
            raise StaleError
        if own:
            text = f"{text[: own[-1].start()]}{name}={value}{text[own[-1].end() :]}"
            notes += [f"{COMMENT_TAG} No longer a variable: {own[-1][0]}"] * ("${" in own[-1][0])
        else:
            text = f"{text[: words[-1].end()]} {name}={value}{text[words[-1].end() :]}"
    keeps_note = not any(_NOTE.match(f"# {line}") for line in notes)
    for index in range(_above_own_comments(lines, first), first):
        body[index] = lines[index] if keeps_note and _NOTE.match(lines[index]) else ""
    comment = _joined((f"{_indent(lines[first])}# {line}" for line in notes), end)
    body[first : last + 1] = [comment + text] + [""] * (last - first)


def _index(line: int, lines: list[str]) -> int:
    if not 1 <= line <= len(lines):
        raise StaleError
    return line - 1


def _above_own_comments(lines: list[str], index: int) -> int:
    while index and _OWN_COMMENT.match(lines[index - 1]):
        index -= 1
    return index


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _joined(lines: Iterable[str], end: str) -> str:
    return "".join(line + end for line in lines)
