"""Traffic over time, in a bounded number of stretches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from tuner.model.traffic import TrafficPoint

MAX_POINTS = 240

_DAY_S = 86400
# Each is a multiple of the one before, so that stretches merge exactly. Then they double.
_LENGTHS_S = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, _DAY_S)
_OPEN_SECONDS = 20_000  # Those still counted one by one, since more of their lines may come.
_LATE_S = 3600  # Few requests are logged later than this after their start.


@dataclass
class _Stretch:
    """The totals of one stretch of time."""

    requests: int = 0
    server_errors: int = 0
    peak_rate: int = 0
    in_flight: list[int] = field(default_factory=lambda: [0, 0])  # All, and dynamic.


class Timeline:
    def __init__(self) -> None:
        self._length_s = 1
        self._stretches: dict[int, _Stretch] = {}
        self._requests: Counter[int] = Counter()
        self._errors: Counter[int] = Counter()
        self._dynamic: Counter[int] = Counter()
        self._limit = _OPEN_SECONDS

    def count(self, seconds: Iterable[int], failed: Iterable[int], dynamic: Iterable[int]) -> None:
        """Each has the second in which a request began."""
        self._requests.update(seconds)
        self._errors.update(failed)
        self._dynamic.update(dynamic)

    def open_seconds(self) -> dict[int, tuple[int, int]]:
        """The requests in each second that is not merged yet: all, and the dynamic ones."""
        return {second: (count, self._dynamic[second]) for second, count in self._requests.items()}

    def settle(self, before: float) -> None:
        """Every log has been read up to about this time."""
        if len(self._requests) > self._limit:
            self._close([second for second in self._requests if second < before - _LATE_S])
            # What is left over lies ahead, as where logs are given newest first.
            self._close(sorted(self._requests)[2 * _OPEN_SECONDS :])
            self._limit = len(self._requests) + _OPEN_SECONDS

    def in_flight(self, second: int, count: int, dynamic: bool) -> None:
        peaks = self._stretch(second).in_flight
        peaks[dynamic] = max(peaks[dynamic], count)

    def one_more(self, start: float, end: float, dynamic: bool) -> None:
        """A request that was not known when the stretches that it spans were measured."""
        for at, stretch in self._stretches.items():
            if start <= at <= end - self._length_s:
                stretch.in_flight[0] += 1
                stretch.in_flight[1] += dynamic

    def points(self, timed: bool) -> tuple[TrafficPoint, ...]:
        self._close(list(self._requests))
        return tuple(
            TrafficPoint(
                at,
                self._length_s,
                x.requests,
                x.server_errors,
                x.peak_rate,
                *((max(x.in_flight), x.in_flight[1]) if timed else ()),
            )
            for at, x in sorted(self._stretches.items())
        )

    def _close(self, seconds: Iterable[int]) -> None:
        for second in seconds:
            stretch, requests = self._stretch(second), self._requests.pop(second)
            stretch.requests += requests
            stretch.server_errors += self._errors.pop(second, 0)
            stretch.peak_rate = max(stretch.peak_rate, requests)
            self._dynamic.pop(second, None)

    def _stretch(self, second: int) -> _Stretch:
        while (at := second - second % self._length_s) not in self._stretches:
            if len(self._stretches) < MAX_POINTS:
                self._stretches[at] = _Stretch()
            else:
                self._lengthen()
        return self._stretches[at]

    def _lengthen(self) -> None:
        self._length_s = next((x for x in _LENGTHS_S if x > self._length_s), 2 * self._length_s)
        shorter, self._stretches = self._stretches, {}
        for at, old in shorter.items():
            new = self._stretch(at)
            new.requests += old.requests
            new.server_errors += old.server_errors
            new.peak_rate = max(new.peak_rate, old.peak_rate)
            new.in_flight = list(map(max, new.in_flight, old.in_flight))
