"""Requests and errors in each minute, as the samples give them, and what is usual."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tuner.model.incidents import RatePoint
from tuner.probe.logs.week.index import IndexedFile

DAY_S = 86400
HOUR_S = 3600
LEAST_HISTORY_S = 1800  # A shorter log does not show what is usual.

_MOST_BINS = 15 * 1440  # Over a longer period, a bin is several minutes.
_LONGEST_S = 366 * DAY_S
_POINTS = 336  # Half an hour each, in a week.
_UNEVEN = 2  # A bin at this many times the mean of its point is shown by itself.
_MOST_POINTS = 1000


@dataclass(frozen=True)
class Curve:
    """Requests and errors, in bins of equal length."""

    start_at: int
    bin_s: int
    requests: Sequence[float]
    errors: Sequence[float]
    first_at: float
    last_at: float

    def at(self, place: int) -> int:
        return self.start_at + place * self.bin_s

    def place(self, at: float) -> int:
        return min(len(self.requests) - 1, max(0, int(at - self.start_at) // self.bin_s))

    def rate(self, start_at: float, end_at: float) -> float:
        bins = self.requests[self.place(start_at) : self.place(end_at - 1) + 1]
        return sum(bins) / max(1, len(bins)) / self.bin_s

    @property
    def has_history(self) -> bool:
        return self.last_at - self.first_at >= LEAST_HISTORY_S

    @cached_property
    def usual_failed_share(self) -> float:
        """Of a middling hour. 0 for a short log, which may be all outage."""
        step = max(1, HOUR_S // self.bin_s)
        hours = [slice(n, n + step) for n in range(0, len(self.requests), step)]
        shares = [sum(self.errors[x]) / total for x in hours if (total := sum(self.requests[x]))]
        return sorted(shares)[len(shares) // 4] if len(shares) >= 4 else 0

    def on_other_days(self, start_at: float, end_at: float) -> list[float]:
        """The rate at the same time of day."""
        shifts = (days * DAY_S for days in range(-7, 8) if days)
        return [
            self.rate(start_at + x, end_at + x)
            for x in shifts
            if self.first_at <= start_at + x and end_at + x <= self.last_at
        ]

    def usual_per_s(self, start_at: float, end_at: float) -> float | None:
        """At that time of day; in a shorter log, in the hours around it."""
        import statistics

        if others := self.on_other_days(start_at - HOUR_S / 4, start_at + HOUR_S / 4):
            return statistics.median(others)
        first, last = self.place(start_at), self.place(end_at)
        around = 3 * HOUR_S // self.bin_s
        bins = [*self.requests[max(0, first - around) : first], *self.requests[last + 1 :][:around]]
        return statistics.median(bins) / self.bin_s if bins[1:] else None

    def points(self) -> tuple[RatePoint, ...]:
        step = math.ceil(len(self.requests) / _POINTS)
        points = list(self._points(step, _UNEVEN))
        return tuple(points if len(points) <= _MOST_POINTS else self._points(step, math.inf))

    def _points(self, step: int, uneven: float) -> Iterator[RatePoint]:
        for first in range(0, len(self.requests), step):
            bins = self.requests[first : first + step]
            import statistics

            even = max(bins) <= (statistics.median(bins) + self.bin_s) * uneven
            length = len(bins) if even else 1
            for n in range(first, first + len(bins), length):
                start, end = max(self.at(n), self.first_at), min(self.at(n + length), self.last_at)
                counts = (round(sum(x[n : n + length])) for x in (self.requests, self.errors))
                yield RatePoint(start, max(1, round(end - start)), *counts)


def curve_of(files: Sequence[IndexedFile], since: float) -> Curve | None:
    last_at = max((x.marks[-1].at for x in files), default=0)
    first_at = max(since, last_at - _LONGEST_S, min((x.marks[0].at for x in files), default=0))
    if first_at >= last_at:
        return None
    bin_s = 60 * math.ceil((last_at - first_at) / 60 / _MOST_BINS)
    start_at = int(first_at // bin_s * bin_s)
    count = math.ceil((last_at - start_at) / bin_s)
    requests, errors = _Spread(count), _Spread(count)
    for file in files:
        for before, after in zip(file.marks, file.marks[1:]):
            per_byte = (before.requests_per_byte + after.requests_per_byte) / 2
            total = (after.offset - before.offset) * per_byte
            start, end = (before.at - start_at) / bin_s, (after.at - start_at) / bin_s
            requests.add(start, end, total)
            if failed := before.failed_share + after.failed_share:
                errors.add(start, end, total * failed / 2)
    return Curve(start_at, bin_s, requests.bins(), errors.bins(), first_at, last_at)


class _Spread:
    """Spreads amounts evenly over runs of bins, at a cost that does not grow with their length."""

    def __init__(self, count: int) -> None:
        self._own = [0.0] * (count + 1)
        self._rise = [0.0] * (count + 2)

    def add(self, start: float, end: float, amount: float) -> None:
        if end < 0:
            return
        if start >= 0 and int(start) == int(end):
            self._own[min(int(start), len(self._own) - 2)] += amount
        elif end > start:
            each, start = amount / (end - start), max(0, start)
            first, last = int(start), int(end)
            self._own[first] -= each * (start - first)
            self._own[last] += each * (end - last)
            self._rise[first] += each
            self._rise[last] -= each

    def bins(self) -> list[float]:
        level, bins = 0.0, []
        for own, rise in zip(self._own[:-1], self._rise):
            level += rise
            bins.append(max(0, round(level + own, 6)))
        return bins
