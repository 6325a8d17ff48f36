"""Figures from a histogram: pairs of milliseconds and how many requests took that long."""

from __future__ import annotations

import math
from collections.abc import Sequence

Histogram = Sequence[tuple[float, int]]

# A dropped SYN is sent again after 1 s, and again 2 s later.
SYN_RETRIES_S = (1, 3)
WINDOW_MS = 250  # The retry's timer may run late, and the request itself takes time.
CLUSTER = 3  # A cluster has at least this many requests, and this many times the window before.


def percentile(histogram: Histogram, percent: float) -> float | None:
    """By nearest rank."""
    rank = math.ceil(sum(count for _, count in histogram) * percent / 100)
    for ms, count in sorted(histogram):
        rank -= count
        if rank <= 0:
            return ms
    return None


def mean(histogram: Histogram) -> float | None:
    total = sum(count for _, count in histogram)
    return sum(ms * count for ms, count in histogram) / total if total else None


def syn_retries(histogram: Histogram) -> tuple[int, ...]:
    """The retry times just after which requests bunch up, on a server that is mostly fast."""

    def within(start_ms: float) -> int:
        return sum(count for ms, count in histogram if start_ms <= ms < start_ms + WINDOW_MS)

    if (percentile(histogram, 50) or 0) > WINDOW_MS:
        return ()
    return tuple(
        seconds
        for seconds in SYN_RETRIES_S
        if within(seconds * 1000) >= CLUSTER * max(1, within(seconds * 1000 - WINDOW_MS))
    )
