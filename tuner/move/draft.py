"""Collects the files of a move, and what stands in its way."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence

from tuner.host.base import Host, decode, encode
from tuner.host.overlay import OverlayHost
from tuner.model.content import lineage
from tuner.model.facts import Facts
from tuner.model.patch import FileChange, Link
from tuner.model.setting import Origin
from tuner.model.unknown import Unknown, known
from tuner.subsystems.entries import not_editable

Rewriting = Callable[[list[str]], list[str]]  # Lines without their ends.
_Edits = dict[tuple[int, int], Rewriting]  # By the first and the last line.

_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def _obstacle(places: list[str], cause: str) -> str:
    """As in `/a.conf:3, 8, /b.conf:1: cause`."""
    files = ["", *(place.rpartition(":")[0] for place in places)]
    short = (x.removeprefix(f"{file}:") for x, file in zip(places, files))
    return f"{', '.join(short)}: {cause}"


class Draft:
    def __init__(self, host: Host, facts: Facts) -> None:
        self.host, self.facts = host, facts
        self.obstacles: list[str] = []
        self._refused: dict[str, list[str]] = {}
        self.notes: list[str] = []
        self._links: dict[str, FileChange] = {}
        self._new: dict[str, str] = {}
        self._edits: dict[str, _Edits] = {}
        self._switches: dict[str, _Edits] = {}

    def refuse(self, place: Origin | str, cause: str) -> None:
        """Lines that share a cause share one obstacle, which names them all."""
        places = self._refused.setdefault(cause, [])
        if str(place) in places:
            return
        if places:
            self.obstacles.remove(_obstacle(places, cause))
        places.append(str(place))
        self.obstacles.append(_obstacle(places, cause))

    def link(self, path: str, target: str) -> None:
        """An empty target removes it."""
        directory, name = posixpath.split(path)
        path = posixpath.join(self.host.real_path(directory), name)
        before = known(self.host.read_link(path)) or ""
        if before != target:
            self._links[path] = FileChange(path, Link(encode(before)), Link(encode(target)))

    def create(self, path: str, lines: Iterable[str]) -> None:
        if self.host.stat(path, follow=False) is not None:
            self.refuse(path, "the move needs this name for a file of its own; rename it")
        elif foreign := next(filter(self.host.is_foreign_link, lineage(path)), None):
            self.refuse(foreign, "this is a user's link to somebody else's directory")
        else:
            self._new[self.host.real_path(path)] = "".join(f"{line}\n" for line in lines)

    def rewrite(self, origin: Origin, rewriting: Rewriting) -> None:
        if obstacle := not_editable(origin, self.facts):
            self.refuse(origin, f"this line must change, but {obstacle}")
        else:
            edits = self._edits.setdefault(self.host.real_path(origin.file), {})
            edits[origin.line, origin.last_line or origin.line] = rewriting

    def switch(self, origin: Origin, line: str) -> None:
        """What `switched` has in place of a LoadModule line that is rewritten."""
        edits = self._switches.setdefault(self.host.real_path(origin.file), {})
        edits[origin.line, origin.last_line or origin.line] = lambda old: [
            line,
            *[""] * len(old[1:]),
        ]

    def comment_out(self, origin: Origin, why: str, mark: str = "#") -> None:
        def commented(lines: list[str]) -> list[str]:
            indent = indent_of(lines[0])
            return [
                f"{indent}{mark} tuner: {why}",
                *(f"{indent}{mark} {x.lstrip()}" for x in lines),
            ]

        self.rewrite(origin, commented)

    @property
    def files(self) -> tuple[FileChange, ...]:
        new = (FileChange(path, None, encode(text)) for path, text in self._new.items())
        return tuple(sorted((*new, *self._with_links(self._edits)), key=lambda x: x.path))

    @property
    def so_far(self) -> Host:
        return OverlayHost(self.host, {file.path: file.after for file in self.files})

    @property
    def switched(self) -> Host:
        """With only the modules changed, so that every line still has its number."""
        return OverlayHost(self.host, {x.path: x.after for x in self._with_links(self._switches)})

    def _with_links(self, edits: dict[str, _Edits]) -> list[FileChange]:
        return [*filter(None, map(self._edited, edits, edits.values())), *self._links.values()]

    def _edited(self, path: str, edits: _Edits) -> FileChange | None:
        before = self.host.read_bytes(path, follow=False)
        if not isinstance(before, bytes):
            self.obstacles.append(str(before or Unknown(f"{path} has gone")))
            return None
        lines = _LINE.findall(decode(before))
        end = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
        for (first, last), rewriting in sorted(edits.items(), reverse=True):
            if old := [line.rstrip("\r\n") for line in lines[first - 1 : last]]:
                lines[first - 1 : last] = [line + end for line in rewriting(old)]
        return FileChange(path, before, encode("".join(lines)))


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def within(tags: Sequence[str], lines: Iterable[str]) -> list[str]:
    """In nested Apache sections, each given like "Directory /srv"."""
    inner = list(lines)
    for tag in reversed(tags):
        inner = [f"<{tag}>", *(f"    {line}" for line in inner), f"</{tag.split()[0]}>"]
    return inner
