"""A benchmark report as text and as JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import asdict

from tuner.bench.model import BenchReport, ResultPair, ReviewedResult, TrialsAtConcurrency
from tuner.bench.views import tables
from tuner.model.text import WIDTH, wrap
from tuner.report.colour import BOLD, CYAN, DIM, paint
from tuner.report.html.charts import number
from tuner.report.json_text import Json, dumps
from tuner.report.table import table_lines

BAR_WIDTH = 22
_CHARTED = {"requests_per_s": "requests per second", "p99_ms": "p99, ms"}


def bench_text(report: BenchReport) -> str:
    blocks = [block for each in report.results for block in _result(each)]
    for matchup in report.matchups:
        title = [paint(line, BOLD) for line in wrap(tables.matchup_title(matchup))]
        blocks.append([*title, *_table(tables.matchup_table(matchup), words_from=3)])
    blocks.append(_notes(report.caveats))
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _result(reviewed: ReviewedResult) -> Iterator[list[str]]:
    result = reviewed.result
    yield [
        *(paint(line, BOLD) for line in wrap(result.label)),
        *wrap(tables.subject(result)),
        *_table(tables.results_table(result)),
    ]
    if use := tables.use_table(result):
        yield list(_table(use))
    if result.levels[1:]:
        yield list(_bars(reviewed))
    yield _notes(reviewed.remarks)


def _notes(notes: tuple[str, ...]) -> list[str]:
    return [line for note in notes for line in wrap(note, "- ", "  ")]


def _table(table: tables.Table, words_from: int | None = None) -> Iterator[str]:
    """Ranges go beside their figures if there is room. Columns from `words_from` are set left."""
    figures = range(len(table.header) if words_from is None else words_from)
    header, *lines = _ranges_beside(table, figures)
    if any(len(line) > WIDTH or "\n" in line for line in (header, *lines)):
        header, *lines = _ranges_below(table, figures)
    yield paint(header, DIM)
    yield from lines


def _ranges_beside(table: tables.Table, figures: range) -> list[str]:
    columns: list[list[str]] = []
    right = []
    for index, (name, cells) in enumerate(zip(table.header, zip(*table.rows))):
        if index in figures:
            right.append(len(columns))
        columns.append([name, *(cell.value for cell in cells)])
        if any(cell.spread for cell in cells):
            columns.append(["", *(cell.spread and f"({cell.spread})" for cell in cells)])
    return table_lines(list(zip(*columns)), right=right)


def _ranges_below(table: tables.Table, figures: range) -> list[str]:
    rows = [table.header]
    for row in table.rows:
        rows += [[cell.value for cell in row], [cell.spread for cell in row]]
    header, *lines = table_lines(rows, right=figures)
    return [header, *(paint(x, DIM) if n % 2 else x for n, x in enumerate(lines) if x)]


def _bars(reviewed: ReviewedResult) -> Iterator[str]:
    levels, knee = reviewed.result.levels, reviewed.knee
    names = ("knee " * bool(knee and x.concurrency == knee) + tables.clients(x) for x in levels)
    columns = [["clients", *names]]
    for name, title in _CHARTED.items():
        medians = [found.median if (found := level.spread(name)) else None for level in levels]
        top = max(median or 0 for median in medians) or 1
        columns.append([title, *(_bar(median, top) for median in medians)])
    header, *lines = table_lines(list(zip(*columns)), right=(0,))
    yield paint(header, DIM)
    yield from (re.sub("█+", lambda bar: paint(bar[0], CYAN), line) for line in lines)


def _bar(value: float | None, top: float) -> str:
    label = tables.UNKNOWN if value is None else number(value)
    return f"{'█' * round((value or 0) / top * BAR_WIDTH)} {label}".lstrip()


def bench_json(report: BenchReport) -> str:
    return dumps(
        {
            "schema": 1,
            "results": [_result_data(each) for each in report.results],
            "comparisons": [_matchup_data(each) for each in report.matchups],
            "caveats": report.caveats,
        }
    )


def _result_data(reviewed: ReviewedResult) -> Json:
    levels = [_level_data(level) for level in reviewed.result.levels]
    found = {"levels": levels, "knee": reviewed.knee, "notes": reviewed.remarks}
    return {**asdict(reviewed.result), **found}


def _level_data(level: TrialsAtConcurrency) -> Json:
    spreads = {name: level.spread(name) for name in (*tables.NAMES, "failed")}
    figures = {name: found and found._asdict() for name, found in spreads.items()}
    return {"concurrency": level.concurrency, "trials": len(level.trials), **figures}


def _matchup_data(matchup: ResultPair) -> Json:
    figures = {
        name: {
            **asdict(each),
            "ratio": each.ratio if each.a and each.b else None,
            "verdict": each.verdict.value if each.interval else None,
        }
        for name, each in matchup.figures.items()
    }
    return {**asdict(matchup), "figures": figures}
