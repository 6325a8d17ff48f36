"""ab's report, and the table of percentiles that `ab -e` writes."""

from __future__ import annotations

import re

from tuner.bench.generators.ab import cut_short
from tuner.bench.importers.base import (
    NUMBER,
    Excerpt,
    ImportedRun,
    as_count,
    as_number,
    first,
    last,
    number,
    pattern,
    since_last,
    syn_retries,
)
from tuner.bench.model import Failures, Trial

RATE = pattern(rf"Requests per second: ({NUMBER})")
CSV_HEADER = pattern(r'Percentage served"? [,;]? "?Time in ms')
_CSV_ROW = re.compile(rf'^"?(\d{{1,3}})(?:\.0+)?"?(?: ?[,;] ?| )"?({NUMBER})(?![\w.])', re.M | re.I)


def read(excerpt: Excerpt) -> ImportedRun:
    head = since_last("This is ApacheBench|Server Hostname:", excerpt.before)

    def count(label: str) -> int | None:
        return as_count(last(rf"{label}: ({NUMBER})", head))

    complete, bad_statuses = count("Complete requests"), count("Non-2xx responses") or 0
    bad_statuses = min(bad_statuses, complete or bad_statuses)  # The last may have been cut off.
    odd = max(0, (count(", Length") or 0) - bad_statuses)
    sizes = count("Document Length") or 0, count("HTML transferred")
    dropped = 0
    if complete and sizes[1] is not None:
        dropped = cut_short(complete - bad_statuses, odd, sizes[0], sizes[1])
    errors = max(count("Receive") or 0, count("Exceptions") or 0)
    broken = max(dropped, errors) + (count(r"\(Connect") or 0)
    if count(", Length") is None:  # The line with the kinds was not pasted.
        broken = max(0, (count("Failed requests") or 0) - bad_statuses)
    table = first(r"(?s)certain time \(ms\)(.{0,400})", excerpt.after) or ""
    rows = pattern(rf"(\d+)% ({NUMBER})").findall(table)
    ms = {int(percent): as_count(time) for percent, time in reversed(rows)}
    slowest_connect = first(rf"Connect: (?:{NUMBER}\s){{4}}({NUMBER})", excerpt.after)
    trial = Trial(
        concurrency=count("Concurrency Level"),
        duration_s=as_number(last(rf"Time taken for tests: ({NUMBER})", head)),
        requests=complete,
        requests_per_s=number(excerpt.rate[1]),
        # It rounds to whole milliseconds, so 0 is no measurement.
        p50_ms=ms.get(50) or None,
        p90_ms=ms.get(90) or None,
        p99_ms=ms.get(99) or None,
        max_ms=ms.get(100) or None,
        mean_ms=as_number(first(rf"Time per request: ({NUMBER})", excerpt.after)),
        failures=Failures(bad_statuses, broken),
        syn_retries_s=syn_retries(ms.get(50), [*ms.values(), as_count(slowest_connect)]),
    )
    notes = []
    if odd > dropped:
        notes.append("ab called answers of another length failed; they are not counted here.")
    if 0 in (ms.get(50), ms.get(90), ms.get(99)):
        notes.append("ab gives no figure for a percentile under half a millisecond.")
    return ImportedRun("ab", trial, _url(head), tuple(notes))


def _url(head: str) -> str | None:
    host = last(r"Server Hostname: (\S+)", head)
    port = last(r"Server Port: (\d+)", head)
    path = last(r"Document Path: (/\S*)", head) or ""
    if not host or not port:
        return host and host + path
    scheme = "https" if "SSL/TLS" in head or port == "443" else "http"
    return f"{scheme}://{host}{'' if port in ('80', '443') else ':' + port}{path}"


def read_csv(excerpt: Excerpt) -> ImportedRun:
    rows = _CSV_ROW.findall(excerpt.after)
    ms = {int(percent): number(time) for percent, time in reversed(rows)}
    if 50 not in ms:
        raise ValueError("the table of percentiles has no time for 50%")
    trial = Trial(None, None, None, None, ms[50], ms.get(90), ms.get(99), ms.get(100))
    return ImportedRun("ab", trial, notes=("A table from `ab -e` has no rate and no failures.",))
