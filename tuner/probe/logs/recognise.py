"""Tells the format of an access log from its lines."""

from __future__ import annotations

import re
import statistics
from collections.abc import Sequence

from tuner.httpd.semantics.log_format import COMBINED, COMMON

NICKNAMES = {
    "common": COMMON,
    "combined": COMBINED,
    "combinedio": f"{COMBINED} %I %O",
    "vhost_common": f"%v {COMMON}",
    "vhost_combined": f"%v:%p {COMBINED}",
}

_SAMPLE_LINES = 200
_MOST_FIELDS = 30  # After the size. A line with more is damaged.
_QUOTED = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
_SHAPE = re.compile(
    rb"((?:[^ ]+ ){3,12}?)\[\d\d/\w{3}/\d{4}(?::\d\d){3} [-+]\d{4}\] "
    rb"%b \d{3} (?:\d+|-)((?: .*)?)" % _QUOTED
)
_WORD = re.compile(_QUOTED + rb"|[^ ]+")
_BOTH_DURATIONS = re.compile(rb"(\**)\d+/\d+(\**)")
_LEAST_US = 20  # No request is served faster, so smaller numbers are not microseconds.
_TEXT = "%{field}n"


def recognise(lines: Sequence[bytes]) -> str | None:
    """The format of most of these lines, if it is the common one with more before or after."""
    step = max(1, len(lines) // _SAMPLE_LINES)
    shapes: dict[tuple[str, ...], list[list[bytes]]] = {}
    for line in lines[::step]:
        found = _SHAPE.fullmatch(line.rstrip())
        if found and len(words := _WORD.findall(found[2])) <= _MOST_FIELDS:
            shapes.setdefault((_head(found[1].split()), *map(_field_for, words)), []).append(words)
    if not shapes:
        return None
    shape = max(shapes, key=lambda shape: len(shapes[shape]))
    head, *tail = shape
    if tail[:2] == [f'"{_TEXT}"'] * 2:
        tail[:2] = '"%{Referer}i"', '"%{User-Agent}i"'
    return " ".join([head, *_name_numbers(tail, shapes[shape])])


def _head(words: list[bytes]) -> str:
    if len(words) == 3:
        return COMMON
    if words[0].endswith(b","):
        return COMMON.replace("%h", "%{X-Forwarded-For}i")
    if len(words) == 4:
        return ("%v:%p " if re.fullmatch(rb"[^:]+:\d+", words[0]) else "%v ") + COMMON
    return f"{_TEXT} {COMMON}"


def _field_for(word: bytes) -> str:
    if word.isdigit():
        return "%D"
    if both := _BOTH_DURATIONS.fullmatch(word):
        return f"{both[1].decode()}%T/%D{both[2].decode()}"
    return f'"{_TEXT}"' if word.startswith(b'"') else _TEXT


def _name_numbers(tail: list[str], rows: list[list[bytes]]) -> list[str]:
    """A number counts as a duration only where little else is likely."""
    places = [place for place, field in enumerate(tail) if field == "%D"]
    columns = [[int(row[place][:18]) for row in rows] for place in places]
    names = [_TEXT] * len(places)
    if len(places) == 1 and places[0] == len(tail) - 1:
        if statistics.median(columns[0]) < _LEAST_US:
            names = ["%T"]
        elif not set(columns[0]) <= {80, 443, 8080, 8443}:
            names = ["%D"]
    elif len(places) == 2 and [x // 1_000_000 for x in columns[1]] == columns[0]:
        names = ["%T", "%D"]
    elif len(places) in (2, 3) and places[0] == len(tail) - len(places):
        names = ["%I", "%O", "%D"][: len(places)]
    named = dict(zip(places, names))
    return [named.get(place, field) for place, field in enumerate(tail)]
