"""What the configuration says about a per-directory file: its conditionals, and its copies."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from tuner.host.base import Host
from tuner.httpd.limits import RefusedError
from tuner.httpd.modules import Modules
from tuner.httpd.versions import version_matches
from tuner.model.config import Directive, flattened
from tuner.model.htaccess import AccessFile, Copy, read_copy_note
from tuner.model.servers import Servers
from tuner.model.unknown import known

_REFUSING_FLAG = re.compile(r"[\[,]\s*(?:F|forbidden|R(?:edirect)?=40[134])\s*[,\]]", re.I)


class Annotator:
    """Works these out while the text is at hand, since a snapshot will have lost it."""

    def __init__(self, host: Host, servers: Servers) -> None:
        self._host, self._servers = host, servers
        self._lines: dict[str, list[str]] = {}

    def annotated(self, file: AccessFile) -> AccessFile:
        lines = list(flattened(known(file.directives) or ()))
        noted = replace(
            file,
            inactive=tuple(line.order for line in lines if self._is_false(line)),
            refusing=tuple(line.order for line in lines if _refuses(line)),
            copies=tuple(self._copies(file)),
        )
        return noted.with_text(file.written)

    def _is_false(self, line: Directive) -> bool:
        text = line.text
        if line.name == "ifmodule":
            return self._modules.has(text.removeprefix("!")) is text.startswith("!")
        if line.name == "ifversion":
            try:
                return version_matches(text, self._servers.config.version) is False
            except RefusedError:
                return False
        return False

    @cached_property
    def _modules(self) -> Modules:
        config = self._servers.config
        modules = Modules(config.modules, config.version)
        for line in self._servers.main.own("loadmodule"):
            if len(line.args) == 2:
                modules.load(line.args[0], line.args[1], certain=not line.doubt)
        return modules

    def _copies(self, file: AccessFile) -> Iterator[Copy]:
        for section in self._sections.get(posixpath.dirname(file.path), ()):
            if section.file not in self._lines:
                whole = known(self._host.read_text(section.file)) or ""
                self._lines[section.file] = whole.split("\n")
            for text in self._lines[section.file][section.line : section.last_line]:
                if copy := read_copy_note(text, file, section.order):
                    yield copy
                    break

    @cached_property
    def _sections(self) -> dict[str, list[Directive]]:
        """Those that could be copies, which never set AllowOverride."""
        granting = {x.sections[-1].order for x in self._servers.find("allowoverride") if x.sections}
        sections: dict[str, list[Directive]] = {}
        for section, _, _ in self._servers.find("directory"):
            if section.order not in granting and len(section.args) == 1:
                sections.setdefault(self._servers.path(section.args[0]), []).append(section)
        return sections


def _refuses(line: Directive) -> bool:
    if line.name == "rewriterule":
        return bool(_REFUSING_FLAG.search(" ".join(line.args[2:])))
    return line.name in ("redirect", "redirectmatch") and line.text[:3] in ("401", "403", "404")
