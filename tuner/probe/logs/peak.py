"""Picks the minute of the access log that the diagnosis looks at closely."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import accumulate

from tuner.model.traffic import FULL_KINDS, NEAR_S, BusyMinute, LimitHit

MINUTE_S = 60
EARLIER_S = 120  # The time before it, which shows whether the traffic came all at once.


def busiest_minute(
    seconds: Mapping[int, tuple[int, int]], hits: Iterable[LimitHit], changed_at: float | None
) -> BusyMinute | None:
    """Near the last time that a pool was full; else at any time since the limits changed.

    `seconds` has the requests that began in each second: all, and the dynamic ones.
    """
    since = int(changed_at or 0)
    times = [second for second in sorted(seconds) if second >= since]
    full = (x.last_at or 0 for x in hits if x.kind in FULL_KINDS and x.count_since_change)
    if at := max(full, default=0):
        # One pool may have changed since another was full.
        start = max(at - NEAR_S, since if since <= at else 0)
        times = [second for second in sorted(seconds) if start <= second <= at + NEAR_S] or times
    if not times:
        return None
    totals = [0, *accumulate(seconds[second][0] for second in times)]
    ends = [bisect_left(times, second + MINUTE_S) for second in times]
    first = max(range(len(times)), key=lambda n: (totals[ends[n]] - totals[n], n))
    begin, end = times[first], times[ends[first] - 1]
    counts = [seconds.get(second, (0, 0)) for second in range(begin, end + 1)]
    earlier = sum(seconds.get(second, (0, 0))[0] for second in range(begin - EARLIER_S, begin))
    requests, dynamic = zip(*counts)
    return BusyMinute(begin, requests, dynamic, round(earlier / EARLIER_S, 3))
