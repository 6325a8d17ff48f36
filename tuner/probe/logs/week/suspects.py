"""The stretches of the curve that deserve a close reading."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Optional

from tuner.model.incidents import LoggedEvent
from tuner.model.traffic import FULL_KINDS
from tuner.probe.logs.week.curve import DAY_S, HOUR_S, Curve

SURGE_FACTOR = 3  # Times the most that this time of day usually has.
LEAST_SURGE_REQUESTS = 300  # Beyond the usual.
LEAST_ERRORS = 10

_LEAST_SURGE_PER_S = 1
_FAILED_SHARE = 0.15  # Above the usual. A few stray errors in a sample stay under it.
_JOINED_S = 300  # Signs that are this close are one incident.
_SILENT_SHARE = 0.1
_LEAST_SILENCE_S = 180
_LEAST_MISSED = 300  # Requests.
_MOST_FILLS = 2  # The last times that a pool was full.

Period = tuple[float, float]


class Suspect(NamedTuple):
    start_at: float
    end_at: float
    weight: float  # About how many requests were odd.
    surge: Optional[Period] = None


def suspects(curve: Curve, events: Sequence[LoggedEvent]) -> list[Suspect]:
    """The weightiest first."""
    inside = [x for x in events if curve.first_at - _JOINED_S <= x.at <= curve.last_at + _JOINED_S]
    fills = _joined(Suspect(x.at, x.at, 0) for x in inside if x.kind in FULL_KINDS)
    kills = (Suspect(x.at, x.at, sum(curve.requests)) for x in inside if x.kind == "oom")
    found = _joined([*_surges(curve), *_failures(curve), *kills, *fills])
    # One that lasts to the end of the log may be going on now.
    found.sort(key=lambda x: (x.end_at >= curve.last_at, x.weight, x.end_at), reverse=True)
    return [x for x in found if x.weight] + [x for x in found if not x.weight][:_MOST_FILLS]


def _joined(found: Iterable[Suspect]) -> list[Suspect]:
    joined: list[Suspect] = []
    for each in sorted(found, key=lambda x: x.start_at):
        if joined and each.start_at - joined[-1].end_at <= _JOINED_S:
            last = joined.pop()
            surges = [x for x in (last.surge, each.surge) if x]
            surge = (surges[0][0], surges[-1][1]) if surges else None
            end_at = max(last.end_at, each.end_at)
            each = Suspect(last.start_at, end_at, last.weight + each.weight, surge)
        joined.append(each)
    return joined


def _surges(curve: Curve) -> Iterator[Suspect]:
    if not curve.has_history:
        return
    bins, per_hour = curve.requests, max(1, HOUR_S // curve.bin_s)
    busy = sorted(bins)[len(bins) * 3 // 4]
    floor = max(busy * SURGE_FACTOR, _LEAST_SURGE_PER_S * curve.bin_s)
    tops: dict[int, float] = {}

    def usual_top(place: int) -> float:
        """A daily peak, or a nightly job, is there on the other days too."""
        hour = place // per_hour
        if hour not in tops:
            middles = (hour * per_hour + n * DAY_S // curve.bin_s for n in range(-7, 8) if n)
            near = [bins[max(0, x - per_hour) : x + 2 * per_hour] for x in middles if x >= 0]
            days = [max(x) for x in near if x]
            import statistics

            tops[hour] = statistics.median(days) if days else 0
        return tops[hour]

    high = (
        Suspect(curve.at(n), curve.at(n + 1), count - busy, (curve.at(n), curve.at(n + 1)))
        for n, count in enumerate(bins)
        if count > floor and count > usual_top(n) * SURGE_FACTOR
    )
    for each in _joined(high):
        if each.weight >= LEAST_SURGE_REQUESTS:
            yield _with_flanks(curve, each)


def _with_flanks(curve: Curve, surge: Suspect) -> Suspect:
    """A long flood may cross the hours of the daily peak, where it stands out less."""
    level = curve.rate(surge.start_at, surge.end_at) * curve.bin_s / 2
    first, last = curve.place(surge.start_at), curve.place(surge.end_at - 1)
    while first and curve.requests[first - 1] > level:
        first -= 1
    while last + 1 < len(curve.requests) and curve.requests[last + 1] > level:
        last += 1
    period = (curve.at(first), curve.at(last + 1))
    return Suspect(*period, surge.weight, period)


def _failures(curve: Curve) -> Iterator[Suspect]:
    share = min(0.5, _FAILED_SHARE + 2 * curve.usual_failed_share)
    failing = (
        Suspect(curve.at(n), curve.at(n + 1), errors)
        for n, (count, errors) in enumerate(zip(curve.requests, curve.errors))
        if errors > count * share
    )
    return (x for x in _joined(failing) if x.weight >= LEAST_ERRORS / 2)


def silences(curve: Curve) -> Iterator[Suspect]:
    """Nearly nothing was logged, between busy minutes, at a time that is busy on other days."""
    bins, place = curve.requests, 1
    if curve.last_at - curve.first_at < DAY_S:
        return
    lead = max(1, 600 // curve.bin_s)
    import statistics

    while place < len(bins):
        before = bins[max(0, place - lead) : place]
        level, end = max(before) * _SILENT_SHARE, place
        if bins[place] < level:
            level = statistics.median(before) * _SILENT_SHARE
            while end < len(bins) and bins[end] < level:
                end += 1
        start_at, end_at = curve.at(place), curve.at(end)
        if end < len(bins) and end_at - start_at >= _LEAST_SILENCE_S:
            others = curve.on_other_days(start_at, min(end_at, start_at + DAY_S / 2))
            usual = min(statistics.median_low(others or [0]), level / _SILENT_SHARE / curve.bin_s)
            if usual * (end_at - start_at) >= _LEAST_MISSED:
                yield Suspect(start_at, end_at, usual * (end_at - start_at))
        place = end + 1
