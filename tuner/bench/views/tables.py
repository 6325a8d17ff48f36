"""The words and cells of a benchmark report, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tuner.bench.model import BenchResult, Comparison, ResultPair, TrialsAtConcurrency, spread
from tuner.model.units import counted, format_size
from tuner.report.html.charts import number

NAMES = {
    "requests_per_s": "req/s",
    "p50_ms": "p50 ms",
    "p90_ms": "p90 ms",
    "p99_ms": "p99 ms",
    "mean_ms": "mean ms",
    "max_ms": "max ms",
}
UNKNOWN = "-"


class Cell(NamedTuple):
    value: str
    spread: str = ""  # The lowest and highest trial, or a confidence interval.


class Table(NamedTuple):
    header: list[str]
    rows: list[list[Cell]]


def subject(result: BenchResult) -> str:
    machine = result.machine
    repeats = max(len(level.trials) for level in result.levels)
    parts = [
        *result.urls,
        f"imported from {result.generator}" if result.imported else result.generator,
        result.http_version and f"HTTP/{result.http_version}",
        {True: "keep-alive", False: "no keep-alive", None: ""}[result.keep_alive],
        machine.instance_type,
        machine.cpus and counted(machine.cpus, "CPU"),
        machine.memory_bytes and format_size(machine.memory_bytes),
        f"median and range of {repeats} trials" if repeats > 1 else "not repeated",
    ]
    return ", ".join(str(part) for part in parts if part)


def clients(level: TrialsAtConcurrency) -> str:
    return f"{level.concurrency or UNKNOWN}"


def _cell(level: TrialsAtConcurrency, name: str) -> Cell:
    found = level.spread(name)
    if found is None:
        return Cell(UNKNOWN)
    at_least = "+" if name.endswith("_ms") and any(level.samples("waiting")) else ""
    between = f"{number(found.low)}-{number(found.high)}" if found.low < found.high else ""
    return Cell(number(found.median) + at_least, between)


def results_table(result: BenchResult) -> Table:
    names = ["requests_per_s", "p50_ms", "p90_ms", "p99_ms"]
    if all(trial.p50_ms is None for trial in result.trials):
        names = ["requests_per_s", "mean_ms", "p99_ms", "max_ms"]
    names.append("failed")
    rows = [
        [Cell(clients(level)), *(_cell(level, name) for name in names)] for level in result.levels
    ]
    if all(trial.requests_per_s is None for trial in result.trials):
        rows = [[*row[:-1], Cell(UNKNOWN)] for row in rows]
    return Table(["clients", *(NAMES.get(name, name) for name in names)], rows)


def use_table(result: BenchResult) -> Table | None:
    """None for an imported result."""

    def cell(values: list[float | None], form: Callable[[float], str]) -> Cell:
        found = spread(values)
        return Cell(form(found.median) if found else "not measured")

    def row(level: TrialsAtConcurrency) -> list[Cell]:
        uses = [trial.server for trial in level.trials if trial.server]
        return [
            Cell(clients(level)),
            cell([use.cpus for use in uses], "{:.2f}".format),
            cell([use.pss_bytes for use in uses], format_size),
            cell([trial.generator_cpu for trial in level.trials], "{:.0%}".format),
        ]

    header = ["clients", "server CPUs", "server PSS", f"{result.generator} busy"]
    return None if result.imported else Table(header, [row(level) for level in result.levels])


def matchup_title(matchup: ResultPair) -> str:
    at = f", at {counted(matchup.concurrency, 'client')}" if matchup.concurrency else ""
    return f"{matchup.b} against {matchup.a}{at}"


def matchup_table(matchup: ResultPair) -> Table:
    rows = [
        [*map(Cell, (NAMES[name], number(x.a), number(x.b))), _change(name, x), Cell(_verdict(x))]
        for name, x in matchup.figures.items()
    ]
    rows.append([Cell(text) for text in ("failed", *(f"{n:,}" for n in matchup.failed), "", "")])
    return Table(["", "from", "to", "change", "verdict"], rows)


def _change(name: str, comparison: Comparison) -> Cell:
    """A rate is a multiple of the old one; a latency is so many times lower or higher."""
    if not comparison.a or not comparison.b:
        return Cell(UNKNOWN)
    inverted = name.endswith("_ms") and comparison.ratio < 1
    ratio, *bounds = (
        1 / x if inverted else x for x in (comparison.ratio, *(comparison.interval or ()))
    )
    text = f"{_factor(ratio)}x"
    if name.endswith("_ms") and text != "1.00x":
        text += " lower" if inverted else " higher"
    return Cell(text, "-".join(map(_factor, sorted(bounds))))


def _factor(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 10 else number(ratio) if ratio < 1e6 else f"{ratio:.0e}"


def _verdict(comparison: Comparison) -> str:
    return comparison.verdict.value if comparison.interval else "no interval"
