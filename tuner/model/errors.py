"""Errors that the user can mend."""

from __future__ import annotations

from collections.abc import Iterable


class InputError(Exception):
    """Bad input: shown as one line, with exit status 2."""

    def __init__(self, cause: str, file: str | None = None, line: int | None = None) -> None:
        place = f"{file}:{line}" if line else file
        super().__init__(f"{place}: {cause}" if place else cause)
        self.cause = cause
        self.file = file
        self.line = line


class RemedyError(InputError):
    """A remedy was named, and cannot be made on this host."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return "; did you mean ...?" for a near miss, else nothing."""
    import difflib

    close = difflib.get_close_matches(word, list(choices), n=1)
    return f"; did you mean {close[0]}?" if close else ""
