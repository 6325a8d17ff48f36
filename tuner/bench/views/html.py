"""A benchmark report as one page."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tuner.bench.model import BenchReport, BenchResult, ResultPair
from tuner.bench.views import tables
from tuner.report.html.charts import Chart, Points, chart, number
from tuner.report.html.page import render_page

_CHARTED = {"requests_per_s": "Requests per second", "p99_ms": "p99, in ms"}


class Bars(NamedTuple):
    title: str
    bars: list[tuple[str, str, str]]  # Label, value, and width as a percentage.


def bench_page(report: BenchReport) -> str:
    return render_page(
        "bench.html.j2",
        title="Benchmark",
        report=report,
        tables=tables,
        charts=list(filter(None, _charts([each.result for each in report.results]))),
        bars=_bars,
    )


def _charts(results: Sequence[BenchResult]) -> Iterator[Chart | None]:
    def line(result: BenchResult, name: str) -> list[Points]:
        return [
            [
                (math.log2(level.concurrency), found.median)
                for level in result.levels
                if level.concurrency and (found := level.spread(name))
            ]
        ]

    def draw(title: str, series: dict[str, list[Points]]) -> Chart | None:
        return chart(f"{title}, by clients", series, x_label=lambda x: f"{2**x:,.0f}")

    sweeps = [result for result in results if result.levels[1:]]
    yield draw("Requests per second", {x.label: line(x, "requests_per_s") for x in sweeps})
    if len(sweeps) == 1:
        percentiles = {name: line(sweeps[0], f"{name}_ms") for name in ("p50", "p90", "p99")}
        yield draw("Latency in ms", percentiles)
    else:
        yield draw("p99 in ms", {x.label: line(x, "p99_ms") for x in sweeps})


def _bars(matchup: ResultPair) -> Iterator[Bars]:
    for name, title in _CHARTED.items():
        if each := matchup.figures.get(name):
            top = max(each.a, each.b) or 1
            sides = ((matchup.a, each.a), (matchup.b, each.b))
            yield Bars(title, [(label, number(x), f"{x / top:.1%}") for label, x in sides])
