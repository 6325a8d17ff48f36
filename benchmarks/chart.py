"""The README's chart of the contests' rates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape

from benchmarks.outcome import BY_HAND, PLAIN, RECORDED, STOCK, Outcome

BARS = {
    STOCK: ("Stock", "#9aa0a6"),
    PLAIN: ("Plain tuner recommend", "#56b4e9"),
    RECORDED: ("With a recording", "#0072b2"),
}
TITLE = "Throughput, as a share of tuning by hand"
WIDTH, LEFT, TOP, WHOLE, BAR, GAP = 900, 430, 66, 400, 13, 14
RIGHT = ' text-anchor="end"'


def _label(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(text)}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{BAR - 1}" fill="{colour}"/>'


def _group(y: int, outcome: Outcome) -> Iterator[str]:
    yield _label(LEFT - 10, y + 1.8 * BAR, outcome.title, RIGHT)
    if outcome.told:
        told = f"told {' '.join(outcome.told)}"
        yield _label(LEFT - 10, y + 2.9 * BAR, told, f'{RIGHT} font-size="11"')
    for row, (name, (_, colour)) in enumerate(BARS.items()):
        share, top = outcome.ratio(name, BY_HAND, "rate"), y + row * BAR
        width = max(1, min(share, 1.05) * WHOLE)  # A longer bar would push its label off the page.
        yield _bar(LEFT, top, width, colour)
        yield _label(LEFT + width + 5, top + BAR - 3, f"{share:.0%}", ' font-size="11"')


def chart(outcomes: Sequence[Outcome]) -> str:
    pitch = len(BARS) * BAR + GAP
    height = TOP + len(outcomes) * pitch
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
    for number, outcome in enumerate(outcomes):
        parts += _group(TOP + number * pitch, outcome)
    return "\n".join([*parts, "</svg>\n"])
