"""What the logs say, for a person and as JSON."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from datetime import datetime, tzinfo

from tuner.model.error_codes import EXPLANATIONS
from tuner.model.facts import Facts
from tuner.model.text import wrap
from tuner.model.traffic import ErrorGroup, LimitHit, Logs, PathStat, Percentiles, Traffic
from tuner.model.units import counted, format_size
from tuner.report.colour import BOLD, paint
from tuner.report.incidents import left_out, stories
from tuner.report.incidents_data import reported_incident
from tuner.report.incidents_text import story_lines
from tuner.report.table import table_lines

Rows = Iterator[tuple[str, str]]

SCHEMA = 1

_LABEL_WIDTH = 14
_MOST_FILES = 3
_MOST_PATHS = 5
_MOST_HITS = 20
_TITLES = {
    "workers": "Every Apache worker was busy",
    "spare-threads": "Apache's spare threads ran short",
    "scoreboard": "Apache's scoreboard was full",
    "spawning": "Apache started children in a hurry",
    "fork": "A process could not be started",
    "threads": "A thread could not be started",
    "descriptors": "File descriptors ran out",
    "proxy-pool": "No proxy connection was free",
    "lane-refused": "The slow lane was full, and refused a request",
    "backend-down": "A backend took no connection",
    "backend-disabled": "A backend was not tried, after a failure",
    "backend-timeout": "A backend timed out",
    "backend-failed": "A backend broke off a request",
    "fcgid-processes": "mod_fcgid had no free process",
    "wsgi-queue": "A mod_wsgi group had no free thread",
    "wsgi-timeout": "A mod_wsgi group did not answer in time",
    "wsgi-died": "A mod_wsgi daemon ended during a request",
    "fcgid-timeout": "A mod_fcgid program did not answer in time",
    "fcgid-body": "mod_fcgid refused a large request body",
    "passenger-queue": "Passenger's queue was full",
    "passenger-spawn": "Passenger could not start an application",
    "crash": "An Apache child crashed",
    "parent-crash": "Apache's parent process crashed",
    "oom": "The kernel killed a process for lack of memory",
    "fpm-children": "Every PHP-FPM child was busy",
    "fpm-busy": "PHP-FPM started children in a hurry",
    "fpm-slow": "A PHP script was slow",
    "fpm-timeout": "PHP-FPM ended a script for its time",
    "fpm-crash": "A PHP-FPM child crashed",
    "fpm-killed": "A PHP-FPM child was killed",
    "php-memory": "A PHP script reached memory_limit",
    "php-timeout": "A PHP script reached max_execution_time",
    "database-connections": "The database had no free connection",
}


def logs_json(logs: Logs, facts: Facts | None = None) -> str:
    data = asdict(logs)
    data["incidents"] = [asdict(reported_incident(x, facts)) for x in logs.incidents]
    del data["peak_traffic"]
    traffic = data.pop("traffic") or asdict(Traffic((), 0, 0))
    return json.dumps({"schema": SCHEMA, **traffic, **data}, indent=2) + "\n"


def logs_text(logs: Logs, zone: tzinfo, facts: Facts | None = None) -> str:
    def when(at: float) -> str:
        return datetime.fromtimestamp(at, zone).strftime("%Y-%m-%d %H:%M:%S")

    blocks = [list(story_lines(story)) for story in stories(logs, facts)]
    if traffic := logs.traffic:
        blocks += [
            _table("Traffic", _traffic(traffic, when, zone)),
            _paths("Busiest paths", traffic.busiest),
            _paths("Slowest paths", traffic.slowest),
        ]
    blocks.append(_list("Limits and failures", _failures(logs, when)))
    blocks.append(_list("Not searched for incidents", left_out(logs)))
    blocks.append(_list("Not read", map(str, logs.unread)))
    text = "\n\n".join("\n".join(lines) for lines in blocks if lines)
    return f"{text or 'The logs of this server are empty or absent. Try `tuner logs FILE`.'}\n"


def _table(title: str, rows: Rows) -> list[str]:
    indent = " " * (_LABEL_WIDTH + 2)
    lines = (x for label, text in rows for x in wrap(text, f"  {label:{_LABEL_WIDTH}}", indent))
    return [paint(title, BOLD), *lines]


def _list(title: str, items: Iterable[str]) -> list[str]:
    lines = [line for item in items for line in wrap(item, "  ", "    ")]
    return [paint(title, BOLD), *lines] if lines else []


def _traffic(traffic: Traffic, when: Callable[[float], str], zone: tzinfo) -> Rows:
    yield "Read", _names(traffic.files)
    skipped = f"; skipped {_many(traffic.unparsed_lines, 'broken line')}"
    share = f", {traffic.dynamic_requests / max(1, traffic.requests):.0%} dynamic"
    requests = f"{traffic.requests:,}{share * bool(traffic.busiest)}"
    yield "Requests", requests + skipped * bool(traffic.unparsed_lines)
    if traffic.own_requests:
        yield (
            "Left out",
            f"{traffic.own_requests:,} of Apache's own `OPTIONS *` and tuner's status polls",
        )
    if traffic.first_at is None or traffic.last_at is None:
        return
    period = f"{when(traffic.first_at)} to {when(traffic.last_at)}"
    yield "Period", f"{period} {datetime.fromtimestamp(traffic.last_at, zone):%Z}"
    busiest = max(traffic.timeline, key=lambda point: point.peak_requests_per_second)
    rate = _many(traffic.peak_requests_per_second, "request")
    start = max(busiest.at, traffic.first_at)
    end = min(busiest.at + busiest.length_s - 1, traffic.last_at)
    time = f"between {when(start)} and {when(end)}" if end - start >= 1 else f"at {when(start)}"
    yield "Peak rate", f"{rate} in one second, {time}"
    yield "Peak at once", _concurrency(traffic)
    if (held := traffic.long_lived) and held.tunnels:
        yield "WebSockets", f"{held.tunnels:,}; at least {held.peak_tunnels:,} at once"
    if held and held.stream_paths:
        paths = ", ".join(held.stream_paths[:_MOST_PATHS])
        yield (
            "Streams",
            f"at least {held.peak_streams:,} event streams or long polls at once, on {paths}",
        )
    if traffic.latency_s:
        coarse = " (%T gives whole seconds)" * traffic.whole_second_durations
        yield "Duration", _percentiles(traffic.latency_s, _duration) + coarse
    if traffic.size_bytes:
        yield "Size", _percentiles(traffic.size_bytes, format_size)
    classes: Counter[str] = Counter()
    for status, count in traffic.statuses.items():
        classes[status if status[0] in "5-" else f"{status[0]}xx"] += count
    if classes:
        yield "Statuses", ", ".join(f"{name}: {count:,}" for name, count in classes.items())
    for layout in traffic.formats[:_MOST_FILES]:
        yield "Format", layout


def _concurrency(traffic: Traffic) -> str:
    if traffic.peak_concurrency is None:
        return (
            "not known: the format has no duration. Add %D to the LogFormat;"
            " `tuner diff --risky --only log-duration` shows how."
        )
    text = _many(traffic.peak_concurrency, "request")
    if traffic.busiest:
        text += f"; {traffic.peak_dynamic_concurrency or 0:,} dynamic"
    if not traffic.concurrency_exact:
        text += " (an estimate from whole seconds: a shorter burst reads low)"
    if traffic.timed_requests < traffic.requests:
        text += f"; only {_many(traffic.timed_requests, 'line')} had a duration"
    return text


def _percentiles(values: Percentiles, write: Callable[[float], str]) -> str:
    named = {"median": values.p50, "90%": values.p90, "99%": values.p99, "most": values.most}
    return ", ".join(f"{name} {write(value)}" for name, value in named.items())


def _duration(seconds: float) -> str:
    if seconds >= 0.9995 or not seconds:
        return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"
    return f"{seconds * 1000:.3g} ms"


def _paths(title: str, stats: Sequence[PathStat]) -> list[str]:
    if not stats:
        return []
    timed = any(stat.mean_s is not None for stat in stats)
    rows = [(title, "requests", "mean", "most")]
    for stat in stats[:_MOST_PATHS]:
        mean, most = ("-" if x is None else _duration(x) for x in (stat.mean_s, stat.most_s))
        rows.append((f"  {stat.path}", f"{stat.requests:,}", mean, most))
    shown = [row if timed else row[:2] for row in rows]
    header, *lines = table_lines(shown, right=(1, 2, 3), indent="")
    return [paint(header, BOLD), *lines]


def _failures(logs: Logs, when: Callable[[float], str]) -> Iterator[str]:
    shown = [x for x in logs.errors if x.is_notable][:_MOST_HITS]
    many_500s = logs.traffic is not None and logs.traffic.has_many_500s
    if logs.traffic and many_500s:
        yield f"{logs.traffic.statuses['500']:,} requests ended in status 500."
    yield from _hits(logs, when)
    yield from (_error(group, when) for group in shown)
    if count := logs.error_lines - sum(group.count for group in shown):
        yield f"Other errors and warnings: {_many(count, 'line')}; --format json has the commonest."
    if logs.error_files and not (logs.hits or logs.errors or many_500s):
        yield f"None in {_names(logs.error_files)}."
    if count := sum(logs.everyday_lines.values()):
        yield f"Left out: {_many(count, 'everyday line')}, such as notices and denied requests."


def _error(group: ErrorGroup, when: Callable[[float], str]) -> str:
    last = f", last at {when(group.last_at)}" if group.last_at else ""
    seen = f"{_many(group.count, 'time')}{last}"
    if known := EXPLANATIONS.get(group.code):
        return f"{known.title} ({group.code}): {seen}. {known.step}"
    return f'"{group.message}": {seen}, in {group.file}.'


def _hits(logs: Logs, when: Callable[[float], str]) -> Iterator[str]:
    for hit in logs.hits[:_MOST_HITS]:
        yield "".join(_hit(hit, when))
    if len(logs.hits) > _MOST_HITS:
        yield f"And {len(logs.hits) - _MOST_HITS:,} older ones; --format json lists them."


def _hit(hit: LimitHit, when: Callable[[float], str]) -> Iterator[str]:
    limit = hit.limit and (format_size(hit.limit) if hit.kind == "php-memory" else hit.limit)
    details = (
        hit.code if hit.code.startswith("AH") else "",
        hit.pool or hit.backend,
        limit and f"limit {limit}",
        hit.cause if hit.errno is None else f"errno {hit.errno}, {hit.cause}",
    )
    yield _TITLES.get(hit.kind, hit.kind)
    if any(details):
        yield f" ({', '.join(str(detail) for detail in details if detail)})"
    yield f": {_many(hit.count, 'time')}"
    if hit.last_at:
        yield f", last at {when(hit.last_at)}"
    if hit.count_since_change < hit.count:
        yield f"; {hit.count_since_change or 'none'} since the limits changed"
    yield "."


def _names(files: Sequence[str]) -> str:
    more = len(files) - _MOST_FILES
    return ", ".join(files[:_MOST_FILES]) + (f" and {more:,} more" if more > 0 else "")


def _many(count: int, what: str) -> str:
    return counted(count, what).replace(str(count), f"{count:,}", 1)
