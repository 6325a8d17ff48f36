"""A progress bar on standard error, where that is a terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Gives `update(share_done, what_is_happening)`. The bar is erased at the end."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda share, doing: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    # Without a thread of its own: a process that forks load generators must have none.
    with Progress(console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda share, doing: bar.update(
            task, completed=share, description=escape(doing), refresh=True
        )
