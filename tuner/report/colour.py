"""Colour for a terminal. The command strips it when the output goes anywhere else."""

from __future__ import annotations

from tuner.model.finding import Severity

BOLD, DIM, RED, GREEN, CYAN = "1", "2", "31", "32", "36"
SEVERITY = {Severity.CRITICAL: "1;31", Severity.WARNING: "1;33", Severity.INFO: "1;36"}


def paint(text: str, style: str) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if text else ""
