"""The files that an Include names."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import NamedTuple, Union

from tuner.host.base import DirectoryEntry, Host, Stat
from tuner.httpd.semantics.patterns import has_wildcard, wildcard
from tuner.httpd.syntax.limits import MAX_FILES, MAX_INCLUDE_DEPTH, LimitError, ReadingQuota
from tuner.model.unknown import Unknown

# Each of 10,000 sites may have a wildcard of its own over a directory of some size.
_MAX_ENTRIES = 50 * MAX_FILES


class MissingInclude(NamedTuple):
    cause: str
    no_match: bool = False  # The directory is there, but the wildcard matches nothing in it.


Result = Union[str, MissingInclude, Unknown]


class IncludeFinder:
    def __init__(self, host: Host, ignore_case: bool = False) -> None:
        self._host = host
        self._ignore_case = ignore_case
        self._entries = ReadingQuota(_MAX_ENTRIES, "directory entries")
        self._found: dict[str, list[Result]] = {}

    def expand(self, pattern: str) -> list[Result]:
        """What an absolute pattern names, in httpd's order. A directory gives all below it."""
        if pattern not in self._found:
            parts = pattern.split("/")[1:]
            if sum(map(has_wildcard, parts)) > MAX_INCLUDE_DEPTH:
                raise LimitError(f"the path passes the limit of {MAX_INCLUDE_DEPTH} wildcards")
            self._found[pattern] = list(self._match("/", parts))
        return self._found[pattern]

    def as_wildcard(self, pattern: str) -> str:
        """A pattern that was expanded, with a directory written `/path/*`."""
        plain = has_wildcard(pattern) or self._found[pattern] == [pattern]
        return pattern if plain or not self._host.is_dir(pattern) else f"{pattern.rstrip('/')}/*"

    def spelled(self, path: str) -> str:
        """A Windows path in the letter case that the copy has."""
        if not self._ignore_case or self._host.stat(path) is not None:
            return path
        found = "/"
        for part in path.split("/")[1:]:
            entries = self._host.list_dir(found)
            if not isinstance(entries, tuple):
                return path
            names = [entry.name for entry in entries if entry.name.lower() == part.lower()]
            found = posixpath.join(found, part if part in names or not names else names[0])
        return found

    def _match(self, directory: str, parts: list[str]) -> Iterator[Result]:
        at = next((n for n, part in enumerate(parts) if has_wildcard(part)), len(parts))
        path = self.spelled(posixpath.join(directory, *parts[:at]))
        if at == len(parts):
            yield from self._below(path, ())
            return
        entries = self._list(path)
        if isinstance(entries, (MissingInclude, Unknown)):
            yield entries
            return
        part, rest = parts[at], parts[at + 1 :]
        matches = wildcard(part, self._ignore_case)
        dotted = part.startswith((".", "\\."))
        chosen = [
            entry
            for entry in entries
            if matches(entry.name)
            and (dotted or not entry.name.startswith("."))
            and (not rest or entry.kind == "directory")
        ]
        if not chosen:
            yield MissingInclude(f"nothing matches {part} in {path}", no_match=True)
        for entry in chosen:
            if rest:
                yield from self._match(posixpath.join(path, entry.name), rest)
            else:
                yield from self._entry(path, entry, ())

    def _entry(
        self, directory: str, entry: DirectoryEntry, above: tuple[object, ...]
    ) -> Iterator[Result]:
        path = f"{directory.rstrip('/')}/{entry.name}"
        return iter((path,)) if entry.kind == "file" else self._below(path, above)

    def _below(self, path: str, above: tuple[object, ...]) -> Iterator[Result]:
        found = self._host.stat(path)
        if not isinstance(found, Stat) or found.kind != "directory":
            yield path  # Reading it tells a file from what is missing or forbidden.
            return
        if found.identity in above:
            raise LimitError(f"{path} leads back to a directory above it")
        if len(above) >= MAX_INCLUDE_DEPTH:
            raise LimitError(f"directories nest deeper than the limit of {MAX_INCLUDE_DEPTH}")
        entries = self._list(path)
        if isinstance(entries, (MissingInclude, Unknown)):
            yield entries
            return
        for entry in entries:
            yield from self._entry(path, entry, (*above, found.identity))

    def _list(self, path: str) -> tuple[DirectoryEntry, ...] | MissingInclude | Unknown:
        entries = self._host.list_dir(path)
        if entries is None:
            return MissingInclude(f"there is no directory {path}")
        if not isinstance(entries, Unknown):
            # Opening a directory costs about as much as a hundred entries.
            self._entries.spend(len(entries) + 100)
        return entries
