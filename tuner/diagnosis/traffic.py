"""The access log's busiest minute since the limits changed: its rate, and what it cost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tuner.model.facts import Facts
from tuner.model.incidents import Incident, Week
from tuner.model.traffic import NEAR_S, BusyMinute, LongLived, Traffic, TrafficPoint
from tuner.model.units import KIB
from tuner.model.unknown import known

STEADY_S = 3  # A log has whole seconds, of which a peak's first and last are partly empty.
PEAK_S = 10  # The run of seconds that stands for a peak.
MINUTE_S = 60
RUSH_S = 2  # What happens in one go can still fall into two of the log's seconds.
# Independent visitors give counts whose variance is their mean. A full pool gives far less.
LEVEL_S, LEVEL_VARIANCE = 5, 0.2
FEW_SHARE = 0.01  # Of the requests: health checks, a stray script.
SMALL_FILE_BYTES = 64 * KIB  # It fits in a socket's buffer, so no client can hold a worker with it.
# A download that was broken off is logged with what it got, which is at least this.
STALLED_BYTES = 16 * KIB
LARGE_SHARE = 0.25  # At this share of the files, large ones are nearly all of the bytes.


@dataclass(frozen=True)
class RecentTraffic:
    """The logged traffic that the diagnosis goes by."""

    traffic: Traffic
    points: tuple[TrafficPoint, ...]  # Those that lie wholly after the last change.
    minute: BusyMinute
    workers: int  # Apache's limit.
    has_large_files: bool
    week: Week | None = None
    around: Traffic | None = None  # The minutes around the peak, if they were read apart.
    incidents: tuple[Incident, ...] = ()

    @property
    def at_the_peak(self) -> Traffic:
        return self.around or self.traffic

    @property
    def peak_points(self) -> tuple[TrafficPoint, ...]:
        return self.around.timeline if self.around else self.points

    @property
    def _ordinary_points(self) -> Sequence[TrafficPoint]:
        """Requests may pile up at another time than the peak's."""
        if self.around is None:
            return self.points
        calm = (
            x
            for x in self.points
            if not any(y.has_flood_between(x.at, x.at + x.length_s) for y in self.incidents)
        )
        return (*self.around.timeline, *calm)

    @property
    def requests(self) -> int:
        return sum(point.requests for point in self.points)

    @property
    def end_at(self) -> float:
        return self.minute.at + len(self.minute.requests)

    def is_near(self, at: float | None) -> bool:
        """Whether something happened at about the time of the peak."""
        return at is None or self.minute.at - NEAR_S <= at <= self.end_at + NEAR_S

    def overlaps(self, during: tuple[float, float] | None) -> bool:
        return during is None or (during[0] <= self.end_at and self.minute.at <= during[1])

    @cached_property
    def rate_per_s(self) -> float:
        """Requests finished in a busy second."""
        return _steady_rate(self.minute.requests, self.workers)

    @cached_property
    def dynamic_per_s(self) -> float:
        return _steady_rate(self.minute.dynamic, self.workers)

    @property
    def mean_per_s(self) -> float:
        """Over the whole peak, with the seconds in which the server stalled."""
        busy = _trimmed(self.minute.requests)
        inner = busy[1:-1]
        # The first and last seconds are partly empty, unless a wave of clients fell into them.
        return max(sum(x) / len(x) for x in (inner, busy)) if any(inner) else self.rate_per_s

    @property
    def dynamic_share(self) -> float:
        return sum(self.minute.dynamic) / max(1, sum(self.minute.requests))

    @property
    def failed_share(self) -> float:
        """Of the requests at the peak: those that ended in a server error."""
        near = [x for x in self.peak_points if self.overlaps((x.at, x.at + x.length_s))]
        return sum(x.server_errors for x in near) / max(1, sum(x.requests for x in near))

    @property
    def dynamic_queue(self) -> float:
        """The most that had begun beyond what a full pool could finish, and so were waiting."""
        longest = queue = 0.0
        for count in self.minute.dynamic:
            queue = max(0, queue + count - self.dynamic_per_s)
            longest = max(longest, queue)
        return longest

    @property
    def held_back(self) -> float:
        """`dynamic_queue`, where the rate then stayed more level than visitors ever arrive.

        Clients that wait for an answer can be no further ahead of it than there are of them.
        """
        level = _trimmed(self.minute.dynamic)[2:-1]
        if len(level) < LEVEL_S:
            return 0
        mean = sum(level) / len(level)
        variance = sum((count - mean) ** 2 for count in level) / (len(level) - 1)
        return self.dynamic_queue if variance < mean * LEVEL_VARIANCE else 0

    def requests_within(self, seconds: float) -> float:
        """How many began in that time at the peak, which may itself have been shorter."""
        lasted_s = len(_trimmed(self.minute.requests))
        went_on = lasted_s >= MINUTE_S - STEADY_S
        return self.mean_per_s * (seconds if went_on else min(seconds, lasted_s))

    def sustained_within(self, seconds: float, queue: float) -> float:
        """The same, without a queue of that many requests, which is served in one go as the
        clients ahead of it leave. A peak that was no longer than that time is all one such go."""
        busy = _trimmed(self.minute.requests)
        if len(busy) <= max(seconds, RUSH_S):
            return self.requests_within(seconds)
        rush = max(sum(busy[n : n + RUSH_S]) for n in range(len(busy)))
        return (sum(busy) - min(rush, queue)) / (len(busy) - RUSH_S) * seconds

    @property
    def rose_gradually(self) -> bool:
        """Whether half of the peak was there already in the minutes before it."""
        return self.minute.earlier_per_s * 2 >= self.rate_per_s > 0

    @property
    def is_small_files(self) -> bool:
        sizes = self.at_the_peak.size_bytes
        most_bytes = STALLED_BYTES if self.has_large_files else SMALL_FILE_BYTES
        return self.dynamic_share < FEW_SHARE and sizes is not None and sizes.p50 <= most_bytes

    @property
    def is_large_files(self) -> bool:
        sizes = self.at_the_peak.size_bytes
        most_bytes = STALLED_BYTES if self.has_large_files else SMALL_FILE_BYTES
        return self.dynamic_share * 2 < 1 and sizes is not None and sizes.p50 > most_bytes

    @property
    def long_lived(self) -> LongLived:
        found = filter(None, (self.traffic.long_lived, self.at_the_peak.long_lived))
        return max(found, key=lambda x: x.possible_tunnels + x.peak_streams, default=LongLived())

    @property
    def concurrency(self) -> int | None:
        return _most([point.peak_concurrency for point in self._ordinary_points])

    @property
    def dynamic_concurrency(self) -> int | None:
        return _most([point.peak_dynamic_concurrency for point in self._ordinary_points])

    def logged_since(self, started_at: float) -> float:
        """With Apache's requests to itself, whose connections the kernel counts too."""
        own_share = self.traffic.own_requests / max(1, self.traffic.requests)
        return self.served_since(started_at) * (1 + own_share)

    def served_since(self, started_at: float) -> float:
        traffic = self.traffic
        served = sum(x.requests for x in traffic.timeline if x.at + x.length_s > started_at)
        first_at, last_at = traffic.first_at or 0, traffic.last_at or 0
        if traffic.whole or started_at >= first_at:
            return served
        if self.week and self.week.points:
            known_from = min(first_at, max(started_at, self.week.points[0].at))
            served, first_at = (
                served + round(self.week.requests_between(known_from, first_at)),
                known_from,
            )
            if self.week.is_all:
                return served
        # The time before what is known was alike.
        return served * (last_at + 1 - started_at) / (last_at + 1 - first_at)


def requests_in_progress(facts: Facts) -> int:
    """They have used CPU time, and are in no log yet."""
    moment = facts.evidence.moment
    now = moment.timeline[0].apache if moment and moment.timeline else None
    return now.busy - now.keep_alive if now else 0


def recent_traffic(facts: Facts) -> RecentTraffic | None:
    return facts.derived(_recent_traffic)


def _recent_traffic(facts: Facts) -> RecentTraffic | None:
    logs = facts.evidence.logs
    if logs is None or logs.traffic is None:
        return None
    traffic, since = logs.traffic, int(logs.changed_at or 0)
    since = min(since, int(logs.peak.at)) if logs.peak else since
    all_new = (traffic.first_at or 0) >= since
    points = tuple(x for x in traffic.timeline if x.requests and (all_new or x.at >= since))
    minute = logs.peak or _minute_of(points, traffic)
    if minute is None:
        return None
    workers = known(facts.servers.main.setting("MaxRequestWorkers").number) or 0
    content = known(facts.content)
    large = any(x.large > x.files * LARGE_SHARE for x in (content.samples if content else ()))
    return RecentTraffic(
        traffic, points, minute, workers, large, logs.week, logs.peak_traffic, logs.incidents
    )


def _minute_of(points: Sequence[TrafficPoint], traffic: Traffic) -> BusyMinute | None:
    """For a snapshot that has only the timeline."""
    if not points:
        return None
    top = max(points, key=lambda point: point.requests)
    if top.length_s >= STEADY_S:
        at, counts = top.at, [round(top.requests / top.length_s)] * min(top.length_s, MINUTE_S)
    else:
        near = {int(x.at): x.requests for x in points if abs(x.at - top.at) <= MINUTE_S / 2}
        at, counts = min(near), [near.get(x, 0) for x in range(min(near), max(near) + 1)]
    share = traffic.dynamic_requests / max(1, traffic.requests)
    return BusyMinute(at, tuple(counts), tuple(round(count * share) for count in counts))


def _steady_rate(counts: Sequence[int], workers: int) -> float:
    """A log has the requests' starts, and in one second every worker can start one more than it
    ends. So the busiest second says little, and the middle of the busiest run stands for all."""
    start = max(range(len(counts)), key=lambda n: sum(counts[n : n + PEAK_S]))
    busy = _trimmed(counts[start : start + PEAK_S])
    if len(busy) < STEADY_S:
        return max(0, max(counts) - workers)
    middle = sorted(busy[1:-1])[len(busy) // 2 - 1]
    # Clients that are let in by waves leave gaps.
    return middle or sum(busy[1:]) / len(busy[1:])


def _trimmed(counts: Sequence[int]) -> Sequence[int]:
    """Without the quiet seconds before and after a peak."""
    level = sorted(counts)[-min(STEADY_S, len(counts))] / 10
    busy = [index for index, count in enumerate(counts) if count > level]
    return counts[busy[0] : busy[-1] + 1] if busy else ()


def _most(counts: Sequence[int | None]) -> int | None:
    return max((count for count in counts if count is not None), default=None)
