"""Which of a site's pages run code and are still safe to request.

A GET can send mail or empty a table. So a page is requested only if visitors ask for it as it is,
or if it is a directory's index; and not if its name suggests an action or its directory is guarded.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from urllib.parse import unquote

from tuner.host.base import Host
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.config import Directive
from tuner.model.htaccess import AccessFile
from tuner.model.unknown import Unknown, known

PROGRAM = re.compile(r"\.(php\d*|phtml|phar|cgi|fcgi|pl|py|wsgi|lua|sh|shtml)(\.|$)", re.I)
MAX_SUBDIRECTORIES = 50

_ACTION = re.compile(
    r"cron|install|setup|upgrade|update|migrat|import|export|backup|restore|delete|remove|purge"
    r"|flush|clear|reset|log-?out|sign-?out|subscribe|confirm|activat|send|mail|hook|deploy|sync"
    r"|(?<![a-z])(run|jobs?|tasks?|queue|worker|init|seed|drop|vote|pay|cancel)(?![a-z])",
    re.I,
)
_LOCAL = re.compile(r"(local|ip|host|forward-dns)\b|from (?!all$)", re.I)


class Site:
    """The paths of a site are URL paths. Those of directories have no final slash."""

    def __init__(self, host: Host, server: VirtualHost, access_files: Iterable[AccessFile]) -> None:
        self._host, self._server = host, server
        self.root = (server.document_root or "").rstrip("/")
        self._access_files = {posixpath.dirname(x.path): x for x in access_files}

    def place_of(self, directory: str) -> str | None:
        """Where the site serves a directory, from its document root or through an Alias."""
        for url, target in self._mounts:
            if f"{directory}/".startswith(f"{target}/"):
                return url + directory.removeprefix(target)
        return None

    def file_of(self, path: str) -> str:
        for url, target in self._mounts:
            if f"{path}/".startswith(f"{url}/"):
                return target + path.removeprefix(url)
        return ""

    @property
    def places_with_access_files(self) -> list[str]:
        return [x for x in map(self.place_of, self._access_files) if x is not None]

    def names(self, place: str, kind: str) -> list[str]:
        directory = self.file_of(place)
        entries = known(self._host.list_dir(directory)) if directory else None
        return [x.name for x in entries or () if x.kind == kind]

    def holds_scripts(self, place: str) -> bool:
        return any(map(PROGRAM.search, self.names(place, "file")))

    def runs_code(self, path: str) -> bool:
        """Of a page that answers: it is a script, or there is no file for it."""
        file = self.file_of(path)
        if file and self._host.is_dir(file):
            return self._has_a_script_as_index(file, self._index_names)
        return bool(PROGRAM.search(path)) or bool(file and not self._host.is_file(file))

    def pages(self, place: str, visited: Sequence[str]) -> Iterator[str]:
        """Those in a directory or below it, best first. `visited` are from the access log."""
        for path in visited:
            plain = unquote(path, errors="surrogateescape")
            inside = plain.startswith(f"{place}/")
            # A site that is only a proxy needs no document root.
            if inside and self._is_safe(plain) and (self.runs_code(plain) or not self.root):
                yield plain
        below = self.names(place, "directory")[:MAX_SUBDIRECTORIES]
        for path in (f"{place}/", *(f"{place}/{x}/" for x in below if x[0] != ".")):
            file = self.file_of(path)
            if file and self._host.is_dir(file) and self.runs_code(path) and self._is_safe(path):
                yield path

    def _has_a_script_as_index(self, directory: str, names: Sequence[str]) -> bool:
        found = (x for x in names if self._host.is_file(posixpath.join(directory, x)))
        return bool(PROGRAM.search(next(found, "")))

    def _is_safe(self, path: str) -> bool:
        """tuner asks from this machine, which may be let in where no visitor is."""
        if _ACTION.search(path) or ".." in path.split("/"):
            return False
        file = self.file_of(path)
        for directory, access in self._access_files.items():
            lines = access.directives
            if file.startswith(f"{directory}/") and (isinstance(lines, Unknown) or _guards(lines)):
                return False
        return not any(_may_cover(x, path, file) for x in self._sections_for_local_clients)

    @cached_property
    def _owners(self) -> tuple[VirtualHost, ...]:
        return tuple(dict.fromkeys((self._server, self._server.servers.main)))

    @cached_property
    def _mounts(self) -> list[tuple[str, str]]:
        aliases = (x.args for owner in self._owners for x in owner.own("alias") if x.args[1:])
        path = self._server.servers.path
        mounts = [(url.rstrip("/"), path(target).rstrip("/")) for url, target, *_ in aliases]
        return [*mounts, ("", self.root)] if self.root else mounts

    @cached_property
    def _index_names(self) -> list[str]:
        lists = ([y for x in owner.own("directoryindex") for y in x.args] for owner in self._owners)
        return [*next(filter(None, lists), ["index.html"]), "index.php"]

    @cached_property
    def _sections_for_local_clients(self) -> list[Directive]:
        return [
            found.sections[0]
            for found in self._server.servers.find("require", "allow")
            if found.server in self._owners and found.sections and found.sections[0].args
            if _LOCAL.match(found.directive.text)
        ]


def _guards(lines: Iterable[Directive]) -> bool:
    """Whether they limit who may enter the directory. To deny some files to all is not that."""
    for line in lines:
        text = line.text.lower()
        if line.name in ("require", "deny") and text != "all granted":
            return True
        if line.name in ("files", "filesmatch"):
            if any(_LOCAL.match(x.text) for x in line.children or ()):
                return True
        elif _guards(line.children or ()):
            return True
    return False


def _may_cover(section: Directive, path: str, file: str) -> bool:
    pattern = section.args[-1]
    if section.name.endswith("match") or section.args[0] == "~":
        try:
            return any(re.search(pattern, x) for x in (path, file, posixpath.basename(path)))
        except re.error:
            return True
    fixed = re.split(r"[*?\[]", pattern)[0]
    if section.name == "files":
        return (posixpath.basename(path) or "index.php").startswith(fixed)
    return {"location": path, "directory": file}.get(section.name, fixed).startswith(fixed)
