"""What one request costs, from CPU time and requests that cover the same period."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from tuner.bench.model import BenchResult, TrialsAtConcurrency
from tuner.capacity.model import Estimate, RequestCost, Timing, exactly
from tuner.diagnosis.bottleneck import CPU_FULL_SHARE
from tuner.model.budget import Basis
from tuner.model.evidence import Recording
from tuner.model.facts import Facts
from tuner.model.traffic import Traffic
from tuner.model.units import counted, duration_text
from tuner.model.unknown import CannotCheckError, Fact, Unknown, known
from tuner.pools.fpm_routes import pool_uses
from tuner.sizing.demand import Demand
from tuner.sizing.prediction import OTHER_LOAD, request_seconds

FAILING_SHARE = 0.01  # An error is cheaper than a page, so more would flatter the server.
MOST_QUEUED_SHARE = 0.2  # With more, the mean is largely time in the pool's queue.
ENOUGH_REQUESTS = 100
ENOUGH_CPU_S = 0.5  # With less, starting up and the clock's ticks are much of it.
IDLE_CPUS = 0.0005  # A server's housekeeping alone comes within reach of this.
MOST_UNSURE = 1.25  # The most requests that a period may hold, over the fewest.
MOST_UNPARSED_SHARE = 0.05
QUIET_START_S = 3600  # A log that begins later than this after the start has lost its beginning.

_REMEDY = "give --recording, --bench or --cpu-per-request"
_NO_DURATIONS = Unknown("the access log has no durations", "log %D, or give --response-time")


def peak_cost(demand: Demand) -> RequestCost | None:
    """The figures behind the prediction of `tuner recommend`, where a pool has been full."""
    seconds = request_seconds(demand)
    if seconds is None:
        return None
    cpu, held = (exactly(each).widened(OTHER_LOAD) for each in seconds)
    return RequestCost(
        Timing(cpu, Basis.MEASURED, "at the last peak"),
        Timing(held, Basis.MEASURED, "busy workers over the rate, while they were full"),
    )


def host_cost(facts: Facts) -> RequestCost:
    logs = facts.evidence.logs
    response, php_share = _logged_response(logs.traffic if logs else None)
    if known(response) and logs and logs.traffic and _queued_for_php(facts, logs.traffic):
        response = Unknown("the logged times include PHP-FPM's queue", "give --response-time")
    return RequestCost(_host_cpu(facts), response, php_share)


def _queued_for_php(facts: Facts, traffic: Traffic) -> bool:
    limits = (known(x.pool.setting("pm.max_children").number) for x in pool_uses(facts))
    children = sum(filter(None, limits))
    queued = sum(
        x.requests for x in traffic.timeline if (x.peak_dynamic_concurrency or 0) > children
    )
    return bool(children) and queued > traffic.requests * MOST_QUEUED_SHARE


def bench_cost(result: BenchResult) -> RequestCost:
    levels = [level for level in result.levels if level.failed_share <= FAILING_SHARE]
    costs = [
        trial.server.cpus / trial.requests_per_s
        for level in levels
        for trial in level.trials
        if trial.server and trial.server.cpus > 0
        if trial.requests_per_s and trial.requests_per_s > 0
    ]
    cpu: Fact[Timing] = Unknown(
        "the result holds no CPU time of the server", "run `tuner bench` on the server itself"
    )
    if costs:
        cpu = _of_trials(costs, f"{counted(len(costs), 'trial')} of {result.label}")
    elif not levels:
        cpu = Unknown("requests failed at every concurrency of the result")
    return RequestCost(cpu, _unqueued_response(levels, result))


def _of_trials(samples: Sequence[float], note: str) -> Timing:
    middle = statistics.median(samples)
    low, high = min(*samples, middle / OTHER_LOAD), max(*samples, middle * OTHER_LOAD)
    return Timing(Estimate(middle, low, high), Basis.MEASURED, note)


def _unqueued_response(levels: Sequence[TrialsAtConcurrency], result: BenchResult) -> Fact[Timing]:
    """At a full CPU, most of a response's time is spent waiting for it."""
    cpus = result.machine.cpus or 1
    for level in levels[:1]:
        times = [ms / 1000 for ms in level.samples("mean_ms") if ms > 0]
        spare = all(x.server and x.server.cpus < cpus * CPU_FULL_SHARE for x in level.trials)
        if times and level.concurrency and (spare or level.concurrency <= cpus):
            return _of_trials(times, f"{counted(level.concurrency, 'client')} in {result.label}")
    return Unknown("the result has no trial without a queue", "give --response-time")


def _host_cpu(facts: Facts) -> Fact[Timing]:
    recording = facts.evidence.recording
    try:
        if recording and not recording.unattended:  # The logs seldom cover all of its days.
            return _recorded_cpu(recording, facts)
        return _cpu_since_start(facts)
    except CannotCheckError as error:
        return error.unknown


def _cannot(reason: str, remedy: str = _REMEDY) -> CannotCheckError:
    return CannotCheckError(Unknown(reason, remedy))


def _recorded_cpu(recording: Recording, facts: Facts) -> Timing:
    counted_too = [x for x in recording.timeline if x.apache.requests_per_s is not None]
    samples = counted_too or recording.timeline
    if not samples:
        raise _cannot("the recording is empty")
    if counted_too:
        total = sum((x.apache.requests_per_s or 0) * x.length_s for x in samples)
        requests = Estimate(total, total, total)
    else:
        start, end = samples[0].at, samples[-1].at + samples[-1].length_s
        requests = _requests(facts, (start, start), end, "the recording")
    cpu_s = sum(x.server_cpus * x.length_s for x in samples)
    length_s = sum(x.length_s for x in samples)
    _require_enough(requests, cpu_s, length_s)
    note = f"{requests.value:,.0f} requests in a recording of {duration_text(length_s)}"
    return Timing(requests.into(cpu_s).widened(OTHER_LOAD), Basis.MEASURED, note)


def _cpu_since_start(facts: Facts) -> Timing:
    """Apache and PHP-FPM may have started at different times, so each has its own period."""
    service, counters, now = facts.apache.service, facts.evidence.counters, facts.evidence.now
    if not service or not counters or now is None:
        raise _cannot("no running Apache shows its CPU time")
    requests = _requests(facts, (service.started_at,) * 2, now, "Apache's time since its start")
    length_s = now - service.started_at
    _require_enough(requests, counters.apache.cpu_s + counters.php.cpu_s, length_s)
    parts = [requests.into(counters.apache.cpu_s)]
    starts = [master.started_at for fpm in facts.fpms if (master := known(fpm.service))]
    if starts and counters.php.cpu_s:
        served = _requests(facts, (min(starts), max(starts)), now, "PHP-FPM's time since its start")
        parts.append(served.into(counters.php.cpu_s))
    cost = Estimate(*(sum(getattr(x, end) for x in parts) for end in ("value", "low", "high")))
    note = f"{requests.value:,.0f} requests in the {duration_text(length_s)} since Apache started"
    return Timing(cost.widened(OTHER_LOAD), Basis.MEASURED, note)


def _require_enough(requests: Estimate, cpu_s: float, length_s: float) -> None:
    if requests.low < ENOUGH_REQUESTS or cpu_s < max(ENOUGH_CPU_S, IDLE_CPUS * length_s):
        raise _cannot("the server has done too little work to tell from idling")


def _requests(facts: Facts, starts: tuple[float, float], end: float, period: str) -> Estimate:
    """Those logged in a period that began between the two `starts`."""
    logs, now = facts.evidence.logs, facts.evidence.now
    if logs and logs.unread:
        raise _cannot(logs.unread[0].reason)
    traffic = logs.traffic if logs else None
    if traffic is None or traffic.first_at is None or traffic.last_at is None:
        raise _cannot("no access log counts the requests")
    if traffic.unparsed_lines > traffic.requests * MOST_UNPARSED_SHARE:
        raise _cannot(f"{traffic.unparsed_lines:,} lines of the access log could not be read")
    earliest, latest = map(math.floor, starts)  # A log has whole seconds.
    late_s = traffic.first_at - earliest
    if late_s > (QUIET_START_S if traffic.whole else 0) or end > (now or traffic.last_at + 1):
        raise _cannot(f"the access log does not cover {period}")
    fewest = most = 0
    for point in traffic.timeline:
        first = max(point.at, math.floor(traffic.first_at))
        last = min(point.at + point.length_s - 1, traffic.last_at)
        fewest += point.requests * (first >= latest and last <= end)
        most += point.requests * (last >= earliest and first <= end)
    if most < ENOUGH_REQUESTS:
        raise _cannot(f"only {counted(most, 'request')} fell in {period}")
    if most > fewest * MOST_UNSURE:
        raise _cannot(f"the access log cannot be matched closely to {period}")
    return Estimate((fewest + most) / 2, fewest, most)


def _logged_response(traffic: Traffic | None) -> tuple[Fact[Timing], float]:
    """The mean, which is what occupies workers, and the share of it that PHP takes."""
    if not traffic or not traffic.latency_s or traffic.whole_second_durations:
        return _NO_DURATIONS, 1.0
    latency = traffic.latency_s
    # The mean that the percentiles imply, with each band of requests at its lower and upper end.
    low = 0.4 * latency.p50 + 0.09 * latency.p90 + 0.01 * latency.p99
    high = 0.5 * latency.p50 + 0.4 * latency.p90 + 0.1 * latency.p99
    mean, php_share = (low + high) / 2, 1.0
    paths = [(x, x.mean_s * x.requests) for x in traffic.busiest if x.mean_s]
    covered = sum(path.requests for path, _ in paths)
    if paths and covered * MOST_UNSURE >= traffic.timed_requests:
        total_s = sum(time_s for _, time_s in paths)
        mean = total_s / covered
        php_share = sum(time_s for path, time_s in paths if path.dynamic) / total_s or 1.0
    if low <= 0 or traffic.timed_requests < ENOUGH_REQUESTS:
        return _NO_DURATIONS, 1.0
    seconds = Estimate(mean, min(low, mean), max(high, mean))
    return Timing(seconds, Basis.MEASURED, f"{traffic.timed_requests:,} logged requests"), php_share
