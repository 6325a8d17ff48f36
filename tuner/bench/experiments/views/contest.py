"""What both reports show: the load, and two configurations side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.bench.experiments.model import (
    Conditions,
    Contest,
    ShadowTrial,
    ShadowTrials,
)
from tuner.bench.model import Comparison, Verdict
from tuner.model.plan import Effect
from tuner.model.text import printable, wrap
from tuner.model.units import counted
from tuner.report.colour import BOLD, paint
from tuner.report.json_text import Json
from tuner.report.table import table_lines

SCHEMA = 1
_WIDEST_INTERVAL = 100  # Times its lower end. Past that, the digits say nothing.


def condition_lines(given: Conditions) -> Iterator[str]:
    yield from wrap(
        f"{counted(given.clients, 'client')} ({given.clients_basis}) with {given.generator},"
        f" {given.pace.duration_s:g} s a trial after {given.pace.warm_up_s:g} s of warm-up, on"
        + (" these suggested URLs:" if given.suggested else ":")
    )
    yield from (f"  {printable(url)}" for url in given.urls)


def contest_table(result: Contest, a: str, b: str) -> Iterator[str]:
    sides, mark = (result.a, result.b), _mark(result.reliability)
    rows = [
        (f"{len(result.a.runs)} trials each", a, b, "Ratio (interval)", ""),
        _row("Requests/s", result.throughput, counts=True),
        *([_row("p99, ms", result.p99, counts=result.p99_counts)] if result.p99 else []),
        (
            "Failed",
            *(f"{x.level.failed:,}" for x in sides),
            "",
            "" if result.kills_differ else mark,
        ),
    ]
    if result.a.oom_kills is not None:
        kills = (str(side.oom_kills) for side in sides)
        rows.append(("OOM kills", *kills, "", mark if result.kills_differ else ""))
    header, *lines = table_lines(rows, right=(1, 2, 3), indent="")
    yield paint(header, BOLD)
    yield from lines


def _row(name: str, compared: Comparison, *, counts: bool) -> tuple[str, ...]:
    ratio = f"{number_text(compared.ratio)}×"
    if compared.interval and compared.interval[1] > compared.interval[0] * _WIDEST_INTERVAL:
        ratio += " (too wide)"
    elif compared.interval:
        ratio += " ({}-{})".format(*map(number_text, compared.interval))
    mark = _mark(compared.verdict) if counts else ""
    return name, number_text(compared.a), number_text(compared.b), ratio, mark


def _mark(verdict: Verdict) -> str:
    """Only the rows that bear on the verdict have one."""
    return "" if verdict is Verdict.SAME else verdict.value


def number_text(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def note_lines(notes: Sequence[str], *, apart: bool) -> Iterator[str]:
    if notes and apart:
        yield ""
    for note in notes:
        yield from wrap(note, "", "  ")


def contest_data(result: Contest | None, a: str, b: str) -> Json:
    def compared(found: Comparison | None) -> Json | None:
        if found is None:
            return None
        figures = {a: found.a, b: found.b, "ratio": found.ratio, "interval": found.interval}
        return {**figures, "verdict": found.verdict.value}

    return {
        "throughput": compared(result.throughput if result else None),
        "p99_ms": compared(result.p99 if result else None),
        a: result and _runs(result.a),
        b: result and _runs(result.b),
    }


def _runs(runs: ShadowTrials) -> Json:
    trials = [trial_data(run) for run in runs.runs]
    return {"failed": runs.level.failed, "oom_kills": runs.oom_kills, "trials": trials}


def trial_data(run: ShadowTrial) -> Json:
    figures = ("requests_per_s", "p50_ms", "p99_ms", "failed")
    return {**{name: getattr(run.trial, name) for name in figures}, "oom_kills": run.oom_kills}


def effect_data(effect: Effect) -> Json:
    place = {"kind": effect.kind, "name": effect.name, "scope": effect.scope}
    return {**place, "current": effect.was, "recommended": effect.value}
