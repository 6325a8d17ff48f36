"""YCSB's summary. Its operations stand for requests."""

from __future__ import annotations

from collections import defaultdict

from tuner.bench.importers.base import NUMBER, Excerpt, ImportedRun, as_count, last, number, pattern
from tuner.bench.model import Failures, Trial

RATE = pattern(rf'\[OVERALL\]"? [,;]? "?Throughput\(ops/sec\)"? [,;]? "?({NUMBER})')
_ROW = pattern(rf'\[([\w-]+)\]"? [,;]? "?(\d*[a-z][\w.=()]*)"?(?: [,;] |\s)"?({NUMBER})')
_SUCCESSES = ("return=ok", "return=0", "return=batched_ok")
# Not operations, or a second measurement of ones that are already counted.
_OTHER = pattern("OVERALL|CLEANUP|TOTAL_GC|Intended-|READ-MODIFY-WRITE|VERIFY")


def read(excerpt: Excerpt) -> ImportedRun:
    operations: dict[str, dict[str, float]] = defaultdict(dict)
    for name, measure, value in _ROW.findall(excerpt.after):
        if not _OTHER.match(name):
            operations[name.upper()].setdefault(measure.lower(), number(value))
    worked = [rows for name, rows in operations.items() if not name.endswith("-FAILED")]

    def slowest_ms(measure: str) -> float | None:
        found = (
            rows.get(f"{measure}latency({unit})", 0) / per_ms
            for rows in worked
            for unit, per_ms in (("us", 1000), ("ms", 1))
        )
        return max(found, default=0) or None  # Old versions round down to whole milliseconds.

    failed = sum(
        value
        for rows in operations.values()
        for measure, value in rows.items()
        if measure.startswith("return=") and measure not in _SUCCESSES
    )
    run_ms = last(rf'RunTime\(ms\)"? [,;]? "?({NUMBER})', excerpt.before)
    trial = Trial(
        concurrency=as_count(last(r"(?:-threads |threadcount=)(\d+)", excerpt.before)),
        duration_s=number(run_ms) / 1000 if run_ms else None,
        requests=round(sum(rows.get("operations", 0) for rows in operations.values())) or None,
        requests_per_s=number(excerpt.rate[1]),
        p50_ms=slowest_ms("50thpercentile"),
        p90_ms=slowest_ms("90thpercentile"),
        p99_ms=slowest_ms("99thpercentile"),
        max_ms=slowest_ms("max"),
        mean_ms=slowest_ms("average"),
        failures=Failures(status=round(failed)),
    )
    notes = ("Each latency is that of the slowest kind of operation.",) if worked[1:] else ()
    return ImportedRun("YCSB", trial, notes=notes)
