"""Metrics for node_exporter's textfile collector."""

from __future__ import annotations

from tuner.snapshot.documents import replace_file


def write_metrics(path: str, text: str) -> None:
    """In one step, and readable, since the collector runs as another user at any moment."""
    replace_file(path, text, "metrics file", mode=0o644)
