"""What the served trees hold, behind links too: scripts, .htaccess files and .user.ini files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from tuner.host.base import Host
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.content import lineage
from tuner.model.facts import Facts
from tuner.model.htaccess import AccessFile
from tuner.model.move import USER_INI
from tuner.model.unknown import Unknown, known
from tuner.probe.apache.htaccess.scan import MAX_DIRECTORIES, THOROUGH, scan_access_files

SCRIPT = re.compile(r".+\.ph(?:ar|p|tml)")


class ServedTree(NamedTuple):
    """A directory at a URL path of one site."""

    server: VirtualHost
    url: str  # Without a final slash.
    directory: str

    def url_of(self, directory: str) -> str:
        return (self.url + directory.removeprefix(self.directory.rstrip("/"))).rstrip("/")


class Trees(NamedTuple):
    served: tuple[ServedTree, ...]
    access_files: tuple[AccessFile, ...]
    scripted: frozenset[str]  # Directories with a PHP script somewhere below.
    user_inis: tuple[str, ...]
    unsearched: tuple[Unknown, ...]


def is_under(path: str, directory: str) -> bool:
    return f"{path}/".startswith(directory.rstrip("/") + "/")


def read_trees(host: Host, facts: Facts) -> Trees:
    served = tuple(
        x for site in facts.servers.sites for x in _served(site) if host.is_dir(x.directory)
    )
    scanned = (scan.root for scan in known(facts.access_scans) or ())
    roots = dict.fromkeys((*(x.directory for x in served), *scanned))
    walk = _TreeSearch(host)
    for root in sorted(roots):
        walk.search(root)
    scans = scan_access_files(host, facts.servers, (*roots, *walk.links), thorough=True)
    files = {file.path: file for scan in scans for file in scan.files}
    followed = tuple(f"{path} is a link" for path in (*walk.links, *walk.loops))
    unsearched = [x for scan in scans for x in scan.unsearched if not x.reason.startswith(followed)]
    return Trees(
        served,
        tuple(files.values()),
        frozenset(walk.scripted),
        tuple(walk.user_inis),
        tuple(dict.fromkeys((*walk.unread, *unsearched))),
    )


def _served(site: VirtualHost) -> Iterator[ServedTree]:
    redirects = (*site.own("Redirect"), *site.own("RedirectPermanent"))
    if any("/" in line.args[:2] for line in redirects):
        return
    servers = site.servers
    if site.document_root:
        yield ServedTree(site, "", site.document_root)
    for owner in dict.fromkeys((site, servers.main)):
        for line in (*owner.own("Alias"), *owner.own("ScriptAlias")):
            if len(line.args) == 2:
                yield ServedTree(site, line.args[0].rstrip("/"), servers.path(line.args[1]))


class _TreeSearch:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._seen: set[str] = set()
        self.links: list[str] = []
        self.loops: list[str] = []
        self.scripted: set[str] = set()
        self.user_inis: list[str] = []
        self.unread: list[Unknown] = []

    def search(self, root: str) -> None:
        # Each directory as served, with where the links on the way to it were.
        pending: list[tuple[str, tuple[str, ...]]] = [(root, ())]
        while pending:
            path, behind = pending.pop()
            if path in self._seen:
                continue
            if len(self._seen) >= MAX_DIRECTORIES * THOROUGH:
                self.unread.append(Unknown(f"{root} has too many directories to search"))
                return
            self._seen.add(path)
            pending += self._visit(path, behind)

    def _visit(self, path: str, behind: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
        entries = self._host.list_dir(path)
        if isinstance(entries, Unknown):
            self.unread.append(entries)
        for name, kind in known(entries) or ():
            inner = posixpath.join(path, name)
            if kind == "directory":
                yield inner, behind
            elif kind == "link" and self._host.is_dir(inner):
                way, target = (*behind, self._host.real_path(path)), self._host.real_path(inner)
                if any(is_under(each, target) for each in way):
                    self.loops.append(inner)
                else:
                    self.links.append(inner)
                    yield inner, way
            elif name == USER_INI:
                self.user_inis.append(inner)
            elif path not in self.scripted and SCRIPT.fullmatch(name):
                self.scripted.update(lineage(path))
