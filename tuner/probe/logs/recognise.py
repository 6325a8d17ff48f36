"""Tells the format of an access log from its lines."""

from __future__ import annotations

import re
import statistics
from collections.abc import Sequence

from tuner.httpd.semantics.log_format import COMBINED, COMMON, has_duration
from tuner.probe.logs.labelled import DECIMAL_SECONDS, LEAST_US, TEXT, labelled_format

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
    rb"((?:[^ ]+ ){0,20}?)\[\d\d/\w{3}/\d{4}(?::\d\d){3} [-+]\d{4}\] "
    rb'((?:"[-\w.:, ]*" |[^ "]+ ){0,12}?)%b (\d{3} )?(?:\d+|-)((?: .*)?)' % _QUOTED
)
_WORD = re.compile(_QUOTED + rb"|\([^()]*\)|(?:[^ ]+, )*[^ ]+")
_ADDRESS = re.compile(rb"\d+(?:\.\d+){3}|[\da-f]*:[\da-f]*:[\da-f:.]*")
_BOTH_DURATIONS = re.compile(rb"(\**)\d+/\d+(\**)")
_PORTS = {80, 443, 8080, 8443}
_ENOUGH_ROWS = 20
_FORWARDED = "%{X-Forwarded-For}i"
_NUMBER, _SECONDS = "%D", "%T"  # Until all lines have been seen.

_Fields = tuple[str, ...]


def recognise(lines: Sequence[bytes]) -> str | None:
    """The format of most of these lines: JSON, LTSV, or the common one with fields added."""
    sample = lines[:: max(1, len(lines) // _SAMPLE_LINES)]
    shapes: dict[tuple[_Fields, _Fields], list[list[bytes]]] = {}
    for line in sample:
        found = _SHAPE.fullmatch(line.rstrip())
        if found and len(after := _WORD.findall(found[4])) <= _MOST_FIELDS:
            head, middle = _WORD.findall(found[1]), _WORD.findall(found[2])
            # Only ssl_request_log has no status.
            if found[3] or (len(middle) == 3 and not head):
                request = '"%r" %>s %b' if found[3] else '"%r" %b'
                front = (*_before(head, last_is_user=True), "%t", *_before(middle), request)
                words = [*head, b"", *middle, b"", *after]
                shapes.setdefault((front, tuple(map(_field_for, after))), []).append(words)
    if not shapes:
        return labelled_format(sample)
    (front, back), rows = max(shapes.items(), key=lambda entry: len(entry[1]))
    columns = list(zip(*rows))
    tail = _name_numbers(list(back), columns[len(front) :])
    if tail[:2] == [f'"{TEXT}"'] * 2:
        tail[:2] = '"%{Referer}i"', '"%{User-Agent}i"'
    return " ".join([*_name_front(front, columns, has_duration(" ".join(tail))), *tail])


def _before(words: list[bytes], last_is_user: bool = False) -> list[str]:
    """The fields before the request."""
    fields = [_field_for(word) for word in words]
    for place, word in enumerate(words):
        if word[:1] in b'"(':
            fields[place] = f'"{_FORWARDED}"' if word[:1] == b'"' else f"({_FORWARDED})"
        elif b", " in word:
            fields[place] = _FORWARDED
    plain = [place for place, field in enumerate(fields) if field == TEXT]
    client = next((place for place in plain if _ADDRESS.fullmatch(words[place])), None)
    if client is None and last_is_user and len(words) >= 3:
        client = len(words) - 3  # A name, or forwarded addresses.
    if client is None:
        return fields
    if fields[client] == TEXT:
        fields[client] = "%h"
    if last_is_user and client == len(words) - 3:
        fields[-2:] = "%l" if fields[-2] == TEXT else fields[-2], "%u"
    if client == 1 and fields[0] == TEXT:
        fields[0] = "%v:%p" if re.fullmatch(rb"[^:]+:\d+", words[0]) else "%v"
    return fields


def _field_for(word: bytes) -> str:
    if word.isdigit():
        return _NUMBER
    if DECIMAL_SECONDS.fullmatch(word):
        return _SECONDS
    if both := _BOTH_DURATIONS.fullmatch(word):
        return f"{both[1].decode()}%T/%D{both[2].decode()}"
    return f'"{TEXT}"' if word.startswith(b'"') else TEXT


def _name_front(front: _Fields, columns: Sequence[Sequence[bytes]], timed: bool) -> list[str]:
    """A lone number before the request is a duration, unless it looks like a process or a port."""
    places = [place for place, field in enumerate(front) if field in (_NUMBER, _SECONDS)]
    named = [TEXT if place in places else field for place, field in enumerate(front)]
    if len(places) == 1 and not timed:
        place = places[0]
        if front[place] == _SECONDS:
            named[place] = _SECONDS
        elif not _are_identifiers(numbers := _numbers(columns[place])):
            named[place] = _lone_number(numbers)
    return named


def _are_identifiers(numbers: Sequence[int]) -> bool:
    """Microseconds seldom repeat, as process IDs do, and do not keep to the clients' ports."""
    distinct = len(set(numbers))
    if len(numbers) < _ENOUGH_ROWS or distinct == 1 or statistics.median(numbers) < LEAST_US:
        return False
    return distinct * 4 <= len(numbers) or 32768 <= min(numbers) < max(numbers) - 10_000 < 55536


def _name_numbers(tail: list[str], columns: Sequence[Sequence[bytes]]) -> list[str]:
    """A number counts as a duration only where little else is likely."""
    places = [place for place, field in enumerate(tail) if field == _NUMBER]
    numbers = [_numbers(columns[place]) for place in places]
    decimals = [place for place, field in enumerate(tail) if field == _SECONDS]
    names = [TEXT] * len(places)
    if decimals:  # The first is the whole request's, and any others are a backend's.
        places, names = places + decimals[1:], names + [TEXT] * len(decimals[1:])
    elif len(places) == 1 and places[0] == len(tail) - 1:
        names = [_lone_number(numbers[0])]
    elif len(places) == 2 and [x // 1_000_000 for x in numbers[1]] == numbers[0]:
        names = ["%T", "%D"]
    elif len(places) in (2, 3) and places[0] == len(tail) - len(places):
        names = ["%I", "%O", "%D"][: len(places)]
    named = dict(zip(places, names))
    return [named.get(place, field) for place, field in enumerate(tail)]


def _numbers(column: Sequence[bytes]) -> list[int]:
    return [int(word[:18]) for word in column]


def _lone_number(numbers: Sequence[int]) -> str:
    if statistics.median(numbers) < LEAST_US:
        return "%T"
    return TEXT if set(numbers) <= _PORTS else "%D"
