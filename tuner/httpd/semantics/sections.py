"""Which of one server's Directory sections apply to a path."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple, Optional

from tuner.httpd.semantics.patterns import has_wildcard, regex, resolve_path, wildcard
from tuner.model.config import Directive

_VARIABLE = re.compile(r"\$\{[^}]*\}")


class Match(NamedTuple):
    """Sorts in httpd's merge order. It counts the slashes even of a regular expression."""

    is_regex: bool
    depth: int
    section: Directive
    doubt: Optional[str] = None  # Why it may not apply after all.


class DirectorySections:
    """Plain paths are looked up, since one server may hold thousands of them."""

    def __init__(self, sections: Iterable[Directive], windows: bool) -> None:
        self._windows = windows
        self._plain: dict[str, list[Match]] = {}
        self._patterns: list[tuple[Callable[[str], object], Match]] = []
        for section in sections:
            if section.args:
                self._add(section)

    def _add(self, section: Directive) -> None:
        text = section.args[-1]
        if section.name == "directorymatch" or section.args[0] == "~":
            compiled = None if "${" in text else regex(text, self._windows)
            doubt = None if compiled else f"tuner cannot evaluate the pattern at {section.origin}"
            match = Match(True, text.count("/"), section, doubt)
            self._patterns.append((compiled.search if compiled else bool, match))
            return
        text = section.args[0]
        path = self._folded(resolve_path("", text, self._windows))
        match = Match(False, _depth(path), section)
        if "${" in text:
            parts = _VARIABLE.split(path[1:] if text.startswith("${") else path)
            compiled = re.compile(".*".join(map(re.escape, parts)))
            self._patterns.append((compiled.fullmatch, match._replace(doubt=section.doubt)))
        elif has_wildcard(path):
            self._patterns.append((wildcard(path), match))
        else:
            self._plain.setdefault(path, []).append(match)

    def matching(self, path: str) -> list[Match]:
        """The sections for a normalised directory and those above it, in no order."""
        if not self._plain and not self._patterns:
            return []
        lineage = _lineage(self._folded(path))
        found = [match for step in lineage for match in self._plain.get(step, ())]
        for test, match in self._patterns:
            if match.is_regex:
                # httpd tests the whole file name, which for a directory ends in a slash.
                if test(path.rstrip("/") + "/"):
                    found.append(match)
            elif match.doubt:
                depths = [n for n, step in enumerate(lineage) if test(step)]
                found.extend(match._replace(depth=depth) for depth in depths[-1:])
            elif match.depth < len(lineage) and test(lineage[match.depth]):
                found.append(match)
        return found

    def _folded(self, path: str) -> str:
        return path.lower() if self._windows else path


def _depth(path: str) -> int:
    return 0 if path == "/" else path.count("/")


@lru_cache(maxsize=1)  # The main server and the virtual host ask in turn.
def _lineage(path: str) -> tuple[str, ...]:
    """`/`, `/a` and `/a/b` for `/a/b`."""
    steps = []
    while len(path) > 1:
        steps.append(path)
        path = path.rpartition("/")[0]
    return ("/", *reversed(steps))
