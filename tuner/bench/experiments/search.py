"""Looks for the values with the most throughput, in few trials.

Throughput rises with a worker limit until something else binds, and then stays level or falls. So
the limits first go together to the most that is of use, and come down from there by halves.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean
from typing import Optional

from tuner.bench.experiments.contest import STRAY_FAILURE_SHARE
from tuner.bench.experiments.model import Attempt, ShadowTrial, ShadowTrials, Values
from tuner.bench.statistics import NEGLIGIBLE

PLAIN_GAIN = 1.3  # One short trial settles a gain of this size. A smaller one is tried twice.
AFFORDABLE_LOSS = 0.02  # Of the best throughput seen, for a smaller limit.


class OutOfTimeError(Exception):
    pass


@dataclass(frozen=True)
class WorkerRange:
    """A limit on workers."""

    name: str
    most: int  # More would have no client to serve.
    step_name: str = ""  # The value of which it must be a multiple.
    least: int = 1  # Real traffic needs this many, for reasons that no trial shows.

    def whole(self, value: float, values: Values) -> int:
        step = values.get(self.step_name, 1)
        return max(1, math.floor(value / step)) * step


def is_acceptable(runs: ShadowTrials, max_p99_ms: float | None) -> bool:
    level = runs.level
    p99 = level.spread("p99_ms")
    if p99 is None or runs.oom_kills or level.failed_share > STRAY_FAILURE_SHARE:
        return False
    return max_p99_ms is None or p99.median <= max_p99_ms


@dataclass
class Search:
    """`measure` raises OutOfTimeError to end it. `fits` says whether memory holds the values."""

    counts: Sequence[WorkerRange]
    switches: Sequence[Values]  # Changes to try as they are, in this order.
    measure: Callable[[Values], ShadowTrial]
    fits: Callable[[Values], bool]
    max_p99_ms: Optional[float]
    attempts: list[Attempt]  # Beginning with the plan's.
    best: Values = field(init=False)
    held_by_memory: bool = field(init=False, default=False)

    def run(self) -> Values:
        self.best = plan = self.attempts[0].values
        with suppress(OutOfTimeError):
            self._challenge(self._top(plan))
            for switch in self.switches:
                self._challenge(self.best | switch)
            top = self._top(self.best)  # A switch may have removed what held it back.
            if not self._challenge(top) and not self._acceptable(top):
                self._bisect(self.best, top)
            for count in self.counts:
                self._descend(count, plan[count.name])
        return self.best

    def _top(self, plan: Values) -> Values:
        """The point nearest to every count's most, on the way there from the least, that fits."""
        most = {x.name: max(plan[x.name], x.whole(x.most, plan)) for x in self.counts}
        start = plan if self.fits(plan) else plan | {x.name: x.whole(1, plan) for x in self.counts}
        low, high = 0.0, 1.0
        while high - low > 1 / (2 * max(most.values(), default=1)):
            share = (low + high) / 2
            fitting = self.fits(self._between(start, most, share))
            low, high = (share, high) if fitting else (low, share)
        self.held_by_memory = not self.fits(plan | most)
        top = self._between(start, most, low) if self.held_by_memory else plan | most
        return top if self.fits(top) else plan

    def _between(self, low: Values, high: Values, share: float) -> Values:
        moved = (x for x in self.counts if low[x.name] != high[x.name])
        return low | {
            x.name: x.whole(low[x.name] * (high[x.name] / low[x.name]) ** share + 1e-9, low)
            for x in moved
        }

    def _bisect(self, low: Values, high: Values) -> None:
        """Something broke on the way up, such as a database's limit on connections."""
        for _ in range(3):
            middle = self._between(low, high, 0.5)
            if middle in (low, high) or not self._acceptable(low):
                return
            self._challenge(middle)
            low, high = (middle, high) if self._acceptable(middle) else (low, middle)

    def _descend(self, count: WorkerRange, planned: int) -> None:
        peak = self._rate(self.best)
        factor = 0.5
        while factor < 1:
            now = self.best[count.name]
            value = count.whole(max(now * factor, planned if now > planned else 0), self.best)
            smaller = {**self.best, count.name: value}
            if not count.least <= value < now:
                return
            # Down to the plan's value, being as good is enough. Below it, it has to be better.
            if self._challenge(smaller) or (now > planned and self._keeps_up(smaller, peak)):
                self.best, peak = smaller, max(peak, self._rate(smaller))
            elif now > planned:
                factor += 0.25
            else:
                return

    def _keeps_up(self, values: Values, peak: float) -> bool:
        return self._acceptable(values) and self._rate(values) >= peak * (1 - AFFORDABLE_LOSS)

    def _challenge(self, values: Values) -> bool:
        """Makes these the best, if they are better beyond noise."""
        if values == self.best or not self.fits(values):
            return False
        if not self.runs(values).runs:
            self._try(values)
        if self._acceptable(values) and 1 + NEGLIGIBLE <= self._gain(values) < PLAIN_GAIN:
            for each in (self.best, values):
                if len(self.runs(each).runs) < 2:
                    self._try(each)
        if self._gain(values) < 1 + NEGLIGIBLE:
            return False
        self.best = values
        return True

    def _gain(self, values: Values) -> float:
        new, old = self._acceptable(values), self._acceptable(self.best)
        if new != old:
            return math.inf if new else 0
        if new:
            return self._rate(values) / self._rate(self.best)
        # Neither will do, so go towards what might: first no failures, then a lower latency.
        both = self.runs(values), self.runs(self.best)
        sound = [is_acceptable(runs, None) for runs in both]
        if not self.fits(self.best):
            return math.inf
        if sound[0] != sound[1]:
            return math.inf if sound[0] else 0
        if sound[0]:
            after, before = (fmean(runs.level.samples("p99_ms")) for runs in both)
        else:
            after, before = (runs.level.failed_share for runs in both)
        return before / after if after else 1

    def _try(self, values: Values) -> None:
        self.attempts.append(Attempt(values, self.measure(values)))

    def runs(self, values: Values) -> ShadowTrials:
        return ShadowTrials(tuple(x.run for x in self.attempts if x.values == values))

    def _acceptable(self, values: Values) -> bool:
        return is_acceptable(self.runs(values), self.max_p99_ms) and self.fits(values)

    def _rate(self, values: Values) -> float:
        return fmean(run.trial.requests_per_s or 0 for run in self.runs(values).runs)
