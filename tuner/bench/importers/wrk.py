"""The reports of wrk and wrk2."""

from __future__ import annotations

from tuner.bench.importers.base import (
    NUMBER,
    TIME,
    Excerpt,
    ImportedRun,
    as_count,
    as_ms,
    as_number,
    first,
    number,
    pattern,
    since_last,
    syn_retries,
)
from tuner.bench.model import Failures, Trial

RATE = pattern(rf"Requests/sec: ({NUMBER})")


def read(excerpt: Excerpt) -> ImportedRun:
    text = since_last(r"Running \S+ test @", excerpt.before)

    def count(wanted: str) -> int:
        return as_count(first(wanted, text)) or 0

    def percentile(percent: int) -> float | None:
        listed = as_ms(first(rf"(?<![\d.,]){percent}(?:[.,]0+)?% ({TIME})", text))
        # Scripts often append the percentiles as CSV.
        return listed or as_number(first(rf"\bp{percent} latency,([\d.]+),ms", excerpt.after))

    errors = first(r"Socket errors:((?: (?:connect|read|write|timeout) \d+,?)+)", text) or ""
    kinds = {kind.lower(): int(n) for kind, n in pattern(r"([a-z]+) (\d+)").findall(errors)}
    timeouts = kinds.pop("timeout", 0)
    broken = sum(kinds.values())
    answers = as_count(first(rf"({NUMBER}) requests in", text))
    duration_ms = as_ms(first(rf"requests in ({TIME})", text))
    p50, p90, p99 = map(percentile, (50, 90, 99))
    longest = as_ms(first(rf"Latency {TIME} {TIME} ({TIME})", text))
    trial = Trial(
        concurrency=count(r"threads and (\d+) connections") or None,
        duration_s=duration_ms and duration_ms / 1000,
        requests=None if answers is None else answers + broken,
        requests_per_s=number(excerpt.rate[1]),
        p50_ms=p50,
        p90_ms=p90,
        p99_ms=p99,
        max_ms=longest,
        mean_ms=as_ms(first(rf"Latency ({TIME})", text)),
        failures=Failures(count(rf"Non-2xx or 3xx responses: ({NUMBER})"), broken, timeouts),
        syn_retries_s=syn_retries(p50, [p90, p99, longest]),
    )
    paced = pattern("HdrHistogram|Thread calibration").search(text)
    notes = []
    if paced:
        notes.append("wrk2 sends at a set rate, so this is not the most that the server can do.")
    elif timeouts:
        notes.append("wrk leaves timed-out requests out of its percentiles: the tail is worse.")
    if p50 is None:
        notes.append("wrk prints percentiles only with --latency.")
    return ImportedRun(
        "wrk2" if paced else "wrk", trial, first(r"test @ (\S+)", text), tuple(notes)
    )
