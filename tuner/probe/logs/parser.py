"""Compiles a LogFormat to a regex that captures only the fields that tuner uses."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from itertools import compress, repeat
from operator import add, itemgetter, mul, sub
from typing import NamedTuple, Optional

from tuner.host.base import encode
from tuner.httpd.semantics.log_format import Field, Item, split_format
from tuner.probe.logs.clock import CLF, LATEST_AT, Memo, time_pattern, time_reader
from tuner.probe.logs.paths import MAX_PATH_BYTES

MICROSECONDS = 1_000_000

Column = Sequence[bytes]
CLIENT_LEFT = b"499"  # As nginx calls it.

_NUMBER = r"\d{1,15}"
_UNITS_US = {"": MICROSECONDS, "s": MICROSECONDS, "ms": 1000, "us": 1}
_EPOCH_UNITS_US = {"sec": MICROSECONDS, "msec": 1000, "usec": 1}
_FRACTION_DIGITS = {"msec_frac": 3, "usec_frac": 6}
_FIXED = {
    **dict.fromkeys("DBIOSkp", _NUMBER),
    "T": _NUMBER + r"(?:\.\d{1,9})?",  # httpd writes no fraction, but what is in front of it may.
    "b": _NUMBER + "|-",
    "^FB": _NUMBER + "|-",
    "s": r"\d{3}|-",
    "X": "[-+X]",
}
_DETAILS = {
    ("h", ""): "client",
    ("a", ""): "client",
    ("i", "x-forwarded-for"): "forwarded",
    ("i", "cf-connecting-ip"): "forwarded",
    ("i", "user-agent"): "agent",
    ("i", "referer"): "referer",
}
_CLF_PATTERN = r"\[\d\d/.../\d{4}:\d\d:\d\d:\d\d [-+]\d{4}\]"
# An unquoted value may hold the character that ends it. Each field that is allowed to multiplies
# the work on a line that does not match, so only a few are.
_LOOSE_FIELDS = 2
_LOOSE_LETTERS = ("i", "o", "e", "n", "C", "x", "f", "U", "q")
_LOOSE_WORDS, _USER_WORDS = 40, 3


@dataclass
class Batch:
    """Requests, column by column. A column that the format lacks is None."""

    seconds: Sequence[int]  # When each began.
    starts: Sequence[float]  # The same, as finely as the format tells.
    fine_starts: bool
    durations_us: Optional[Sequence[int]]
    whole_second_durations: bool
    paths: Optional[Column]
    statuses: Optional[Column]
    sizes: Optional[Column]
    handlers: Optional[Column]
    details: Mapping[str, Column]  # From a detailed parser: "line", and those in `_DETAILS`.


class _Time(NamedTuple):
    at_end: bool
    layout: str  # For strftime, or one of httpd's own words such as "msec".


class AccessLogParser:
    """Raises ValueError for a format that httpd would refuse, or that is of no use."""

    def __init__(self, text: str, zone: tzinfo, *, detailed: bool = False) -> None:
        self.text = text
        self._detailed = detailed
        items = split_format(text)
        if any(isinstance(item, str) and "\n" in item.rstrip() for item in items):
            raise ValueError("it spreads a request over several lines")
        fields = {index: item for index, item in enumerate(items) if isinstance(item, Field)}
        self._roles = _roles(fields) | (_details(fields) if detailed else {})
        self._unit_us = _unit_us(fields[self._roles["duration"]]) if self.timed else 0
        self._counts_headers = "size" in self._roles and fields[self._roles["size"]].letter == "O"
        self._choose_clock(fields, zone)
        captured = sorted({*self._roles.values(), *self._clock})
        self._column = {index: column for column, index in enumerate(captured)}
        self.match = re.compile(encode(_line_pattern(items, set(captured)))).fullmatch

    @property
    def timed(self) -> bool:
        return "duration" in self._roles

    def _choose_clock(self, fields: dict[int, Field], zone: tzinfo) -> None:
        times = {i: _time_of(x) for i, x in fields.items() if x.letter == "t" and not x.conditional}
        options = []
        for at_end in (False, True):
            layouts = {i: time.layout for i, time in times.items() if time.at_end == at_end}
            if clock := _clock(layouts, zone):
                options.append((clock.step_us, at_end, clock))
        if not options:
            raise ValueError("it has no date and time, such as %t")
        self._step_us, self._at_end, clock = min(options, key=itemgetter(0, 1))
        self._clock = clock.fields
        self._times = Memo(clock.read).__getitem__ if self._step_us == MICROSECONDS else clock.read
        if clock.fraction is not None:
            self._times = Memo(clock.read).__getitem__
            self._roles["fraction"] = clock.fraction

    def parse(self, lines: Column, since: float = 0) -> tuple[Batch | None, Column]:
        """The requests that began at or after `since`, and the lines that do not fit."""
        matches = list(map(self.match, lines))
        rows = list(map(re.Match.groups, filter(None, matches)))
        if not rows:
            return None, lines
        unfit = [x for x, found in zip(lines, matches) if not found] if None in matches else []
        columns: list[Column] = list(zip(*rows))
        if self._detailed:
            columns.append(list(compress(lines, matches)))
        stamps = [columns[self._column[index]] for index in self._clock]
        texts = stamps[0] if len(stamps) == 1 else map(b"\n".join, zip(*stamps))
        times = list(map(self._times, texts))
        valid = list(filter(None, times))
        if len(valid) < len(times):
            unfit += [x for x, at in zip(compress(lines, matches), times) if not at]
        if len(valid) < len(times) or min(valid) < since:
            keep = [at is not None and at >= since for at in times]
            columns = [list(compress(column, keep)) for column in columns]
            valid = [at for at in valid if at >= since]
        return self._batch(valid, columns) if valid else None, unfit

    def _statuses(self, by_role: Mapping[str, Column]) -> Column | None:
        """mod_cache logs 500 if the client has gone. A real one has headers, which %O counts."""
        statuses = by_role.get("status")
        if not (statuses and self._counts_headers and b"500" in statuses):
            return statuses
        pairs = zip(statuses, by_role["size"])
        return [CLIENT_LEFT if pair == (b"500", b"0") else pair[0] for pair in pairs]

    def _batch(self, starts: Sequence[float], columns: list[Column]) -> Batch:
        by_role = {role: columns[self._column[index]] for role, index in self._roles.items()}
        durations_us = None
        has_fractions = self._unit_us > 1 and b"." in b"".join(by_role["duration"])
        if has_fractions:
            durations_us = [round(float(x) * self._unit_us) for x in by_role["duration"]]
        elif self.timed:
            durations_us = list(map(int, by_role["duration"]))
            if self._unit_us > 1:
                durations_us = list(map(mul, durations_us, repeat(self._unit_us)))
        if "fraction" in by_role:
            parts = map(mul, map(int, by_role["fraction"]), repeat(self._step_us / MICROSECONDS))
            starts = list(map(add, starts, parts))
        if self._at_end and durations_us:
            starts = list(map(sub, starts, map(mul, durations_us, repeat(1 / MICROSECONDS))))
        return Batch(
            seconds=list(map(int, starts)),
            starts=starts,
            fine_starts=self._step_us < MICROSECONDS,
            durations_us=durations_us,
            whole_second_durations=self._unit_us == MICROSECONDS and not has_fractions,
            paths=by_role.get("path"),
            statuses=self._statuses(by_role),
            sizes=by_role.get("size"),
            handlers=by_role.get("handler"),
            details={**by_role, "line": columns[-1]} if self._detailed else {},
        )


class _TimeFields(NamedTuple):
    fields: list[int]
    read: Callable[[bytes], Optional[float]]
    step_us: int
    fraction: Optional[int] = None  # The field that holds the part of a second.


def _time_of(field: Field) -> _Time:
    moment, _, layout = field.argument.partition(":")
    if moment not in ("begin", "end"):
        moment, layout = "begin", field.argument
    return _Time(moment == "end", layout or CLF)


def _clock(layouts: dict[int, str], zone: tzinfo) -> _TimeFields | None:
    """The finest reading that these time fields give together."""
    fields = {layout: index for index, layout in layouts.items()}
    for name in ("usec", "msec"):
        if name in fields:
            return _TimeFields([fields[name]], _epoch_reader(name), _EPOCH_UNITS_US[name])
    pieces = [x for x in fields if x not in _FRACTION_DIGITS]
    pieces = next(([x] for x in ("sec", CLF) if x in fields), pieces)
    read = _epoch_reader("sec") if pieces == ["sec"] else time_reader("\n".join(pieces), zone)
    if read is None:
        return None
    used = [fields[x] for x in pieces]
    for name in ("usec_frac", "msec_frac"):
        if name in fields:
            return _TimeFields(used, read, 10 ** (6 - _FRACTION_DIGITS[name]), fields[name])
    return _TimeFields(used, read, MICROSECONDS)


def _epoch_reader(name: str) -> Callable[[bytes], Optional[float]]:
    per_second = MICROSECONDS // _EPOCH_UNITS_US[name]
    return lambda text: at if 0 < (at := int(text) / per_second) < LATEST_AT else None


def _unit_us(field: Field) -> int:
    return 1 if field.letter == "D" else _UNITS_US.get(field.argument.lower(), 0)


def _roles(fields: dict[int, Field]) -> dict[str, int]:
    """The best field for each purpose. One that only some statuses get is of no use."""
    sure = {index: field for index, field in fields.items() if not field.conditional}
    ranked: dict[str, list[tuple[int, int]]] = {
        "duration": [(_unit_us(x), i) for i, x in sure.items() if x.letter in "DT" and _unit_us(x)],
        "status": [(not x.final, i) for i, x in sure.items() if x.letter == "s"],
        **{
            role: [(letters.index(x.letter), i) for i, x in sure.items() if x.letter in letters]
            for role, letters in (("path", "rU"), ("size", "BbO"), ("handler", "R"))
        },
    }
    return {role: min(choices)[1] for role, choices in ranked.items() if choices}


def _details(fields: dict[int, Field]) -> dict[str, int]:
    """The fields that tell who sent a request."""
    found = ((_DETAILS.get((x.letter, x.argument.lower())), i) for i, x in fields.items())
    return {role: index for role, index in found if role and not fields[index].conditional}


def _line_pattern(items: list[Item], captured: set[int]) -> str:
    if items and isinstance(items[-1], str):
        items = [*items[:-1], items[-1].rstrip()]
    has_tabs = any(isinstance(item, str) and "\t" in item for item in items)
    ends = [_end_of(items, index) or ("\t" if has_tabs else " ") for index in range(len(items))]
    unquoted = [
        (item.argument.lower() != "user-agent", index)
        for index, item in enumerate(items)
        if isinstance(item, Field) and item.letter in _LOOSE_LETTERS and ends[index] not in '"\t'
    ]
    loose = {index for _, index in sorted(unquoted)[:_LOOSE_FIELDS]}
    parts = []
    for index, item in enumerate(items):
        if isinstance(item, str):
            parts.append(re.escape(item))
            continue
        words = _LOOSE_WORDS if index in loose else _USER_WORDS if item.letter == "u" else 0
        touches = index + 1 < len(items) and isinstance(items[index + 1], Field)
        pattern = _field_pattern(item, ends[index], words, index in captured, touches)
        parts.append(f"(?:{pattern}|-)" if item.conditional else pattern)
    return "".join(parts) + r"\s*"


def _end_of(items: list[Item], index: int) -> str:
    """The first literal character after an item."""
    return next((item[0] for item in items[index + 1 :] if isinstance(item, str) and item), "")


def _field_pattern(field: Field, end: str, words: int, capture: bool, touches: bool) -> str:
    group = "(" if capture else "(?:"
    if field.letter == "t":
        return f"{group}{_time_field_pattern(_time_of(field).layout)})"
    if field.letter in _FIXED:
        return f"{group}{_FIXED[field.letter]})"
    stop = re.escape(end)
    if end == '"':  # httpd escapes the quotes inside a value.
        text = r'[^"]*(?:(?<=\\)"[^"]*)*'
    elif field.letter == "r" and end == " ":
        text = r"[^ ]*(?: HTTP/[\d.]+)?"
    elif words:
        text = f"[^{stop}]*(?:{stop}[^{stop}]*){{0,{words}}}?"
    elif field.letter in "ahA" and end == ":":
        text = r"[^ ]*"
    else:
        text = f"[^{stop}]*"
    # The look-ahead keeps a line that fails later from being tried with every shorter path.
    rest = rf"[^ ?{stop}]"
    path = rf"{group}{rest}{{0,{MAX_PATH_BYTES}}}(?!{rest})|{rest}{{{MAX_PATH_BYTES}}})"
    if field.letter == "r":
        return rf"(?:[A-Z-]{{1,20}} )?{path}{text}"
    if field.letter == "U":
        return "(?=[-/*])" + path + (f"{rest}*" if touches else text)
    if field.letter == "q":
        return rf"(?:\?{text})?"
    return f"{group}[^{stop}]{{0,64}}?)" if touches else f"{group}{text})"


def _time_field_pattern(layout: str) -> str:
    if layout in _EPOCH_UNITS_US:
        return r"\d{1,17}"
    if layout in _FRACTION_DIGITS:
        return rf"\d{{{_FRACTION_DIGITS[layout]}}}"
    return _CLF_PATTERN if layout == CLF else time_pattern(layout)
