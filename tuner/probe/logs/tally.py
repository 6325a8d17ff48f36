"""Sums up requests in memory that does not grow with their number."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, compress, repeat
from operator import itemgetter, truediv

from tuner.model.traffic import Percentiles, Traffic
from tuner.probe.logs.clock import Memo
from tuner.probe.logs.concurrency import Concurrency
from tuner.probe.logs.long_lived import UPGRADED, LongLivedTally
from tuner.probe.logs.parser import MICROSECONDS, Batch
from tuner.probe.logs.paths import PathTally, RequestPath, handled_by, request_path
from tuner.probe.logs.timeline import Timeline

_NO_BODY = {b"-": b"0"}
_EXACT_VALUES = 50_000
_KEPT_BITS = 8  # Once there are more values than that, each is rounded by at most 0.4%.


class Distribution:
    def __init__(self) -> None:
        self._rounded: Counter[int] = Counter()
        self._exact: Counter[int] = Counter()
        self._most = 0

    def add(self, values: Iterable[int]) -> None:
        self._exact.update(values)
        if len(self._exact) > _EXACT_VALUES:
            self._most = max(self._most, *self._exact)
            for value, count in self._exact.items():
                if (shift := value.bit_length() - _KEPT_BITS) > 0:
                    value = (value >> shift << shift) + (1 << shift - 1)
                self._rounded[value] += count
            self._exact.clear()

    def percentiles(self, unit: int = 1) -> Percentiles | None:
        counts = sorted((self._rounded + self._exact).items())
        if not counts:
            return None
        ranks = list(accumulate(count for _, count in counts))
        most = max([self._most, *self._exact])
        places = (bisect_left(ranks, math.ceil(ranks[-1] * x / 100)) for x in (50, 90, 99))
        p50, p90, p99 = (min(counts[place][0], most) / unit for place in places)
        return Percentiles(p50, p90, p99, most / unit)


class Tally:
    def __init__(self) -> None:
        self.requests = self.unparsed_lines = self.own_requests = 0
        self.health_checks: Counter[str] = Counter()
        self._dynamic = self._timed = 0
        self._whole_seconds = False
        self._first_at, self._last_at = math.inf, 0.0
        self._statuses: Counter[bytes] = Counter()
        self._sizes, self._durations = Distribution(), Distribution()
        self._page_of = Memo(request_path).__getitem__
        self._paths = PathTally()
        self._long_lived = LongLivedTally()
        self._timeline = Timeline()
        self.seconds: dict[int, tuple[int, int]] = {}  # The last hours, once `traffic` has run.
        self._concurrency = Concurrency(self._timeline)

    def add(self, batch: Batch) -> None:
        self.requests += len(batch.seconds)
        self._first_at = min(self._first_at, min(batch.seconds))
        self._last_at = max(self._last_at, max(batch.seconds))
        self._statuses.update(batch.statuses or ())
        failed = map(bytes.startswith, batch.statuses or (), repeat(b"5"))
        sizes = batch.sizes or ()
        self._sizes.add(map(int, map(_NO_BODY.get, sizes, sizes)))
        pages = self._pages(batch)
        self._paths.add_order(pages, batch.seconds)
        self._paths.add(pages, batch.durations_us)
        self._long_lived.add(batch, pages)
        # With no path to tell by, any request may be dynamic.
        dynamic = list(map(itemgetter(1), pages)) or [True] * len(batch.seconds)
        self._dynamic += sum(dynamic)
        seconds = batch.seconds
        self._timeline.count(seconds, compress(seconds, failed), compress(seconds, dynamic))
        if batch.durations_us:
            self._timed += len(batch.durations_us)
            self._whole_seconds |= batch.whole_second_durations
            self._durations.add(batch.durations_us)
            lengths = map(truediv, batch.durations_us, repeat(MICROSECONDS))
            exact = batch.fine_starts and not batch.whole_second_durations
            self._concurrency.add(zip(batch.starts, lengths, dynamic), exact)

    def _pages(self, batch: Batch) -> list[RequestPath]:
        pages = list(map(self._page_of, batch.paths or ()))
        if batch.handlers:
            pages = list(map(handled_by, pages, batch.handlers))
        if batch.statuses and UPGRADED in batch.statuses:  # A tunnel is no page, however slow.
            pages = [
                RequestPath(page.path, False) if status == UPGRADED else page
                for page, status in zip(pages, batch.statuses)
            ]
        return pages

    def settle(self, before: float) -> None:
        self._timeline.settle(before)
        self._concurrency.settle(before)

    def traffic(self, files: Iterable[str], formats: Iterable[str], whole: bool) -> Traffic:
        self._concurrency.finish()
        timed = self._timed > 0
        self.seconds = self._timeline.open_seconds()
        points = self._timeline.points(timed)
        return Traffic(
            files=tuple(files),
            requests=self.requests,
            unparsed_lines=self.unparsed_lines,
            first_at=self._first_at if self.requests else None,
            last_at=self._last_at if self.requests else None,
            whole=whole,
            peak_requests_per_second=max((x.peak_requests_per_second for x in points), default=0),
            peak_concurrency=max(x.peak_concurrency or 0 for x in points) if timed else None,
            peak_dynamic_concurrency=(
                max(x.peak_dynamic_concurrency or 0 for x in points) if timed else None
            ),
            dynamic_requests=self._dynamic,
            latency_s=self._durations.percentiles(MICROSECONDS),
            size_bytes=self._sizes.percentiles(),
            statuses={status.decode(): count for status, count in sorted(self._statuses.items())},
            busiest=self._paths.busiest(),
            slowest=self._paths.slowest(),
            timeline=points,
            timed_requests=self._timed,
            concurrency_exact=timed and self._concurrency.exact,
            whole_second_durations=self._whole_seconds,
            formats=tuple(formats),
            own_requests=self.own_requests,
            long_lived=self._long_lived.summary(self._paths, self._dynamic),
            health_checks=dict(self.health_checks.most_common()),
        )
