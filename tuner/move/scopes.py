"""The values that mod_php's directives give to the scripts of each directory."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.patterns import has_wildcard
from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts
from tuner.model.config import Directive
from tuner.model.content import lineage
from tuner.model.htaccess import CONDITIONALS, AccessFile
from tuner.model.php import VALUE_DIRECTIVES
from tuner.model.setting import Origin
from tuner.model.unknown import known
from tuner.move.php_keys import AT_START_ONLY, SYSTEM_ONLY
from tuner.move.trees import ServedTree, Trees

ENGINE = "engine"

PHP_MODULE = re.compile(r"mod_php\d?\.c|php\d?_module")


class PhpValue(NamedTuple):
    key: str
    value: str
    is_admin: bool  # Then no script and no .htaccess file can change it.
    origin: Origin
    in_access_file: bool = False

    @property
    def is_on(self) -> bool:
        return is_true(self.value)

    @property
    def has_effect(self) -> bool:
        return self.key not in AT_START_ONLY and (self.is_admin or self.key not in SYSTEM_ONLY)


Values = dict[str, PhpValue]


class AccessLine(NamedTuple):
    """A line of an .htaccess file that httpd obeys today."""

    directive: Directive
    directory: str
    sections: tuple[Directive, ...]  # Without the conditionals.
    needs_mod_php: bool  # A conditional around it asks for that.


class NarrowValue(NamedTuple):
    """One for something other than a whole directory."""

    value: PhpValue
    server: VirtualHost
    sections: tuple[Directive, ...]
    directory: str | None = None  # Of its .htaccess file.


def is_true(text: str) -> bool:
    return text.lower() in ("on", "yes", "true") or bool(re.match(r"\s*[+-]?0*[1-9]", text))


class PhpScopes:
    def __init__(self, servers: VirtualHosts, trees: Trees) -> None:
        self._servers = servers
        self._served: dict[str, list[ServedTree]] = defaultdict(list)
        for tree in trees.served:
            self._served[tree.directory].append(tree)
        # By server and directory, or "" for the whole server. Sections are kept apart, in order.
        self._written: dict[tuple[VirtualHost, str], dict[int, Values]] = defaultdict(dict)
        self._in_files: dict[str, Values] = defaultdict(dict)
        self.narrow: list[NarrowValue] = []
        self.without_effect: list[PhpValue] = []
        self.access_lines = [
            line
            for file in trees.access_files
            for directory in (posixpath.dirname(file.path),)
            if any(_is_read(x, directory) for x in self.servers_of(directory))
            for line in _active(file, directory, known(file.directives) or (), (), False)
        ]
        for found in servers.find(*VALUE_DIRECTIVES):
            self._add_written(*found)
        for line in self.access_lines:
            self._add_from_a_file(line)

    @property
    def everywhere(self) -> Values:
        return self.of_server(self._servers.main)

    @property
    def directories(self) -> list[str]:
        """Where the values may be other than in the directory above. Outer ones come first."""
        return sorted({"/", *self._served, *self.with_lines})

    @cached_property
    def with_lines(self) -> set[str]:
        return {*(directory for _, directory in self._written if directory), *self._in_files}

    def of_server(self, server: VirtualHost) -> Values:
        return _merged(self._written.get((server, ""), {}).values())

    def trees_of(self, directory: str) -> list[ServedTree]:
        return [x for step in (*lineage(directory), "/") for x in self._served.get(step, ())]

    def servers_of(self, directory: str) -> list[VirtualHost]:
        """Those that serve it. Where none is known to, those that may by a rewrite."""
        if served := self.trees_of(directory):
            return list(dict.fromkeys(tree.server for tree in served))
        naming = [x for x, path in self._written if path == directory and x.section]
        return naming or [self._servers.main]

    def values(self, server: VirtualHost, directory: str) -> Values:
        owners = dict.fromkeys((self._servers.main, server))
        layers: list[Values] = []
        for step in ("", "/", *reversed(lineage(directory))):
            layers += (y for x in owners for y in self._written.get((x, step), {}).values())
            if step in self._in_files and may_override(server, step, "Options", "php_value"):
                layers.append(self._in_files[step])
        return _merged(layers)

    def _add_written(
        self, line: Directive, server: VirtualHost, sections: tuple[Directive, ...]
    ) -> None:
        if not (value := self._value(line, in_access_file=False)):
            return
        if not sections:
            self._written[server, ""].setdefault(-1, {})[value.key] = value
        elif len(sections) == 1 and _is_one_directory(sections[0]):
            scope = self._written[server, self._servers.path(sections[0].text)]
            scope.setdefault(sections[0].order, {})[value.key] = value
        else:
            self.narrow.append(NarrowValue(value, server, sections))

    def _add_from_a_file(self, line: AccessLine) -> None:
        if line.directive.name not in VALUE_DIRECTIVES[:2]:
            return
        value = self._value(line.directive, in_access_file=True)
        if value and line.sections:
            self.narrow.append(
                NarrowValue(value, self._servers.main, line.sections, line.directory)
            )
        elif value:
            self._in_files[line.directory][value.key] = value

    def _value(self, line: Directive, *, in_access_file: bool) -> PhpValue | None:
        if len(line.args) != 2:
            return None
        key, text = line.args
        if line.name.endswith("flag"):
            text = "1" if text.lower() in ("on", "1") else "0"
        elif text.lower() == "none":
            text = ""
        value = PhpValue(key, text, "admin" in line.name, line.origin, in_access_file)
        if not value.has_effect:
            self.without_effect.append(value)
        return value if value.has_effect else None


def may_override(server: VirtualHost, directory: str, group: str, name: str) -> bool:
    """Whether an .htaccess file there may hold this directive, of this AllowOverride group."""
    config = directory_config(server, directory)
    groups = (known(config.allow_override.effective) or "").lower().split()
    names = (known(config.allow_override_list.effective) or "").lower().split()
    return name in names or any(x.partition("=")[0] in ("all", group.lower()) for x in groups)


def parent_among(directory: str, others: Container[str]) -> str | None:
    above = (*lineage(posixpath.dirname(directory)), "/") if directory != "/" else ()
    return next((step for step in above if step in others), None)


def _is_read(server: VirtualHost, directory: str) -> bool:
    return directory_config(server, directory).reads_htaccess


def _is_one_directory(section: Directive) -> bool:
    is_plain = len(section.args) == 1 and not has_wildcard(section.text)
    return section.name == "directory" and is_plain and section.text.startswith("/")


def _merged(layers: Iterable[Values]) -> Values:
    """A later scope wins, but never a php_value over an admin's."""
    merged: Values = {}
    for layer in layers:
        for key, value in layer.items():
            if key not in merged or value.is_admin or not merged[key].is_admin:
                merged[key] = value
    return merged


def _active(
    file: AccessFile,
    directory: str,
    lines: Sequence[Directive],
    sections: tuple[Directive, ...],
    needs_mod_php: bool,
) -> Iterator[AccessLine]:
    for line in lines:
        if line.children is None:
            yield AccessLine(line, directory, sections, needs_mod_php)
        elif line.name not in CONDITIONALS:
            yield from _active(file, directory, line.children, (*sections, line), needs_mod_php)
        elif line.order not in file.inactive:
            asks = line.name == "ifmodule" and bool(PHP_MODULE.fullmatch(line.text))
            yield from _active(file, directory, line.children, sections, needs_mod_php or asks)
