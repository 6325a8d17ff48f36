"""The geometry of a line chart, in a box of 1000 by 100 that the page stretches."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Points = Sequence[tuple[float, float]]
Label = Callable[[float], str]

_WIDTH, _HEIGHT = 1000, 100


@dataclass(frozen=True)
class ChartLine:
    label: str
    path: str  # SVG path data.
    is_limit: bool


@dataclass(frozen=True)
class Band:
    """A marked stretch, in percent of the width."""

    label: str
    left: str
    width: str


@dataclass(frozen=True)
class Chart:
    title: str
    lines: tuple[ChartLine, ...]
    y_labels: tuple[str, ...]  # From the top.
    x_labels: tuple[str, ...]
    bands: tuple[Band, ...] = ()


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def chart(
    title: str,
    series: Mapping[str, Sequence[Points]],
    limits: Mapping[str, Sequence[Points]] | None = None,
    *,
    x_label: Label = number,
    y_label: Label = number,
    marked: Mapping[str, tuple[float, float]] | None = None,
) -> Chart | None:
    """Each series is a list of unbroken runs. None if there is nothing to draw."""
    everything = {**series, **(limits or {})}
    points = [point for runs in everything.values() for run in runs for point in run]
    if not any(run for runs in series.values() for run in runs):
        return None
    first, last = min(x for x, _ in points), max(x for x, _ in points)
    top = _round_up(max(y for _, y in points))

    def path(runs: Sequence[Points]) -> str:
        moves = (
            "M"
            + "L".join(
                f"{(x - first) / (last - first or 1) * _WIDTH:.1f} {(1 - y / top) * _HEIGHT:.1f}"
                for x, y in (run if run[1:] else [*run, *run])  # A lone point is drawn as a dot.
            )
            for run in runs
            if run
        )
        return "".join(moves)

    def band(label: str, start: float, end: float) -> Band:
        left, right = (min(1, max(0, (x - first) / (last - first or 1))) for x in (start, end))
        return Band(label, f"{left * 100:.2f}", f"{(right - left) * 100:.2f}")

    return Chart(
        title,
        tuple(
            ChartLine(label, path(runs), label not in series) for label, runs in everything.items()
        ),
        tuple(y_label(y) for y in (top, top / 2, 0)),
        tuple(x_label(x) for x in dict.fromkeys((first, (first + last) / 2, last))),
        tuple(band(label, *ends) for label, ends in (marked or {}).items()),
    )


def steps(stretches: Sequence[tuple[float, float, float]]) -> list[Points]:
    """`(start, length, value)` as level lines, broken where time is missing."""
    runs: list[list[tuple[float, float]]] = []
    for start, length, value in stretches:
        if not runs or start - runs[-1][-1][0] > length:
            runs.append([])
        runs[-1] += [(start, value), (start + length, value)]
    return list(runs)


def _round_up(value: float) -> float:
    """The next number above it whose half is round too."""
    if value <= 0:
        return 2.0
    unit = 10.0 ** math.floor(math.log10(value))
    return next(unit * n for n in (1.2, 1.6, 2, 3, 4, 6, 8, 10, 12) if unit * n > value)
