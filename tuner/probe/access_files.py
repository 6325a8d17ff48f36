"""Finds the .htaccess files in and above the trees that Apache serves.

Tenants can write in these trees while root reads them. A file is read only if it is small and
its owner could have read it anyway. The only link followed is root's own to a public file, as
Debian's web applications have into /etc.
"""

from __future__ import annotations

import posixpath
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tuner.host.base import Host, Stat
from tuner.httpd.htaccess import read_access_file
from tuner.model.config import Directive
from tuner.model.directories import directory_config
from tuner.model.errors import InputError
from tuner.model.htaccess import AccessFile, AccessScan
from tuner.model.patterns import has_wildcard, wildcard
from tuner.model.servers import Server, Servers
from tuner.model.units import MIB
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.access_copies import Annotator

# Every tree's own directory and those above it are always looked at. Below them, all trees
# share these bounds, which keep a run under a third of a second.
MAX_DIRECTORIES = 3000
MAX_ENTRIES = 60_000
THOROUGH = 100  # Times those, where a tree is to be moved and so must be seen whole.
MAX_ACCESS_FILE_BYTES = MIB  # A long list of blocked addresses has some 100 kB.
MAX_ACCESS_BYTES = 16 * MIB  # All such files together.
_MAX_REASONS = 5  # For one tree.
_NAME_TREES = frozenset({"alias", "scriptalias", "directory", "virtualdocumentroot"})


class _Directory(NamedTuple):
    files: tuple[AccessFile, ...] = ()
    below: tuple[str, ...] = ()  # The names of its subdirectories.
    incomplete: tuple[Unknown, ...] = ()
    writable: bool = False


@dataclass
class _Walk:
    root: str
    pending: deque[tuple[str, str]] = field(default_factory=deque)  # As served, and real.
    seen: list[_Directory] = field(default_factory=list)


def scan_access_files(
    host: Host, servers: Servers, document_roots: Iterable[str], *, thorough: bool = False
) -> tuple[AccessScan, ...]:
    names = {name for found in servers.find("accessfilename") for name in found.directive.args}
    if not servers.main.own("accessfilename"):
        names.add(".htaccess")
    scale = THOROUGH if thorough else 1
    plain_names = sorted(name for name in names if "/" not in name)
    scanner = _Scanner(host, plain_names, Annotator(host, servers), scale)
    walks = [scanner.begin(root) for root in _served_trees(host, servers, document_roots)]
    turns = deque(walk for walk in walks if walk.pending)
    while turns:
        walk = turns.popleft()
        path, real = walk.pending[0]
        if scanner.may_visit(path):
            walk.pending.popleft()
            scanner.enter(walk, path, real)
            if walk.pending:
                turns.append(walk)
    return tuple(_result(walk, scale) for walk in walks)


def _result(walk: _Walk, scale: int) -> AccessScan:
    files: list[AccessFile] = []
    reasons: list[Unknown] = []
    writable = False
    for directory in walk.seen:
        files += directory.files
        reasons += directory.incomplete
        writable |= directory.writable
    del reasons[_MAX_REASONS:]
    if walk.pending:
        bounds = f"{MAX_DIRECTORIES * scale} directories or {MAX_ENTRIES * scale} entries"
        reason = f"the search under {walk.root} stopped at the limit of {bounds}"
        reasons.append(Unknown(reason, "--risky searches further" if scale == 1 else ""))
    return AccessScan(walk.root, tuple(files), tuple(reasons), writable)


def _served_trees(host: Host, servers: Servers, document_roots: Iterable[str]) -> list[str]:
    roots = dict.fromkeys(document_roots)
    for server in servers.all:
        for text in _other_trees(server):
            path = text if text in roots else servers.path(text)
            if path not in roots and path != "/" and "${" not in path:
                for directory in _matching_directories(host, path):
                    if (
                        directory not in roots
                        and directory_config(server, directory).reads_htaccess
                    ):
                        roots[directory] = None
    return list(roots)


def _other_trees(server: Server) -> Iterator[str]:
    for line in server.directives:
        if line.name not in _NAME_TREES or not line.args:
            continue
        if line.name in ("alias", "scriptalias") and len(line.args) == 2:
            yield line.args[1]
        elif line.name == "directory" and line.args[0] != "~":
            yield line.args[0]
        elif line.name == "virtualdocumentroot" and "%" in line.args[0]:
            yield posixpath.dirname(line.args[0].partition("%")[0])


def _matching_directories(host: Host, pattern: str) -> list[str]:
    if not has_wildcard(pattern):
        return [pattern] if host.is_dir(pattern) else []
    paths = [""]
    for part in pattern.split("/")[1:]:
        if has_wildcard(part):
            paths = [
                f"{path}/{entry.name}"
                for path in paths
                for entry in known(host.list_dir(path or "/")) or ()
                if wildcard(part)(entry.name)
            ][:MAX_DIRECTORIES]
        else:
            paths = [f"{path}/{part}" for path in paths]
    return list(filter(host.is_dir, paths))


class _Scanner:
    """Looks at each directory once, however many trees hold it."""

    def __init__(self, host: Host, names: list[str], annotator: Annotator, scale: int) -> None:
        self._annotator = annotator
        self._host = host
        self._names = names
        self._visited: dict[str, _Directory] = {}
        self._above: dict[str, _Directory] = {}
        self._places: dict[str, Fact[tuple[str, Stat]]] = {}
        self._directories_left = MAX_DIRECTORIES * scale
        self._entries_left = MAX_ENTRIES * scale
        self._bytes_left = MAX_ACCESS_BYTES

    def begin(self, root: str) -> _Walk:
        walk = _Walk(root)
        if root != "/":
            walk.seen.append(self._ancestors(root.rpartition("/")[0] or "/"))
        place = self._place(root)
        if isinstance(place, Unknown):
            walk.seen.append(_Directory(incomplete=(place,)))
        else:
            if root not in self._visited:
                self._visited[root] = self._visit(root, *place)[0]
            self.enter(walk, root, place[0])
        return walk

    def may_visit(self, path: str) -> bool:
        return path in self._visited or min(self._directories_left, self._entries_left) > 0

    def enter(self, walk: _Walk, path: str, real: str) -> None:
        if path not in self._visited:
            self._visited[path], entries = self._visit(path, real, self._host.stat(real))
            self._directories_left -= 1
            self._entries_left -= entries
        directory = self._visited[path]
        walk.seen.append(directory)
        if directory.below:
            path, real = path.rstrip("/"), real.rstrip("/")
            walk.pending += ((f"{path}/{name}", f"{real}/{name}") for name in directory.below)

    def _place(self, path: str) -> Fact[tuple[str, Stat]]:
        if path not in self._places:
            self._places[path] = self._resolve(path)
        return self._places[path]

    def _resolve(self, path: str) -> Fact[tuple[str, Stat]]:
        """A configured path may hold a link of root's, or one to its owner's own directory."""
        real = "/"
        if path != "/":
            directory, _, name = path.rpartition("/")
            parent = self._place(directory or "/")
            if isinstance(parent, Unknown):
                return parent
            real = f"{parent[0].rstrip('/')}/{name}"
        found = link = self._host.stat(real, follow=False)
        if isinstance(link, Stat) and link.kind == "link":
            real = self._host.real_path(real)
            found = self._host.stat(real)
            if isinstance(found, Stat) and link.uid not in (0, found.uid):
                return Unknown(f"{path} is a user's link to somebody else's directory")
        if isinstance(found, Stat) and found.kind == "directory":
            return real, found
        return found if isinstance(found, Unknown) else Unknown(f"there is no directory {path}")

    def _ancestors(self, path: str) -> _Directory:
        """The files of a directory and all above it, which httpd reads on its way down."""
        if path not in self._above:
            above = self._ancestors(posixpath.dirname(path)) if path != "/" else _Directory()
            place = self._place(path)
            if not isinstance(place, Unknown):
                own = (self._file(path, *place, name) for name in self._names)
                above = _Directory((*above.files, *filter(None, own)))
            self._above[path] = above
        return self._above[path]

    def _visit(self, path: str, real: str, own: Fact[Stat | None]) -> tuple[_Directory, int]:
        entries = self._host.list_dir(real)
        if not isinstance(own, Stat) or not isinstance(entries, tuple):
            gone = Unknown(f"cannot look into {path}")
            return _Directory(incomplete=(entries if isinstance(entries, Unknown) else gone,)), 0
        files, below, links = [], [], []
        for name, kind in entries:
            if name in self._names:
                files.append(self._file(path, real, own, name))
            elif kind == "directory":
                below.append(name)
            elif kind == "link" and self._host.is_dir(f"{real}/{name}"):
                links.append(
                    Unknown(f"{posixpath.join(path, name)} is a link, and was not followed")
                )
        found = tuple(filter(None, files))
        return _Directory(found, tuple(below), tuple(links), _is_writable(own)), len(entries)

    def _file(self, directory: str, real: str, parent: Stat, name: str) -> AccessFile | None:
        path, real = posixpath.join(directory, name), posixpath.join(real, name)
        found = self._host.stat(real, follow=False)
        if not isinstance(found, Stat):
            return None if found is None else AccessFile(path, found, _is_writable(parent))
        writable = _is_writable(parent)
        if found.kind == "link" and found.uid == 0 and (target := self._public_target(real)):
            real, (*directories, found) = target
            parent = directories[-1]
            writable |= any(map(_is_writable, directories))
        data: Fact[bytes | None]
        if (
            found.kind == "file"
            and found.links > 1
            and (found.uid != parent.uid or _is_shared(parent))
        ):
            data = Unknown(
                f"refusing to read {path}: it is a hard link, perhaps to another user's file"
            )
        elif self._bytes_left <= 0:
            data = Unknown(f"{path} is past the limit on all such files together")
        else:
            data = self._host.read_bytes(real, limit_bytes=MAX_ACCESS_FILE_BYTES, follow=False)
        if data is None:
            return None
        self._bytes_left -= len(data) if isinstance(data, bytes) else 0
        directives, written = _parse(data, path) if isinstance(data, bytes) else (data, ())
        writable |= _is_writable(found)
        file = AccessFile(path, directives, writable, private=not found.mode & 0o004)
        return self._annotator.annotated(file.with_text(written))

    def _public_target(self, link: str) -> tuple[str, list[Stat]] | None:
        """Where a link leads, and each step there, if anybody may read it by no further link."""
        text = known(self._host.read_link(link))
        if not text:
            return None
        target = posixpath.normpath(posixpath.join(posixpath.dirname(link), text))
        if target != self._host.real_path(link):
            return None
        parts, steps = target.split("/"), []
        for depth in range(1, len(parts) + 1):
            step = self._host.stat("/".join(parts[:depth]) or "/", follow=False)
            kind, right = ("file", 0o004) if depth == len(parts) else ("directory", 0o001)
            # The mode of a copied tree's top says nothing about the machine that it came from.
            if (
                not isinstance(step, Stat)
                or step.kind != kind
                or (depth > 1 and not step.mode & right)
            ):
                return None
            steps.append(step)
        return target, steps


def _parse(data: bytes, path: str) -> tuple[Fact[tuple[Directive, ...]], tuple[str, ...]]:
    try:
        return read_access_file(data, path)
    except InputError as error:
        printable = "".join(c if c.isprintable() else "?" for c in error.cause[:200])
        return Unknown(f"httpd would refuse {path}:{error.line or 1}: {printable}"), ()


def _is_writable(found: Stat) -> bool:
    """Whether anybody but root may write it."""
    return found.uid != 0 or _is_shared(found)


def _is_shared(found: Stat) -> bool:
    return bool(found.mode & 0o002 or (found.mode & 0o020 and found.gid))
