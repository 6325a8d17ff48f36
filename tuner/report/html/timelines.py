"""Traffic against the limits over time, from the access log and from a recording."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timezone

from tuner.model.evidence import Evidence, Sample, Workers
from tuner.model.traffic import Logs, TrafficPoint
from tuner.model.units import MIB
from tuner.report.html.charts import Chart, Label, Points, chart, steps

MOST_POOLS = 4
_HOUR_S = 3600


def timelines(evidence: Evidence, worker_limit: int | None) -> list[Chart]:
    traffic = evidence.logs.traffic if evidence.logs else None
    charts = [
        *_from_the_log(traffic.timeline if traffic else (), worker_limit),
        *_from_a_recording(evidence.recording.timeline if evidence.recording else ()),
    ]
    return list(filter(None, charts))


def week_chart(logs: Logs | None) -> Chart | None:
    """None where the charts of the log's end show all that there is."""
    if not (logs and logs.week and logs.week.points):
        return None
    if logs.traffic and logs.traffic.whole and not logs.incidents:
        return None
    points = logs.week.points
    rates = {"all": steps([(x.at, x.length_s, x.requests / x.length_s) for x in points])}
    if any(x.server_errors for x in points):
        rates["failed"] = steps([(x.at, x.length_s, x.server_errors / x.length_s) for x in points])
    return chart(
        "Requests per second, estimated from samples of the access log (times in UTC)",
        rates,
        x_label=_clock([point.at for point in points]),
        marked={str(n): (x.began_at, x.ended_at) for n, x in enumerate(logs.incidents, 1)},
    )


def _clock(times: Sequence[float]) -> Label:
    span_s = max(times) - min(times)
    form = "%H:%M:%S" if span_s < _HOUR_S else "%d %b %H:%M"
    return lambda at: datetime.fromtimestamp(at, timezone.utc).strftime(form)


def _from_the_log(points: Sequence[TrafficPoint], limit: int | None) -> Iterator[Chart | None]:
    if not points:
        return

    def line(value: Callable[[TrafficPoint], float | None]) -> list[Points]:
        return steps([(x.at, x.length_s, y) for x in points if (y := value(x)) is not None])

    clock = _clock([point.at for point in points])
    rates = {"peak": line(lambda x: x.peak_requests_per_second)}
    if any(point.server_errors for point in points):
        rates["server errors, mean"] = line(lambda x: x.server_errors / x.length_s)
    yield chart("Requests per second, from the access log", rates, x_label=clock)
    start, end = points[0].at, points[-1].at + points[-1].length_s
    yield chart(
        "Requests in progress, from the access log",
        {
            "all": line(lambda x: x.peak_concurrency),
            "dynamic": line(lambda x: x.peak_dynamic_concurrency),
        },
        {"MaxRequestWorkers today": [[(start, limit), (end, limit)]]} if limit else {},
        x_label=clock,
    )


def _from_a_recording(samples: Sequence[Sample]) -> Iterator[Chart | None]:
    if not samples:
        return

    def line(value: Callable[[Sample], float]) -> list[Points]:
        return steps([(sample.at, sample.length_s, value(sample)) for sample in samples])

    def workers(title: str, of: Callable[[Sample], Workers]) -> Chart | None:
        series = {"busy": line(lambda x: of(x).busy), "queued": line(lambda x: of(x).queued)}
        return chart(title, series, {"limit": line(lambda x: of(x).limit)}, x_label=clock)

    def pool(key: str) -> Callable[[Sample], Workers]:
        return lambda sample: sample.pools.get(key, Workers())

    clock = _clock([sample.at for sample in samples])
    yield workers("Apache's workers", lambda x: x.apache)
    keys = sorted({key for sample in samples for key in sample.pools})
    for key in sorted(keys, key=lambda k: -max(pool(k)(x).busy for x in samples))[:MOST_POOLS]:
        yield workers(f"PHP-FPM pool {key}", pool(key))
    cpus = {"Apache and PHP": line(lambda x: x.server_cpus)}
    if any(sample.database_cpus for sample in samples):
        cpus["database"] = line(lambda x: x.database_cpus)
    yield chart("CPUs in use", cpus, {"limit": line(lambda x: x.cpus)}, x_label=clock)
    used = {"in use": line(lambda x: x.memory_bytes / MIB)}
    limit = {"limit": line(lambda x: x.memory_limit_bytes / MIB)}
    yield chart("Memory, in MiB", used, limit, x_label=clock)
