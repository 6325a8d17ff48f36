"""The times that logs write, as seconds since the epoch."""

from __future__ import annotations

import contextlib
import io
import re
import struct
import time
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Optional, TypeVar

from tuner.host.base import Host
from tuner.model.errors import InputError
from tuner.model.units import parse_duration

K = TypeVar("K")
V = TypeVar("V")

CLF = "[%d/%b/%Y:%H:%M:%S %z]"
LATEST_AT = 4_102_444_800  # The year 2100: a later time is a damaged line.

_MEMO_ENTRIES = 20_000
_MONTH_NAMES = b"jan feb mar apr may jun jul aug sep oct nov dec"
_MONTHS = {name: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_SHORTHANDS = {
    "F": "%Y-%m-%d",
    "T": "%H:%M:%S",
    "X": "%H:%M:%S",
    "R": "%H:%M",
    "r": "%I:%M:%S %p",
    "D": "%m/%d/%y",
    "x": "%m/%d/%y",
    "c": "%a %b %e %H:%M:%S %Y",
    "h": "%b",
    "B": "%b",
    "e": "%d",
    "k": "%H",
    "l": "%I",
    "P": "%p",
}
_CONVERSIONS = {
    **dict.fromkeys("dmHIMSy", r"[ \d]?\d"),
    "Y": r"\d{4}",
    "b": r"[A-Za-z]{3,9}",
    "p": r"[AaPp][Mm]",
    "z": r"(?:[-+]\d\d:?\d\d|Z)",
    "N": r"\d{1,9}",
    "s": r"\d{1,10}",
    "t": r"\t",
    "%": "%",
}
_ANY_CONVERSION = r"[-+\w]{1,12}"
_CONVERSION = re.compile(r"%[-_0^#EO]?(.)|([^%]+|%)", re.S)


class Memo(dict[K, V]):
    """Remembers a function's recent results. A look-up costs far less than a call."""

    def __init__(self, compute: Callable[[K], V]) -> None:
        super().__init__()
        self._compute = compute

    def __missing__(self, key: K) -> V:
        if len(self) >= _MEMO_ENTRIES:
            self.clear()
        value = self[key] = self._compute(key)
        return value


def local_zone(host: Host) -> tzinfo:
    """The host's zone, which need not be the one that tuner's own environment names."""
    data = host.read_bytes("/etc/localtime")
    if isinstance(data, bytes) and re.match(rb"TZif.*\n.*\n\Z", data, re.S):
        from zoneinfo import ZoneInfo

        try:
            return ZoneInfo.from_file(io.BytesIO(data))
        except (ValueError, struct.error, IndexError, AssertionError):
            pass
    return timezone.utc


def start_of_period(text: str, zone: tzinfo) -> float:
    """What --since means."""
    with contextlib.suppress(ValueError):
        return max(1, time.time() - parse_duration(text))
    try:
        moment = datetime.fromisoformat(text.strip().replace("Z", "+00:00"))
        return max(1, moment.replace(tzinfo=moment.tzinfo or zone).timestamp())
    except (ValueError, OverflowError):
        examples = "2h, 7d, 2026-03-01 or '2026-03-01 14:30'"
        raise InputError(f"--since takes a time such as {examples}, not {text!r}") from None


def time_pattern(layout: str, named: set[str] | None = None) -> str:
    """A regex for a strftime layout. With `named`, each conversion gets a group, once."""

    def piece(found: re.Match[str]) -> str:
        letter, literal = found.groups()
        if literal:
            return re.escape(literal)
        if letter in _SHORTHANDS:
            return time_pattern(_SHORTHANDS[letter], named)
        pattern = _CONVERSIONS.get(letter, _ANY_CONVERSION)
        if named is None or letter in named or not re.fullmatch("[A-Za-z]", letter):
            return pattern
        named.add(letter)
        return f"(?P<{letter}>{pattern})"

    return _CONVERSION.sub(piece, layout)


def time_reader(layout: str, zone: tzinfo) -> Callable[[bytes], Optional[int]] | None:
    """Reads times in a strftime layout; None if the layout does not fix the second."""
    named: set[str] = set()
    pattern = re.compile(time_pattern(layout, named).encode("utf-8", "surrogateescape"))
    if "s" not in named and any(map(named.isdisjoint, ("Yy", "mb", "d", "HI", "M", "S"))):
        return None

    def read(text: bytes) -> int | None:
        found = pattern.fullmatch(text)
        return instant(found.groupdict(), zone) if found else None

    if layout != CLF:
        return read
    minutes = Memo(read)

    def read_clf(text: bytes) -> int | None:
        minute, second = minutes[text[:19] + b"00" + text[21:]], text[19:21]
        return minute + int(second) if minute and second.isdigit() and second <= b"60" else None

    return read_clf


def instant(parts: Mapping[str, Optional[bytes]], zone: tzinfo) -> int | None:
    """From the texts of strftime conversions, by letter. None if there is no such time."""
    given = {letter: text for letter, text in parts.items() if text}
    try:
        at = int(given["s"]) if "s" in given else _from_calendar(given, zone)
    except (ValueError, KeyError, OverflowError):
        return None
    return at if 0 < at < LATEST_AT else None


def _from_calendar(parts: Mapping[str, bytes], zone: tzinfo) -> int:
    if offset := parts.get("z"):
        minutes = 0 if offset == b"Z" else int(offset[1:3]) * 60 + int(offset[-2:])
        zone = timezone(timedelta(minutes=-minutes if offset.startswith(b"-") else minutes))
    month = int(parts["m"]) if "m" in parts else _MONTHS[parts["b"][:3].lower()]
    if "H" in parts:
        hour = int(parts["H"])
    else:
        hour = int(parts["I"]) % 12 + 12 * (parts["p"].lower() == b"pm")
    rest = (month, int(parts["d"]), hour, int(parts["M"]), int(parts["S"]), 0, zone)
    if "Y" in parts or "y" in parts:
        year = int(parts["Y"]) if "Y" in parts else 2000 + int(parts["y"])
    else:  # syslog leaves it out.
        year = time.gmtime().tm_year
        year -= datetime(year, *rest).timestamp() > time.time() + 86400
    return int(datetime(year, *rest).timestamp())
