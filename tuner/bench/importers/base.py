"""What the importers share. No pattern relies on line breaks or on the width of a gap."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tuner.bench.latency import SYN_RETRIES_S, WINDOW_MS
from tuner.bench.model import Trial

NUMBER = r"\d{1,18}(?:[.,]\d{1,18}){0,6}(?:e[+-]?\d{1,2})?"
TIME = rf"{NUMBER} ?(?:us|ms|s|m|h)\b"
_MS = {"us": 0.001, "ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000}


@dataclass(frozen=True)
class ImportedRun:
    generator: str
    trial: Trial
    url: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Excerpt:
    """A run is found by the line with its rate. Each side reaches to the next such line."""

    before: str
    rate: re.Match[str]
    after: str


def pattern(text: str) -> re.Pattern[str]:
    """A space stands for a space, a line break or nothing."""
    return re.compile(text.replace(" ?", " ").replace(" ", r"\s?"), re.IGNORECASE)


def number(text: str) -> float:
    if re.fullmatch(r"\d{1,3}(,\d{3})+\.\d+|\d{1,3}(,\d{3}){2,}", text):
        return float(text.replace(",", ""))
    if re.fullmatch(r"[^.,]*\.?[^.,]*|\d+,(\d{1,2}|\d{4,})", text):
        return float(text.replace(",", "."))
    raise ValueError(f"{text} can be read in two ways; write it without a thousands separator")


def milliseconds(text: str) -> float:
    digits = text.lower().rstrip("usmh")
    return number(digits.strip()) * _MS[text[len(digits) :].lower()]


def first(wanted: str, text: str) -> str | None:
    match = pattern(wanted).search(text)
    return match[1] if match else None


def last(wanted: str, text: str) -> str | None:
    found = [match[1] for match in pattern(wanted).finditer(text)]
    return found[-1] if found else None


def since_last(wanted: str, text: str) -> str:
    """Leaves out what belongs to an earlier run."""
    return text[max((match.start() for match in pattern(wanted).finditer(text)), default=0) :]


def as_number(text: str | None) -> float | None:
    return None if text is None else number(text)


def as_count(text: str | None) -> int | None:
    return None if text is None else round(number(re.sub(r",(?=\d{3}\b)", "", text)))


def as_ms(text: str | None) -> float | None:
    return None if text is None else milliseconds(text)


def syn_retries(median_ms: float | None, tail_ms: Iterable[float | None]) -> tuple[int, ...]:
    """From a summary: a fast server with a tail figure just after a retry."""
    tail = [ms for ms in tail_ms if ms is not None]
    if median_ms is None or median_ms > WINDOW_MS:
        return ()
    return tuple(s for s in SYN_RETRIES_S if any(0 <= ms - s * 1000 < WINDOW_MS for ms in tail))
