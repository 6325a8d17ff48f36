"""A note of the scripts that an apply puts in the sites, so that no crash leaves one for good."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from tuner.apply.storage.journal import Journal

_NOTE = "scripts"
_SCRIPT = re.compile(r"tuner-check-[0-9a-f]{16}\.php")


@contextmanager
def noted(journal: Journal, paths: Iterable[str]) -> Iterator[None]:
    """For a caller that holds the lock."""
    draft = f"{_note(journal)}.tmp"
    journal.tree.create(draft, b"\0".join(map(os.fsencode, (*_listed(journal), *paths))))
    journal.tree.rename(draft, _note(journal))
    try:
        yield
    finally:
        with suppress(OSError):  # The note stays for the next command.
            _remove(journal)


def remove_strays(journal: Journal, say: Callable[[str], None]) -> None:
    if journal.tree.status(_note(journal)):
        with journal.locked():
            try:
                for path in _remove(journal):
                    say(f"Removed {path}, which an interrupted apply had left.")
            except OSError as error:
                say(f"Could not remove {error.filename}, which an interrupted apply had left.")


def _remove(journal: Journal) -> list[str]:
    found = []
    for path in _listed(journal):
        with suppress(NotADirectoryError):  # Its directory has been replaced.
            found += [path] * bool(journal.tree.status(path))
    for path in (*found, _note(journal)):
        journal.tree.remove(path)
    return found


def _listed(journal: Journal) -> list[str]:
    paths = map(os.fsdecode, (journal.tree.read(_note(journal)) or b"").split(b"\0"))
    return [path for path in paths if _SCRIPT.fullmatch(posixpath.basename(path))]


def _note(journal: Journal) -> str:
    return posixpath.join(journal.directory, "journal", _NOTE)
