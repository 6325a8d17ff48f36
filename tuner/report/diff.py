"""A unified diff for a person to read."""

from __future__ import annotations

from tuner.model.text import printable
from tuner.report.colour import CYAN, GREEN, RED, paint

_STYLES = {"+": GREEN, "-": RED, "@": CYAN}


def readable_lines(diff: bytes) -> list[str]:
    """With the files' control characters made visible."""
    lines = diff.decode("utf-8", "surrogateescape").split("\n")[:-1]
    return [printable(line.removesuffix("\r").expandtabs()) for line in lines]


def for_a_terminal(diff: bytes) -> str:
    return "".join(paint(x, _STYLES.get(x[:1], "0")) + "\n" for x in readable_lines(diff))
