"""rich's console, for what is redrawn in place on a terminal."""

from __future__ import annotations

import os
from typing import TextIO

from rich.console import Console


def console_on(terminal: TextIO) -> Console:
    """Under NO_COLOR it has no bold or dim either, like the rest of tuner's output."""
    return Console(
        file=terminal,
        force_terminal=True,
        color_system=None if os.environ.get("NO_COLOR") else "standard",
        markup=False,
        emoji=False,
        highlight=False,
    )
