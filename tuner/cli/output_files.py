"""Writes reports, which are private, and metrics, which anybody may read."""

from __future__ import annotations

from tuner.formats.documents import is_replaceable, replace_file
from tuner.model.errors import InputError


def write_report(path: str, text: str) -> None:
    """A new private file, even in the place of an older one. A device or a pipe is written to."""
    try:
        if is_replaceable(path):
            replace_file(path, text, "report")
            return
        with open(path, "w", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise InputError(f"cannot write: {error.strerror}", path) from None


def write_metrics(path: str, text: str) -> None:
    """In one step, and readable, since the collector runs as another user at any moment."""
    replace_file(path, text, "metrics file", mode=0o644)
