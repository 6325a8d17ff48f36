"""How many requests were in progress at once.

With starts finer than a second, that is a sweep. %t gives only the second, and a sweep would
then take a whole second's requests to begin together. There the answer is the fewest workers
that could have served every request, beginning each within its second.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from heapq import heapreplace
from itertools import repeat
from operator import itemgetter, sub

from tuner.probe.logs.timeline import Timeline

Request = tuple[float, float, bool]  # Start, duration in seconds, and whether it is dynamic.

# A line is written when its request ends, so this many wait to be put in order of their starts.
_WAITING = 100_000
_MOST_WAITING = 3 * _WAITING
# Workers are counted for a block at a time. Each block forgets how late the last one ran, by
# under a second, so the count is low by at most one part in this many.
_BLOCK_S = 60
# httpd reads the clock after it has answered, when the client's next request may have begun.
_HANDOVER_S, _HANDOVER_SHARE = 0.005, 0.05


class Concurrency:
    def __init__(self, timeline: Timeline) -> None:
        self.exact = True
        self._timeline = timeline
        self._waiting: list[Request] = []
        self._limit = 2 * _WAITING
        self._measured_to = 0.0
        self._ends: tuple[list[float], list[float]] = ([], [])  # Of all, and of the dynamic.
        self._guesses = [1, 1]

    def add(self, requests: Iterable[Request], exact: bool) -> None:
        self.exact &= exact
        batch = list(requests)
        if min(batch)[0] < self._measured_to:
            batch = self._catch_up(batch)
        self._waiting += batch

    def settle(self, before: float) -> None:
        """Every log has been read up to about this time."""
        if len(self._waiting) > self._limit:
            self._waiting.sort()
            cut_at = int(min(before, self._waiting[-_WAITING][0]))
            self._measure(bisect_left(self._waiting, (cut_at,)))
            if len(self._waiting) > _MOST_WAITING:  # The lines are in no order of time.
                self._begin_again()
            self._limit = len(self._waiting) + _WAITING

    def finish(self) -> None:
        self._waiting.sort()
        self._measure(len(self._waiting))

    def _begin_again(self) -> None:
        self.finish()
        self._measured_to, self._ends = 0.0, ([], [])

    def _catch_up(self, batch: list[Request]) -> list[Request]:
        edge = self._measured_to
        if sum(start + length < edge for start, length, _ in batch) > len(batch) / 2:
            self._begin_again()  # Time has gone back, as in `zcat access.log.*`.
            return batch
        for start, length, dynamic in batch:
            if start < edge:
                self._timeline.one_more(start, min(edge, start + length), dynamic)
                for ends in self._ends[: 1 + dynamic]:
                    ends.append(start + length)
        return [request for request in batch if request[0] >= edge]

    def _measure(self, count: int) -> None:
        waiting, done = self._waiting, 0
        while done < count:
            end = bisect_left(waiting, (int(waiting[done][0]) + _BLOCK_S,), done, count)
            block = waiting[done:end]
            self._measure_block(block, False)
            self._measure_block(list(filter(itemgetter(2), block)), True)
            self._measured_to, done = block[-1][0], end
        del waiting[:count]

    def _measure_block(self, block: Sequence[Request], dynamic: bool) -> None:
        if not block:
            return
        running = sorted(end for end in self._ends[dynamic] if end > block[0][0])
        if self.exact:
            ends = [at + x - min(_HANDOVER_S, x * _HANDOVER_SHARE) for at, x, _ in block]
            ends = sorted(running + ends)
            peaks = _sweep(block, len(running), ends)
        else:
            ends = sorted(running + [at + length for at, length, _ in block])
            workers = _fewest_workers(block, running, self._guesses[dynamic])
            self._guesses[dynamic] = workers
            peaks = _spread(workers, block, len(running), ends)
        for second, peak in peaks.items():
            self._timeline.in_flight(second, peak, dynamic)
        self._ends[dynamic][:] = ends[bisect_right(ends, block[-1][0]) :]


def _sweep(block: Sequence[Request], running: int, ends: list[float]) -> dict[int, int]:
    starts = list(map(itemgetter(0), block))
    begun = range(running + 1, running + len(block) + 1)
    counts = list(map(sub, begun, map(bisect_right, repeat(ends), starts)))
    return {second: max(1, *counts[span]) for second, span in _by_second(starts)}


def _by_second(starts: list[float]) -> Iterable[tuple[int, slice]]:
    first = 0
    while first < len(starts):
        second = int(starts[first])
        last = bisect_left(starts, second + 1, first)
        yield second, slice(first, last)
        first = last


def _fewest_workers(block: Sequence[Request], running: list[float], guess: int) -> int:
    too_few = max(0, len(running) - 1)
    enough = min(max(guess, too_few + 1), len(running) + len(block))
    while not _can_serve(enough, block, running):
        too_few, enough = enough, 2 * enough
    trial = enough - 1  # The guess is often right.
    while enough - too_few > 1:
        if _can_serve(trial, block, running):
            enough = trial
        else:
            too_few = trial
        trial = (too_few + enough) // 2
    return enough


def _can_serve(workers: int, block: Sequence[Request], running: list[float]) -> bool:
    free_at = [0.0] * (workers - len(running)) + running  # Sorted, and so a heap.
    for start, length, _ in block:
        soonest = free_at[0]
        if soonest <= start:
            heapreplace(free_at, start + length)
        elif soonest - start < 1:
            heapreplace(free_at, soonest + length)
        else:
            return False
    return True


def _spread(
    workers: int, block: Sequence[Request], running: int, ends: list[float]
) -> dict[int, int]:
    """For the timeline: the busiest second gets the block's workers, and others their share."""
    lengths = list(map(itemgetter(1), block))
    loads = {}
    for second, span in _by_second(list(map(itemgetter(0), block))):
        own = lengths[span]
        own_s = sum(own) if max(own) < 1 else sum(map(min, own, repeat(1.0)))
        loads[second] = own_s + max(0, running + span.start - bisect_right(ends, second + 0.5))
    scale = workers / (max(loads.values()) or 1)
    return {second: max(1, round(load * scale)) for second, load in loads.items()}
