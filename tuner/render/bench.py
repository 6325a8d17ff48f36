"""A benchmark report as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict

from tuner.model.bench import Level, Matchup, Report, Reviewed
from tuner.render import bench_tables as tables
from tuner.render.data import Json, dumps
from tuner.render.html.charts import number
from tuner.render.plain import WIDTH, printable, wrap
from tuner.render.style import BOLD, CYAN, DIM, paint

BAR_WIDTH = 22
_CHARTED = {"requests_per_s": "requests per second", "p99_ms": "p99, ms"}


def bench_text(report: Report) -> str:
    blocks = [block for each in report.results for block in _result(each)]
    for matchup in report.matchups:
        title = [paint(line, BOLD) for line in wrap(tables.matchup_title(matchup))]
        blocks.append([*title, *_table(tables.matchup_table(matchup), words_from=3)])
    blocks.append(_notes(report.caveats))
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _result(reviewed: Reviewed) -> Iterator[list[str]]:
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
    rows = [[tables.Cell(printable(name)) for name in table.header], *table.rows]
    widths = [max(len(cell.value) for cell in column) for column in zip(*rows)]
    extras = [max(len(_range(cell)) for cell in column) for column in zip(*rows)]
    beside = sum(widths) + sum(extras) + 2 * len(widths) <= WIDTH
    if not beside:
        widths = [max(width, extra - len(" ()")) for width, extra in zip(widths, extras)]

    def placed(text: str, index: int) -> str:
        left = words_from is not None and index >= words_from
        return "  " + (text.ljust if left else text.rjust)(widths[index])

    for row in rows:
        line = "".join(
            placed(cell.value, index) + (_range(cell).ljust(extras[index]) if beside else "")
            for index, cell in enumerate(row)
        ).rstrip()
        yield paint(line, DIM) if row is rows[0] else line
        if not beside and any(cell.spread for cell in row):
            under = "".join(placed(cell.spread, index) for index, cell in enumerate(row))
            yield paint(under.rstrip(), DIM)


def _range(cell: tables.Cell) -> str:
    return f" ({cell.spread})" if cell.spread else ""


def _bars(reviewed: Reviewed) -> Iterator[str]:
    levels = reviewed.result.levels
    columns = []
    for name in _CHARTED:
        medians = [found.median if (found := level.spread(name)) else None for level in levels]
        top = max(median or 0 for median in medians) or 1
        columns.append([_bar(median, top) for median in medians])
    titles = "".join(title.ljust(BAR_WIDTH + 10) for title in _CHARTED.values())
    yield paint(f"  clients  {titles}".rstrip(), DIM)
    for level, rate, tail in zip(levels, *columns):
        mark = "knee" if reviewed.knee and level.concurrency == reviewed.knee else ""
        yield f"  {f'{mark} {tables.clients(level)}'.strip():>7}  {rate}{tail}".rstrip()


def _bar(value: float | None, top: float) -> str:
    length = round((value or 0) / top * BAR_WIDTH)
    label = tables.UNKNOWN if value is None else number(value)
    return paint("█" * length, CYAN) + f"{' ' * bool(length)}{label}".ljust(BAR_WIDTH + 10 - length)


def bench_json(report: Report) -> str:
    return dumps(
        {
            "schema": 1,
            "results": [_result_data(each) for each in report.results],
            "comparisons": [_matchup_data(each) for each in report.matchups],
            "caveats": report.caveats,
        }
    )


def _result_data(reviewed: Reviewed) -> Json:
    levels = [_level_data(level) for level in reviewed.result.levels]
    found = {"levels": levels, "knee": reviewed.knee, "notes": reviewed.remarks}
    return {**asdict(reviewed.result), **found}


def _level_data(level: Level) -> Json:
    spreads = {name: level.spread(name) for name in (*tables.NAMES, "failed")}
    figures = {name: found and found._asdict() for name, found in spreads.items()}
    return {"concurrency": level.concurrency, "trials": len(level.trials), **figures}


def _matchup_data(matchup: Matchup) -> Json:
    figures = {
        name: {
            **asdict(each),
            "ratio": each.ratio if each.a and each.b else None,
            "verdict": each.verdict.value if each.interval else None,
        }
        for name, each in matchup.figures.items()
    }
    return {**asdict(matchup), "figures": figures}
