"""A progress bar on standard error, where that is a terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

_STEPS = 1000
_WIDTH = 20
_MOST_TEXT = 36  # With the bar and the time left, this fits 80 columns.
_ERASE_LINE_ABOVE = "\x1b[A\x1b[2K"


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Gives `update(share_done, what_is_happening)`. The bar is erased at the end."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda share, doing: None
        return
    from tuner.render.plain import printable

    with (
        click.progressbar(
            tuple[str, ...](),  # Only gives the type of the text beside it.
            length=_STEPS,
            file=sys.stderr,
            width=_WIDTH,
            update_min_steps=0,  # The text changes even where the total is not known.
            item_show_func=lambda doing: doing and printable(str(doing))[:_MOST_TEXT],
        ) as bar
    ):
        yield lambda share, doing: bar.update(round(min(share, 1) * _STEPS) - bar.pos, doing)
    click.echo(_ERASE_LINE_ABOVE, err=True, nl=False)
