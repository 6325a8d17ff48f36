"""Draws the README's chart from the tables in docs/benchmarks.md: python -m benchmarks.chart"""

from __future__ import annotations

import re
from collections.abc import Iterator
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
TABLES, CHART = DOCS / "benchmarks.md", DOCS / "gains.svg"
LOADS = {
    "waiting_page": "A page that waits on a backend",
    "memory_limit": "mod_php in 512 MiB",
    "mirror": "27,000 slow downloads",
    "burst": "3,000 connections at once",
    "idle_browsers": "400 idle browsers on prefork",
    "small_files": "Small files under .htaccess",
    "cpu_bound": "A CPU-bound page",
}
BARS = {
    "stock": ("Stock", "#9aa0a6"),
    "formula": ("Free memory / idle child", "#e69f00"),
    "recommend": ("tuner recommend", "#0072b2"),
}
TITLE = "Throughput, as a share of the best setting in a sweep"
WIDTH, LEFT, TOP, WHOLE, BAR, GAP = 720, 220, 66, 400, 13, 14


def rates(text: str, scenario: str) -> dict[str, float]:
    """Each row's median: of the warm runs, or of the cold ones where there are no others."""
    section = text.partition(f"### `{scenario}`")[2].partition("\n#")[0]
    cold = r"[^|]*\|" if "| warm |" in section else ""
    rows = re.findall(rf"^\| ([a-z]+)[^|]*\|{cold} (\d+)", section, re.MULTILINE)
    return {name: float(rate) for name, rate in rows}


def _label(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(text)}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{BAR - 1}" fill="{colour}"/>'


def _group(y: int, title: str, measured: dict[str, float]) -> Iterator[str]:
    best = measured["sweep"]
    yield _label(LEFT - 10, y + 1.8 * BAR, title, ' text-anchor="end"')
    for row, (name, (_, colour)) in enumerate(BARS.items()):
        share, top = measured[name] / best, y + row * BAR
        yield _bar(LEFT, top, max(1, share * WHOLE), colour)
        yield _label(LEFT + share * WHOLE + 5, top + BAR - 3, f"{share:.0%}", ' font-size="11"')


def chart(text: str) -> str:
    pitch = len(BARS) * BAR + GAP
    height = TOP + len(LOADS) * pitch
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" role="img"'
        ' font-family="sans-serif" font-size="13" fill="#202124">',
        f"<title>{TITLE}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        _label(LEFT, 22, TITLE, ' font-weight="bold"'),
    ]
    x = LEFT
    for label, colour in BARS.values():
        parts += [_bar(x, 36, BAR - 1, colour), _label(x + BAR + 4, 47, label)]
        x += 40 + 7 * len(label)
    for number, (scenario, title) in enumerate(LOADS.items()):
        parts += _group(TOP + number * pitch, title, rates(text, scenario))
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    CHART.write_text(chart(TABLES.read_text(encoding="utf-8")), encoding="utf-8")
