"""What earlier moves left in the configuration, known by tuner's comments."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from pathlib import PurePosixPath

from tuner.host.base import Host, Stat
from tuner.httpd.semantics.patterns import unescaped
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.config import Directive
from tuner.model.htaccess import SWITCHED_OFF, AccessFile, Copy, copied_name, read_copy_note
from tuner.model.unknown import known
from tuner.probe.apache.htaccess.rights import PublicPaths


class Moves:
    """Comments are not in the parsed configuration, so a file is read again once it matters."""

    def __init__(self, host: Host, servers: VirtualHosts) -> None:
        self._host, self._servers = host, servers
        self._lines: dict[str, list[str]] = {}
        self._public: dict[str, bool] = {}
        self._switched_off: dict[str, bool] = {}

    def is_switched_off(self, directory: str) -> bool:
        """Whether tuner turned overrides off for exactly this directory."""
        if directory not in self._switched_off:
            lines = self._off_lines.get(directory, ())
            noted = any(SWITCHED_OFF in self._comment(x) for x in lines)
            self._switched_off[directory] = noted or directory in self._with_copies
        return self._switched_off[directory]

    def covers(self, directory: str) -> bool:
        """Whether it lies in a moved tree."""
        above = posixpath.dirname(directory)
        return self.is_switched_off(directory) or (above != directory and self.covers(above))

    def copies_of(self, file: AccessFile) -> Iterator[Copy]:
        for section in self._sections.get(posixpath.dirname(file.path), ()):
            notes = (read_copy_note(text, file, section.order) for text in self._inside(section))
            if copy := next(filter(None, notes), None):
                yield replace(copy, public=self._is_public(section.file))

    def copied_files(self) -> Iterator[tuple[str, int]]:
        """The path that each copy was made from, and the `order` of its section."""
        for directory, sections in self._sections.items():
            for section in filter(_may_begin_with_a_comment, sections):
                if name := next(filter(None, map(copied_name, self._inside(section)[:1])), None):
                    yield posixpath.join(directory, name), section.order

    def _is_public(self, path: str) -> bool:
        if path not in self._public:
            real, found = self._host.real_path(path), self._host.stat(path)
            paths = PublicPaths(self._host)
            self._public[path] = isinstance(found, Stat) and paths.all_may_read(real, found)
        return self._public[path]

    def _comment(self, line: Directive) -> str:
        """The comment just above a line, unwrapped."""
        lines = self._text(line.file)
        above = (lines[x].strip() for x in reversed(range(min(line.first_line - 1, len(lines)))))
        comments = list(takewhile(lambda text: text.startswith("#"), above))
        return " ".join(text.removeprefix("# tuner:").strip() for text in reversed(comments))

    def _inside(self, section: Directive) -> list[str]:
        return self._text(section.file)[section.line : section.last_line]

    def _text(self, path: str) -> list[str]:
        if path not in self._lines:
            self._lines[path] = (known(self._host.read_text(path)) or "").split("\n")
        return self._lines[path]

    @cached_property
    def _with_copies(self) -> set[str]:
        """Where overrides are off just above a copy, in case the comment there was removed."""
        above = (map(str, PurePosixPath(path).parents) for path, _ in self.copied_files())
        return {next(filter(self._off_lines.__contains__, each), "/") for each in above} - {"/"}

    @cached_property
    def _off_lines(self) -> dict[str, list[Directive]]:
        """By directory. The comment is above an edited line, or an added section."""
        lines: dict[str, list[Directive]] = {}
        for line, _, sections in self._servers.find("allowoverride", "allowoverridelist"):
            if line.args == ("None",) and sections and len(sections[-1].args) == 1:
                directory = self._servers.path(sections[-1].args[0])
                lines.setdefault(directory, []).extend((line, sections[-1]))
        return lines

    @cached_property
    def _sections(self) -> dict[str, list[Directive]]:
        """Those that could be copies, which never set AllowOverride."""
        granting = {x.sections[-1].order for x in self._servers.find("allowoverride") if x.sections}
        sections: dict[str, list[Directive]] = {}
        for section, _, _ in self._servers.find("directory"):
            if section.order not in granting and len(section.args) == 1:
                directory = self._servers.path(unescaped(section.args[0]))
                sections.setdefault(directory, []).append(section)
        return sections


def _may_begin_with_a_comment(section: Directive) -> bool:
    return not section.children or section.children[0].first_line > section.line + 1
