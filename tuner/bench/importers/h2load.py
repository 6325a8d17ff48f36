"""h2load's report."""

from __future__ import annotations

from tuner.bench.importers.base import (
    NUMBER,
    TIME,
    Excerpt,
    ImportedRun,
    as_count,
    first,
    milliseconds,
    number,
    pattern,
    since_last,
)
from tuner.bench.model import Failures, Trial

RATE = pattern(rf"finished in ({TIME}), ({NUMBER}) req/s")


def read(excerpt: Excerpt) -> ImportedRun:
    head, text = since_last("starting benchmark|thread #0:", excerpt.before), excerpt.after

    def count(label: str) -> int:
        return as_count(first(rf"({NUMBER}) {label}\b", text)) or 0

    clients = pattern(r"thread #\d+: (\d+) (?:total|concurrent) client").findall(head)
    bad_statuses, timeouts = count("4xx") + count("5xx"), count("timeout")
    broken = max(0, count("failed") - bad_statuses - timeouts)
    columns = (first(r"\b(min max (?:(?:median|p\d\d) )*mean)", text) or "min max mean").split()
    row = first(rf"request : ((?:{TIME} )+)", text) or ""
    ms = dict(zip(columns, map(milliseconds, pattern(TIME).findall(row))))
    trial = Trial(
        concurrency=sum(map(int, clients)) or None,
        duration_s=milliseconds(excerpt.rate[1]) / 1000,
        requests=max(count("done"), count("succeeded") + count("failed")) or None,
        requests_per_s=number(excerpt.rate[2]),
        p50_ms=ms.get("median"),
        p99_ms=ms.get("p99"),
        max_ms=ms.get("max") or None,
        mean_ms=ms.get("mean") or None,
        failures=Failures(bad_statuses + count("3xx"), broken, timeouts),
    )
    notes = () if "p99" in ms else ("This h2load report has no percentiles.",)
    return ImportedRun("h2load", trial, notes=notes)
