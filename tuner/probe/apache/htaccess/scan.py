"""Finds the .htaccess files in and above the trees that Apache serves.

Tenants can write in these trees while root reads them. A file is read only if it is small and
its owner could have read it anyway. A file may be root's own link to a public one, as Debian's
web applications have into /etc. A link to a directory is followed only in a tree that was moved.
"""

from __future__ import annotations

import posixpath
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from tuner.host.base import Host, Stat
from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.patterns import has_wildcard, wildcard
from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts
from tuner.httpd.syntax.htaccess import read_access_file
from tuner.model.config import Directive
from tuner.model.errors import InputError
from tuner.model.htaccess import AccessFile, AccessScan, Orphan
from tuner.model.units import MIB
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.apache.htaccess.copies import AccessFileAnnotator
from tuner.probe.apache.htaccess.earlier_moves import Moves
from tuner.probe.apache.htaccess.rights import PublicPaths, RunUser

# Every tree's own directory and those above it are always looked at. Below them, all trees
# share these bounds, which keep a run under a third of a second.
MAX_DIRECTORIES = 3000
MAX_ENTRIES = 60_000
THOROUGH = 100  # Times those, where a tree moves or has moved, and so must be seen whole.
MAX_ACCESS_FILE_BYTES = MIB  # A long list of blocked addresses has some 100 kB.
MAX_ACCESS_BYTES = 16 * MIB  # All such files together.
_MAX_REASONS = 5  # For one tree.
_NAME_TREES = frozenset({"alias", "scriptalias", "directory", "virtualdocumentroot"})


class _Directory(NamedTuple):
    files: tuple[AccessFile, ...] = ()
    below: tuple[tuple[str, str], ...] = ()  # Its subdirectories: as served, and real.
    incomplete: tuple[Unknown, ...] = ()
    unsearched: tuple[Unknown, ...] = ()
    writable: bool = False
    closed: tuple[str, ...] = ()


@dataclass
class _TreeWalk:
    """How far the search of one tree has come."""

    root: str
    pending: deque[tuple[str, str]] = field(default_factory=deque)  # As served, and real.
    seen: list[_Directory] = field(default_factory=list)
    scale: int = 1  # Of the bounds that it had.


def scan_access_files(
    host: Host, servers: VirtualHosts, document_roots: Iterable[str], *, thorough: bool = False
) -> tuple[AccessScan, ...]:
    """A tree that was moved is always searched as far as it was for the move."""
    names = {name for found in servers.find("accessfilename") for name in found.directive.args}
    if not servers.main.own("accessfilename"):
        names.add(".htaccess")
    moves = Moves(host, servers)
    copied = list(moves.copied_files())
    names.update(posixpath.basename(path) for path, _ in copied)
    scanner = _Scanner(host, servers, sorted(name for name in names if "/" not in name), moves)
    walks = [scanner.begin(root) for root in _served_trees(host, servers, document_roots, moves)]
    scanner.search(walks, 1)
    scanner.search([x for x in walks if x.pending and (thorough or moves.covers(x.root))], THOROUGH)
    orphans = _orphans(host, walks, copied)
    return tuple(_result(walk, moves, orphans.get(walk.root, ())) for walk in walks)


def _result(walk: _TreeWalk, moves: Moves, orphans: Iterable[Orphan]) -> AccessScan:
    files: list[AccessFile] = []
    reasons: list[Unknown] = []
    unsearched: list[Unknown] = []
    closed: list[str] = []
    writable = False
    for directory in walk.seen:
        files += directory.files
        reasons += directory.incomplete
        unsearched += directory.unsearched
        closed += directory.closed
        writable |= directory.writable
    del reasons[_MAX_REASONS:], unsearched[_MAX_REASONS:], closed[_MAX_REASONS:]
    if walk.pending:
        bounds = f"{MAX_DIRECTORIES * walk.scale} directories or {MAX_ENTRIES * walk.scale} entries"
        reason = f"the search under {walk.root} stopped at the limit of {bounds}"
        reasons.append(Unknown(reason, "--risky searches further" if walk.scale == 1 else ""))
        unsearched.append(reasons[-1])
    return AccessScan(
        walk.root,
        tuple(files),
        tuple(reasons),
        writable,
        tuple(unsearched),
        unsearched_after_move=bool(unsearched) and moves.covers(walk.root),
        closed=tuple(closed),
        orphans=tuple(orphans),
    )


def _orphans(
    host: Host, walks: list[_TreeWalk], copied: list[tuple[str, int]]
) -> dict[str, list[Orphan]]:
    """By the root of the innermost tree that holds each."""
    roots = {walk.root for walk in walks}
    orphans: dict[str, list[Orphan]] = {}
    for path, order in copied:
        if host.stat(path, follow=False) is None:
            above = (str(x) for x in PurePosixPath(path).parents)
            if root := next(filter(roots.__contains__, above), None):
                orphans.setdefault(root, []).append(Orphan(path, order))
    return orphans


def _served_trees(
    host: Host, servers: VirtualHosts, document_roots: Iterable[str], moves: Moves
) -> list[str]:
    roots = dict.fromkeys(document_roots)
    for server in servers.all:
        for text in _other_trees(server):
            path = text if text in roots else servers.path(text)
            if path in roots or path == "/" or "${" in path:
                continue
            if moves.is_switched_off(path):
                roots[path] = None
            for directory in _matching_directories(host, path):
                if directory not in roots and directory_config(server, directory).reads_htaccess:
                    roots[directory] = None
    return list(roots)


def _other_trees(server: VirtualHost) -> Iterator[str]:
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

    def __init__(self, host: Host, servers: VirtualHosts, names: list[str], moves: Moves) -> None:
        self._host, self._names, self._moves = host, names, moves
        self._annotator = AccessFileAnnotator(servers, moves)
        self._public, self._run_user = PublicPaths(host), RunUser(host, servers)
        self._visited: dict[str, _Directory] = {}
        self._above: dict[str, _Directory] = {}
        self._places: dict[str, Fact[tuple[str, Stat]]] = {}
        self._followed: set[str] = set()
        self._directories = self._entries = 0
        self._bytes_left = MAX_ACCESS_BYTES

    def begin(self, root: str) -> _TreeWalk:
        walk = _TreeWalk(root)
        if root != "/":
            walk.seen.append(self._ancestors(root.rpartition("/")[0] or "/"))
        place = self._place(root)
        if isinstance(place, Unknown):
            exists = self._host.stat(root) is not None
            walk.seen.append(_Directory(incomplete=(place,), unsearched=(place,) * exists))
        else:
            if root not in self._visited:
                self._visited[root] = self._visit(root, *place)[0]
            self._enter(walk, root, place[0])
        return walk

    def search(self, walks: list[_TreeWalk], scale: int) -> None:
        """The trees take turns, until `scale` times the bounds are used up."""
        turns = deque(walk for walk in walks if walk.pending)
        while turns:
            walk = turns.popleft()
            walk.scale = scale
            if walk.pending[0][0] in self._visited or (
                self._directories < MAX_DIRECTORIES * scale and self._entries < MAX_ENTRIES * scale
            ):
                self._enter(walk, *walk.pending.popleft())
                if walk.pending:
                    turns.append(walk)

    def _enter(self, walk: _TreeWalk, path: str, real: str) -> None:
        if path not in self._visited:
            self._visited[path], entries = self._visit(path, real, self._host.stat(real))
            self._directories += 1
            self._entries += entries
        walk.seen.append(self._visited[path])
        walk.pending += self._visited[path].below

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
        found = self._host.stat(real, follow=False)
        if isinstance(found, Stat) and found.kind == "link":
            link, real = real, self._host.real_path(real)
            found = self._host.stat(real)
            if isinstance(found, Stat) and self._host.is_foreign_link(link):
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
            cause = entries if isinstance(entries, Unknown) else Unknown(f"cannot look into {path}")
            return _Directory(incomplete=(cause,), unsearched=(cause,) * (own is not None)), 0
        files, below = [], []
        links: list[Unknown] = []
        unsearched: list[Unknown] = []
        served_prefix, real_prefix = path.rstrip("/") + "/", real.rstrip("/") + "/"
        for name, kind in entries:
            if name in self._names:
                if file := self._file(path, real, own, name):
                    files.append(file)
                    unsearched += [file.directives] if isinstance(file.directives, Unknown) else []
            elif kind == "directory":
                below.append((served_prefix + name, real_prefix + name))
            elif kind == "link":
                link = self._link(served_prefix + name, real_prefix + name)
                below += link.below
                links += link.incomplete
                unsearched += link.unsearched
        closed = () if self._run_user.may_enter(own) else (path,)
        parts = tuple(files), tuple(below), tuple(links), tuple(unsearched)
        return _Directory(*parts, _is_writable(own), closed), len(entries)

    def _link(self, path: str, real: str) -> _Directory:
        """A link that may lead to a directory stops a move. After one, it can bring in a file."""
        target = self._host.stat(real)
        if not isinstance(target, Stat):
            return _Directory(incomplete=(Unknown(f"{path} is a link that leads nowhere"),))
        if target.kind != "directory":
            return _Directory()
        if real in self._followed or not self._moves.covers(path):
            cause = Unknown(f"{path} is a link, and was not followed")
            return _Directory(incomplete=(cause,), unsearched=(cause,))
        self._followed.add(real)  # Once, since links can form a loop.
        cause = Unknown(f"{path} is a link to a directory")
        return _Directory(below=((path, self._host.real_path(real)),), incomplete=(cause,))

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
        file = AccessFile(path, directives, writable, not self._public.all_may_read(real, found))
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
