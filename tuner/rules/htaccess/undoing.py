"""What undoing a move could expose, now that the files may have changed."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence

from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts
from tuner.model.config import Directive
from tuner.model.facts import Facts
from tuner.model.htaccess import CONDITIONALS, AccessFile
from tuner.model.unknown import CannotCheckError, Unknown, need
from tuner.rules.htaccess.blocks import copy_in_effect
from tuner.rules.htaccess.overrides import Overrides
from tuner.rules.htaccess.sites import access_file_names, served_directories

_DENY_ALL = (("require", "all denied"), ("deny", "from all"))


def exposures(applied: Facts, restored: Facts, *, completed: bool) -> list[str]:
    """Each way in which the restored configuration may refuse less than the applied one.

    Where the apply was not `completed`, a copy that it replaced may come back.
    """
    try:
        causes = list(_deleted(applied, restored, completed))
        causes += _Undoing(applied, restored, completed).causes()
    except CannotCheckError as error:
        return [error.unknown.reason]
    return list(dict.fromkeys(causes))


def _deleted(applied: Facts, restored: Facts, completed: bool) -> Iterator[str]:
    def orphans(facts: Facts) -> Counter[tuple[str, object]]:
        sections = {x.directive.order: x.directive for x in facts.servers.find("directory")}
        return Counter(
            (orphan.path, _shape([sections[orphan.order]]) if completed else None)
            for scan in need(facts.access_scans)
            for orphan in scan.orphans
        )

    for path, _ in orphans(applied) - orphans(restored):
        yield f"{path} was deleted, so its copy is all that holds its rules"


class _Undoing:
    def __init__(self, applied: Facts, restored: Facts, completed: bool) -> None:
        self._applied, self._restored, self._completed = applied, restored, completed
        self._served = served_directories(restored.servers)
        self._overrides = Overrides(restored.servers)
        by_name = _by_name(applied.servers)
        self._as_applied = {
            server: by_name.get(name, applied.servers.main)
            for name, server in _by_name(restored.servers).items()
        }

    def causes(self) -> Iterator[str]:
        then, now = _files(self._restored), _files(self._applied)
        for path, file in now.items():
            for server in self._servers_of(posixpath.dirname(path)):
                if cause := self._cause(server, file, then.get(path)):
                    yield f"{path} {cause}"
        for scan in need(self._applied.access_scans):
            if any(self._comes_on(x, scan.root) for x in self._servers_of(scan.root)):
                yield from (unknown.reason for unknown in scan.unsearched[:1])

    def _cause(self, server: VirtualHost, applied: AccessFile, restored: AccessFile | None) -> str:
        directory, name = posixpath.split(applied.path)
        is_named = name in access_file_names(server)
        copied = copy_in_effect(self._as_applied[server], applied)
        if not copied:
            is_new = self._comes_on(server, directory) and not _only_denies(applied.directives)
            return "is ignored now, and would come into effect" if is_named and is_new else ""
        copy, section = copied
        if earlier := restored and copy_in_effect(server, restored):
            same = _shape([earlier[1]]) == _shape([section])
            return "" if same or not self._completed else "would go back to an older copy"
        if not copy.current:
            return "has changed since it was copied"
        if not is_named:
            return "would not be read, since AccessFileName has changed"
        state = self._overrides.state(server, directory)
        if not state.on or state.permit != copy.permit:
            return "would not be read as before, since AllowOverride has changed"
        return ""

    def _servers_of(self, directory: str) -> list[VirtualHost]:
        served = self._served
        around = served.above(directory) + served.at(directory) + served.below(directory)
        return list(dict.fromkeys(each.server for each in around))

    def _comes_on(self, server: VirtualHost, directory: str) -> bool:
        was_read = directory_config(self._as_applied[server], directory).reads_htaccess
        return not was_read and directory_config(server, directory).reads_htaccess


def _files(facts: Facts) -> dict[str, AccessFile]:
    return {file.path: file for scan in need(facts.access_scans) for file in scan.files}


def _by_name(servers: VirtualHosts) -> dict[tuple[object, int], VirtualHost]:
    """Several virtual hosts may have the same name and address."""
    seen: Counter[object] = Counter()
    named = {}
    for server in servers.all:
        name: object = (server.name, tuple(server.addresses)) if server.section else None
        seen[name] += 1
        named[name, seen[name]] = server
    return named


def _shape(lines: Sequence[Directive]) -> tuple[object, ...]:
    return tuple((line.name, line.args, _shape(line.children or ())) for line in lines)


def _only_denies(lines: Sequence[Directive] | Unknown) -> bool:
    """Any other line could lift a rule from above: even `RewriteEngine On` does."""
    return not isinstance(lines, Unknown) and all(
        _only_denies(line.children or ())
        if line.name in (*CONDITIONALS, "files", "filesmatch")
        else (line.name, line.text.lower()) in _DENY_ALL
        for line in lines
    )
