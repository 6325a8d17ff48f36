"""A file's bytes as the lines that httpd acts on: joined, trimmed and without comments."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Optional

from tuner.host.base import decode
from tuner.httpd.syntax.limits import MAX_LINE_BYTES, MAX_LINES
from tuner.httpd.syntax.words import SPACE
from tuner.model.errors import InputError
from tuner.model.setting import Origin

_SNIFF_BYTES = 1024


class ConfigLine(NamedTuple):
    text: str
    file: str
    first: int
    last: int
    via: tuple[Origin, ...] = ()
    doubt: Optional[str] = None

    @property
    def origin(self) -> Origin:
        return Origin(self.file, self.first, self.last, self.via)

    def error(self, cause: str) -> InputError:
        return InputError(cause, self.file, self.first)


def decode_file(data: bytes, windows: bool = False) -> tuple[str | None, str | None]:
    """The text, or None for a binary file; and why httpd would refuse its encoding, if so."""
    if data.startswith(codecs.BOM_UTF8):
        cause = "the file begins with a byte-order mark; save it as UTF-8 without one"
        return decode(data[len(codecs.BOM_UTF8) :]), None if windows else cause
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        cause = "the file is UTF-16; save it as UTF-8 without a byte-order mark"
        return data.decode("utf-16", "replace"), cause
    if b"\0" in data[:_SNIFF_BYTES].rstrip(b"\0"):
        return None, "this is not a text file"
    return decode(data), None


def split_lines(text: str, file: str) -> list[ConfigLine]:
    if text.count("\n") > MAX_LINES:
        raise InputError(f"the file passes the limit of {MAX_LINES:,} lines", file)
    physical = text.split("\n")
    if "\0" in text:
        physical = [line.partition("\0")[0] for line in physical]
    numbered: Iterable[tuple[str, int, int]]
    if "\\\n" in text or "\\\r\n" in text:
        numbered = _joined(physical)
    else:
        numbers = range(1, len(physical) + 1)
        numbered = zip(physical, numbers, numbers)
    new = tuple.__new__  # Twice as fast as calling Line.
    lines = [
        new(ConfigLine, (trimmed, file, first, last, (), None))
        for line, first, last in numbered
        if (trimmed := line.strip(SPACE)) and trimmed[0] != "#"
    ]
    if len(text) > MAX_LINE_BYTES:
        for long in (line for line in lines if len(line.text) > MAX_LINE_BYTES):
            raise long.error(f"the line passes the limit of {MAX_LINE_BYTES:,} bytes")
    return lines


def _joined(physical: list[str]) -> Iterator[tuple[str, int, int]]:
    """A backslash before a line end joins the next line, even in a comment."""
    *ended, unended = physical
    pending: list[str] = []
    backslashes = 0  # Those that end what is pending: an empty line uses up one more.
    first = 1
    for number, line in enumerate(ended, 1):
        line = line.removesuffix("\r")
        if line.endswith("\\") or (backslashes and not line):
            if body := line.rstrip("\\"):
                pending += ["\\" * backslashes, body]
                backslashes = 0
            backslashes += len(line) - len(body) - 1
            continue
        if first < number:
            line = "".join(pending) + "\\" * backslashes + line
            pending, backslashes = [], 0
        yield line, first, number
        first = number + 1
    yield "".join(pending) + "\\" * backslashes + unended, first, len(ended) + bool(unended)


class LineStream:
    """One file's lines. A macro puts its own in front of those that remain."""

    def __init__(self, lines: Iterable[ConfigLine]) -> None:
        self._sources = [iter(lines)]
        self.macros: list[str] = []  # Those being read, outermost first.
        self.lines = self._drain()

    def insert(self, macro: str, lines: Iterable[ConfigLine]) -> None:
        self._sources.append(iter(lines))
        self.macros.append(macro)

    def replace_rest(self, lines: Iterable[ConfigLine]) -> None:
        """Change what remains of the file itself."""
        self._sources[0] = iter(lines)

    def _drain(self) -> Iterator[ConfigLine]:
        sources = self._sources
        while sources:
            source = sources[-1]
            for line in source:
                yield line
                if sources[-1] is not source:
                    break
            else:
                sources.pop()
                del self.macros[-1:]
