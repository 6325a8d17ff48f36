"""Finds WebSockets, event streams and long polls in an access log, with or without durations.

A line bears the time at which its request began, and is written when it ends. So a request lasted
at least until the latest time in the lines before its own.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, compress, repeat
from operator import ge, sub

from tuner.model.traffic import LONG_LIVED_S, STREAM_NAMES, LongLived
from tuner.probe.logs.parser import MICROSECONDS, Batch
from tuner.probe.logs.paths import SHOWN, PathTally, RequestPath

UPGRADED = b"101"
MOST_PATHS = 200
ENOUGH_REQUESTS = 3
QUICK_SHARE = 0.9  # Of the other pages. With fewer, the whole site was slow.
ARRIVALS_S = 300  # Where only tunnels are logged, those that began in this time may all be open.
_MOST_SECONDS = 20_000


class _Overlap:
    """When requests were open, in bounded memory. Rounding can only lower their peak."""

    def __init__(self) -> None:
        self.count = 0
        self.step_s = 1
        self.changes: Counter[int] = Counter()

    def add(self, start: int, end: int) -> None:
        """It was open as second `start` ended, and as second `end` began."""
        self.count += 1
        self.changes[start // self.step_s] += 1
        self.changes[end // self.step_s] -= 1
        while len(self.changes) > _MOST_SECONDS:
            finer, self.changes = self.changes, Counter()
            for step, change in finer.items():
                self.changes[step // 2] += change
            self.step_s *= 2


class LongLivedTally:
    def __init__(self) -> None:
        self._tunnels, self._possible = _Overlap(), _Overlap()
        self._lengths_s: Counter[int] = Counter()
        self._long: dict[RequestPath, _Overlap] = {}
        self._all_long = 0

    def add(self, batch: Batch, pages: Sequence[RequestPath]) -> None:
        """`pages` is empty where the format has no path."""
        if batch.statuses is None:
            return
        starts, statuses = batch.seconds, batch.statuses
        if batch.durations_us:
            lengths = [each // MICROSECONDS for each in batch.durations_us]
        else:
            lengths = list(map(sub, accumulate(starts, max), starts))
        if UPGRADED in statuses:
            self._add_tunnels(batch, lengths)
        for line in compress(range(len(pages)), map(ge, lengths, repeat(LONG_LIVED_S))):
            page = pages[line]
            if not page.dynamic:  # A download, or a tunnel.
                continue
            self._all_long += 1
            is_tracked = page in self._long or len(self._long) < MOST_PATHS
            if statuses[line].startswith(b"2") and is_tracked:
                overlap = self._long.get(page) or self._long.setdefault(page, _Overlap())
                overlap.add(starts[line], starts[line] + lengths[line])

    def _add_tunnels(self, batch: Batch, lengths: Sequence[int]) -> None:
        next_at = math.inf  # The start of the next ordinary request, which soon ended.
        for start, length, status in reversed(
            list(zip(batch.seconds, lengths, batch.statuses or ()))
        ):
            if status != UPGRADED:
                next_at = start
                continue
            self._tunnels.add(start, start + length)
            if not batch.durations_us:
                length = max(length, int(min(next_at - start, ARRIVALS_S)))
            elif length in self._lengths_s or len(self._lengths_s) < _MOST_SECONDS:
                self._lengths_s[length] += 1
            self._possible.add(start, start + length)

    def summary(self, paths: PathTally, pages: int) -> LongLived | None:
        """`pages` is the number of dynamic requests."""
        streams = self._streams(paths, pages)
        if not (self._tunnels.count or streams):
            return None
        usual_s, usual = next(iter(self._lengths_s.most_common(1)), (None, 0))
        return LongLived(
            tunnels=self._tunnels.count,
            peak_tunnels=_peak(self._tunnels),
            possible_tunnels=_peak(self._possible),
            commonest_length_s=usual_s,
            of_that_length=usual,
            stream_paths=tuple(page.path for page in streams[:SHOWN]),
            peak_streams=_peak(*(self._long[page] for page in streams)),
        )

    def _streams(self, paths: PathTally, pages: int) -> list[RequestPath]:
        """Paths that usually answer late and well, while the rest of the site is quick."""
        long = {page: x.count for page, x in self._long.items() if x.count >= ENOUGH_REQUESTS}
        usually = [page for page, count in long.items() if count * 2 >= paths.requests(page)]
        others = pages - sum(map(paths.requests, usually))
        slow_others = self._all_long - sum(long[page] for page in usually)
        is_quick = others >= ENOUGH_REQUESTS and others - slow_others >= others * QUICK_SHARE
        found = (
            page
            for page in long
            if (is_quick and page in usually) or re.search(STREAM_NAMES, page.path)
        )
        return sorted(found, key=lambda page: -long[page])


def _peak(*overlaps: _Overlap) -> int:
    """The most that were open at once."""
    step_s = max((each.step_s for each in overlaps), default=1)
    changes: Counter[int] = Counter()
    for overlap in overlaps:
        for step, change in overlap.changes.items():
            changes[step * overlap.step_s // step_s] += change
    return max(accumulate(changes[step] for step in sorted(changes)), default=0)
