"""A progress bar on standard error, where that is a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_BAR_WIDTH = 20
_REDRAW_S = 0.1  # Reading many small logs reports far more often than is worth drawing.


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Gives `update(share_done, what_is_happening)`. The bar is erased at the end."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda share, doing: None
        return
    from rich import progress

    from tuner.cli.terminal import console_on
    from tuner.model.text import printable

    bar = progress.Progress(
        progress.BarColumn(_BAR_WIDTH),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=console_on(sys.stderr),
        transient=True,
        auto_refresh=False,  # Its thread would run during a trial, and across a fork.
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task, due_s = bar.add_task("", total=1), 0.0

    def update(share: float, doing: str) -> None:
        nonlocal due_s
        bar.update(task, completed=share, description=printable(doing))
        if time.monotonic() >= due_s:
            bar.refresh()
            due_s = time.monotonic() + _REDRAW_S

    with bar:
        yield update
