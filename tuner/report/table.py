"""Tables for a terminal, laid out by rich. A cell is plain text, and is never cut or broken."""

from __future__ import annotations

import io
from collections.abc import Container, Sequence

from tuner.model.text import WIDTH, printable

GAP = 2
Row = tuple[str, ...]


def table_lines(
    rows: Sequence[Sequence[str]], *, right: Container[int] = (), indent: str = "  "
) -> list[str]:
    """The text of each row, of which the first is the header. Columns in `right` are set right.

    A first cell that would push its row past the last column goes on a line of its own above it.
    """
    from rich.cells import cell_len

    # rich takes 0.3 ms a row, and thousands of virtual hosts have the same few rows.
    cells = {row: tuple(map(printable, row)) for row in dict.fromkeys(map(tuple, rows))}
    heads, *others = zip(*cells.values())
    widths = [max(map(cell_len, column)) for column in others]
    room = max(WIDTH - len(indent) - sum(widths) - GAP * len(widths), cell_len(heads[0]))
    too_long = {head for head in heads if cell_len(head) > room}
    widths.insert(0, max(cell_len(head) for head in heads if head not in too_long))
    fitted = [("", *row[1:]) if row[0] in too_long else row for row in cells.values()]
    drawn = {
        given: f"{indent}{row[0]}\n" * (row[0] in too_long) + (indent + line).rstrip()
        for (given, row), line in zip(cells.items(), _drawn(fitted, widths, right))
    }
    return [drawn[tuple(row)] for row in rows]


def _drawn(rows: Sequence[Row], widths: Sequence[int], right: Container[int]) -> list[str]:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, GAP, 0, 0), pad_edge=True)
    for index, width in enumerate(widths):
        table.add_column(justify="right" if index in right else "left", width=width, no_wrap=True)
    for row in rows:
        table.add_row(*map(Text, row))  # A plain string would be read as markup.
    # With both sizes given, the terminal has no say.
    width = sum(widths) + GAP * len(widths)
    console = Console(file=io.StringIO(), width=width, height=len(rows), legacy_windows=False)
    return ["".join(part.text for part in line) for line in console.render_lines(table)]
