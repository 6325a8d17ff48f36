"""The access log since the last change, and the CPU that its busiest seconds must have taken."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.budget.evidence.hits import CLOCK_SLACK_S, recent_hits, workers_ran_out
from tuner.model.evidence import Effort
from tuner.model.facts import Facts
from tuner.model.traffic import Traffic, TrafficPoint
from tuner.model.units import KIB
from tuner.model.unknown import known

ENOUGH_REQUESTS = 30  # With fewer, the CPU time is mostly that of starting up.
STEADY_S = 3
SMALL_FILE_BYTES = 64 * KIB  # It fits in a socket's buffer, so no client can hold a worker with it.
# A download that was broken off is logged with what it got, which is at least this.
STALLED_BYTES = 16 * KIB
LARGE_SHARE = 0.25  # At this share of the files, large ones are nearly all of the bytes.
# An estimate this far above the CPUs means that the busiest second had cheaper requests.
IMPOSSIBLE_SHARE = 1.5


@dataclass(frozen=True)
class Use:
    """At the peak, in workers."""

    running: float
    runnable: float


@dataclass(frozen=True)
class Load:
    traffic: Traffic
    points: tuple[TrafficPoint, ...]  # Those that lie wholly after the last change.
    workers: int  # Apache's limit.
    has_large_files: bool

    @property
    def requests(self) -> int:
        return sum(point.requests for point in self.points)

    @property
    def is_static(self) -> bool:
        return self.traffic.dynamic_requests * 2 < self.traffic.requests

    @property
    def is_small_files(self) -> bool:
        sizes = self.traffic.size_bytes
        most_bytes = STALLED_BYTES if self.has_large_files else SMALL_FILE_BYTES
        return self.is_static and sizes is not None and sizes.p50 <= most_bytes

    @property
    def is_large_files(self) -> bool:
        return self.is_static and self.traffic.size_bytes is not None and not self.is_small_files

    @property
    def concurrency(self) -> int | None:
        return _peak([point.peak_concurrency for point in self.points])

    @property
    def dynamic_concurrency(self) -> int | None:
        return _peak([point.peak_dynamic_concurrency for point in self.points])

    @property
    def rate_per_s(self) -> float:
        """Requests finished in a busy second, at least.

        A log has their starts, and in one second every worker can start one more than it ends.
        """
        rates = sorted((x.requests / x.length_s for x in self.points), reverse=True)
        steady = [x.requests / x.length_s for x in self.points if x.length_s >= STEADY_S]
        peaks = (x.peak_requests_per_second - self.workers for x in self.points)
        return max(0, *rates[STEADY_S - 1 : STEADY_S], *steady, *peaks, 0)

    def served_since(self, started_at: float) -> float:
        traffic = self.traffic
        served = sum(x.requests for x in traffic.timeline if x.at + x.length_s > started_at)
        first_at, last_at = traffic.first_at or 0, traffic.last_at or 0
        if not traffic.whole and started_at < first_at:  # The part that was not read was alike.
            return served * (last_at + 1 - started_at) / (last_at + 1 - first_at)
        return served

    def use(self, effort: Effort, started_at: float, cpus: float) -> Use | None:
        """Its CPU time for each request, times the busiest rate."""
        served = self.served_since(started_at)
        if served < ENOUGH_REQUESTS or not self.rate_per_s or not effort.cpu_s:
            return None
        running = effort.cpu_s / served * self.rate_per_s
        if running > cpus * IMPOSSIBLE_SHARE:
            return None
        return Use(running, running * (1 + effort.waiting_s / effort.cpu_s))


def recent_load(facts: Facts) -> Load | None:
    logs, service = facts.evidence.logs, facts.apache.service
    if logs is None or logs.traffic is None:
        return None
    traffic, since = logs.traffic, int(logs.changed_at or 0)
    if service and recent_hits(facts, "workers") and not workers_ran_out(facts):
        since = max(since, int(service.started_at + CLOCK_SLACK_S))
    workers = known(facts.servers.main.setting("MaxRequestWorkers").number) or 0
    all_new = (traffic.first_at or 0) >= since
    points = tuple(x for x in traffic.timeline if x.requests and (all_new or x.at >= since))
    content = known(facts.content)
    large = any(x.large > x.files * LARGE_SHARE for x in (content.samples if content else ()))
    return Load(traffic, points, workers, large) if points else None


def _peak(counts: Sequence[int | None]) -> int | None:
    return max((count for count in counts if count is not None), default=None)
