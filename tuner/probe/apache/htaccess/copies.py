"""What the configuration says about a per-directory file: its conditionals, and its copies."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cached_property

from tuner.httpd.semantics.modules import Modules
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.httpd.syntax.limits import RefusedError
from tuner.httpd.syntax.versions import version_matches
from tuner.model.config import Directive, flattened
from tuner.model.htaccess import AccessFile
from tuner.model.unknown import known
from tuner.probe.apache.htaccess.earlier_moves import Moves

_REFUSING_FLAG = r"(?i)[\[,]\s*(?:F|forbidden|R(?:edirect)?=40[134])\s*[,\]]"


class AccessFileAnnotator:
    """Works these out while the text is at hand, since a snapshot will have lost it."""

    def __init__(self, servers: VirtualHosts, moves: Moves) -> None:
        self._servers, self._moves = servers, moves

    def annotated(self, file: AccessFile) -> AccessFile:
        lines = list(flattened(known(file.directives) or ()))
        noted = replace(
            file,
            inactive=tuple(line.order for line in lines if self._is_false(line)),
            refusing=tuple(line.order for line in lines if _refuses(line)),
            copies=tuple(self._moves.copies_of(file)),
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


def _refuses(line: Directive) -> bool:
    if line.name == "rewriterule":
        return bool(re.search(_REFUSING_FLAG, " ".join(line.args[2:])))
    return line.name in ("redirect", "redirectmatch") and line.text[:3] in ("401", "403", "404")
