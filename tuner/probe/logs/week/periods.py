"""When, to the second, the traffic or the errors of a stretch began and ended."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tuner.probe.logs.week.curve import Curve
from tuner.probe.logs.week.requests import LoggedRequest
from tuner.probe.logs.week.suspects import LEAST_ERRORS, LEAST_SURGE_REQUESTS, Period

_LATELY_S = 5


def still_fails(read: Sequence[LoggedRequest]) -> bool:
    """Files are served whatever the application does, so the last pages tell.

    So do the last seconds: when many clients leave at once, their requests can be logged as failed.
    """
    pages = sorted((x for x in read if x.page.dynamic), key=lambda x: x.second)
    last = pages[-LEAST_ERRORS:]
    if sum(x.failed for x in last) < LEAST_ERRORS * 0.8 or not last[-1].failed:
        return False
    lately = [x for x in pages if x.second > last[-1].second - _LATELY_S]
    return sum(x.failed for x in lately) >= len(lately) * 0.8


def surge_in(read: Sequence[LoggedRequest], usual: float | None, curve: Curve) -> Period | None:
    """The run of seconds with the most requests beyond twice the usual."""
    counts = _by_second(read)
    if usual is None or not counts:
        return None
    top = max(curve.requests[curve.place(min(counts)) : curve.place(max(counts)) + 1])
    period, excess = _best_run(counts, max(2 * usual, top / curve.bin_s / 10))
    return period if excess >= LEAST_SURGE_REQUESTS / 2 else None


def busy_in(read: Sequence[LoggedRequest]) -> Period | None:
    """Without the stray requests before and after."""
    counts = _by_second(read)
    if not counts:
        return None
    mean = sum(counts.values()) / (max(counts) + 1 - min(counts))
    return _best_run(counts, mean / 10)[0]


def _by_second(read: Sequence[LoggedRequest]) -> dict[int, float]:
    counts: dict[int, float] = defaultdict(float)
    for each in read:
        counts[each.second] += each.weight
    return counts


def failing_in(read: Sequence[LoggedRequest], share: float) -> Period | None:
    """The run of seconds with the most errors beyond that share of the requests."""
    scores: dict[int, float] = defaultdict(float)
    for each in read:
        scores[each.second] += each.weight * (each.failed - share)
    period, excess = _best_run(scores, 0)
    return period if excess >= LEAST_ERRORS * (1 - share) else None


def _best_run(scores: Mapping[int, float], cost_per_s: float) -> tuple[Period, float]:
    """Kadane's largest sum, in which every second costs the same whether or not it has a score."""
    best: tuple[Period, float] = ((0, 0), 0)
    start = previous = 0
    running = 0.0
    for second in sorted(scores):
        running -= (second - previous - 1) * cost_per_s
        if running <= 0:
            start, running = second, 0
        running, previous = running + scores[second] - cost_per_s, second
        if running > best[1]:
            best = ((start, second + 1), running)
    return best
