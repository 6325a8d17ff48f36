"""Which servers serve which directories."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from tuner.httpd.semantics.virtual_hosts import FoundDirective, VirtualHost, VirtualHosts

T = TypeVar("T")
_WILDCARD_OR_VARIABLE = re.compile(r"[*?\[]|\$\{")
# Every virtual host inherits the main server's aliases. Past this many, it stands for them all.
_MOST_HEIRS = 100
_HOST_NAME_PART = re.compile("%")  # In a VirtualDocumentRoot.


class ServedDirectory(NamedTuple):
    server: VirtualHost
    url: str  # Without a final slash.
    directory: str


def parent_of(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def is_within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


class PathIndex(Generic[T]):
    """Things by directory. A look-up costs the depth of the path, however many there are."""

    def __init__(self, things: dict[str, list[T]]) -> None:
        self._things = things
        self._paths = sorted(things)
        self._above: dict[str, list[T]] = {}

    def at(self, path: str) -> list[T]:
        return self._things.get(path) or []

    def above(self, path: str) -> list[T]:
        """Outermost first, and without those at the path itself."""
        if path == "/" or not self._things:
            return []
        parent = parent_of(path)
        if parent not in self._above:
            higher, own = self.above(parent), self.at(parent)
            self._above[parent] = higher + own if own else higher
        return self._above[parent]

    def below(self, path: str) -> list[T]:
        prefix = path.rstrip("/") + "/"
        first = last = bisect_left(self._paths, prefix)
        while last < len(self._paths) and self._paths[last].startswith(prefix):
            last += 1
        if first == last:
            return []
        return [x for each in self._paths[first:last] if each != path for x in self._things[each]]


def fixed_part(pattern: str, special: re.Pattern[str] = _WILDCARD_OR_VARIABLE) -> str:
    """The directory that holds everything which a path with wildcards or variables can name."""
    found = special.search(pattern)
    return parent_of(pattern[: found.start()]) if found else pattern


@lru_cache(maxsize=1)  # Three rules ask.
def served_directories(servers: VirtualHosts) -> PathIndex[ServedDirectory]:
    """Each document root and alias target."""
    served: dict[str, list[ServedDirectory]] = {}
    idle = {found.server for found in _whole_site_diversions(servers)}
    if not _main_answers(servers):
        idle.add(servers.main)
    roots = {found.server: found.directive.args for found in servers.find("documentroot")}
    inherited = roots.get(servers.main, ())
    for server in servers.all:
        args = roots.get(server, inherited)
        if args and server not in idle and "${" not in args[0]:
            root = servers.path(args[0])
            served.setdefault(root, []).append(ServedDirectory(server, "", root))
    answering = [server for server in servers.all if server not in idle]
    heirs = answering if len(answering) <= _MOST_HEIRS else [servers.main]
    for line, owner, _ in servers.find("alias", "scriptalias", "virtualdocumentroot"):
        if line.args and "${" not in line.args[-1]:
            url = line.args[0].rstrip("/") if len(line.args) == 2 else ""
            target = servers.path(fixed_part(line.args[-1], _HOST_NAME_PART))
            users = [owner] if owner.section else heirs
            served.setdefault(target, []).extend(ServedDirectory(x, url, target) for x in users)
    return PathIndex(served)


def access_file_names(server: VirtualHost) -> tuple[str, ...]:
    lines = server.own("accessfilename") or server.servers.main.own("accessfilename")
    return lines[-1].args if lines else (".htaccess",)


def _main_answers(servers: VirtualHosts) -> bool:
    """It does unless virtual hosts take every address of every port."""
    taken = {address for server in servers.vhosts for address in server.addresses}
    ports = {x.args[0].rpartition(":")[2] for x in servers.main.own("listen") if x.args}
    return not ports or not all(
        taken & {"*", "*:*", "_default_", f"*:{port}", f"_default_:{port}"} for port in ports
    )


def _whole_site_diversions(servers: VirtualHosts) -> Iterator[FoundDirective]:
    """Virtual hosts that redirect or proxy every URL, and so serve no file."""
    lines = servers.find("redirect", "redirectpermanent", "proxypass")
    excepting = {found.server for found in lines if "!" in found.directive.args}
    for found in lines:
        everything = found.directive.args[-2:-1] == ("/",) or found.directive.args[:1] == ("/",)
        whole = everything and not found.sections and found.server not in excepting
        if whole and found.server.section:
            yield found
