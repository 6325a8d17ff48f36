"""Sizes, durations and counts, as people write and read them."""

from __future__ import annotations

import re
from decimal import Decimal

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB
TIB = 1024 * GIB

_SIZE = r"(?ia)(\d{1,20}(?:\.\d{1,9})?|\.\d{1,9})\s*(?:([kmgt])i?b?|(b))?"
_FACTORS = {"k": KIB, "m": MIB, "g": GIB, "t": TIB}
_DURATION = r"(\d{1,18}(?:\.\d{1,20})?|\.\d{1,20})\s*([a-zµ]*)"
SECONDS_IN = {
    **{"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1},
    **{"m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400},
}


def parse_size(text: str) -> int:
    """Read `2G`, `2GB`, `2 GiB`, `1.5g` or `2048m` as bytes. Every unit is binary."""
    match = re.fullmatch(_SIZE, " ".join(text.split()))
    if match is None:
        raise ValueError(f"{text!r} is not a size; write it like 512M, 2G or 1.5GiB")
    number, prefix, in_bytes = match.groups()
    size = int(Decimal(number) * (_FACTORS[prefix.lower()] if prefix else 1))
    if not prefix and not in_bytes and 0 < Decimal(number) < MIB:
        raise ValueError(f"{text!r} needs a unit, such as {number}M or {number}G")
    return size


def parse_duration(text: str, bare_unit: str = "") -> float:
    """Read `250ms`, `1.5s`, `10 min`, `2h` or `7d` as seconds. A number alone is in `bare_unit`."""
    match = re.fullmatch(_DURATION, text.strip().lower())
    if match is None or (unit := match[2] or bare_unit) not in SECONDS_IN:
        kind = "a time" if bare_unit else "a time with its unit"
        raise ValueError(f"{text!r} is not {kind}, such as 250ms, 90s, 5m or 2h")
    return float(match[1]) * SECONDS_IN[unit]


def format_size(size_bytes: float) -> str:
    """Write bytes with at most one decimal: `22.1 MiB`, `512 MiB`, `2 GiB`."""
    for unit, factor in (("TiB", TIB), ("GiB", GIB), ("MiB", MIB), ("KiB", KIB)):
        if size_bytes >= factor:
            amount = size_bytes / factor
            digits = f"{amount:.0f}" if amount >= 100 else f"{amount:.1f}".removesuffix(".0")
            return f"{digits} {unit}"
    return f"{size_bytes:.0f} B"


def counted(number: float, singular: str, plural: str = "") -> str:
    """Write `1 worker`, `2 children`, `0.5 CPUs`."""
    return f"{number:.10g} {singular if number == 1 else plural or singular + 's'}"


def duration_text(seconds: float) -> str:
    for unit, length_s in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds / length_s:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 2 else f"{seconds:.1f} s"


def rounded_text(number: float) -> str:
    """Write an estimate with the two digits that it has: `53,000,000`, `0.46`."""
    return f"{float(f'{number:.2g}'):,.10g}"


def times_text(count: int) -> str:
    return "once" if count == 1 else f"{count} times"
