"""Which sites a change touches, and what to request of them to see that they still work."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from tuner.apply.checks.dynamic_pages import Site
from tuner.apply.checks.requests import (
    Request,
    Survey,
    file_requests,
    front_pages,
    given_request,
    request_at,
)
from tuner.apply.checks.visited_pages import visited_pages
from tuner.apply.services.control import HostToChange
from tuner.host.base import Host, decode
from tuner.host.overlay import OverlayHost
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.facts import Facts
from tuner.model.plan import Effect
from tuner.model.units import counted
from tuner.model.unknown import known
from tuner.pools.proxy_workers import fastcgi_routes
from tuner.probe.system.procfs import held_listeners

# Each site that is asked may start a PHP worker, so a large host is not asked whole.
MOST_CHANGED_SITES = 200
FEWEST_SITES = 20
PAGES_PER_SITE = 3
MOST_DIRECTORIES = 50  # Of one site.
MOST_FILE_REQUESTS = 600

_DIRECTORY = re.compile(r'^\s*<Directory\s+"?(/[^>]*?)/?"?\s*>', re.I | re.M)


def survey_for(
    target: HostToChange,
    files: Mapping[str, bytes],
    effects: Sequence[Effect],
    urls: Sequence[str],
    *,
    thorough: bool,
) -> Survey:
    """`files` are as they will be. `thorough` adds files, and paths that ought to be refused."""
    facts, host = target.facts, target.host
    if facts.apache.service is None:
        return Survey()
    scans = known(facts.access_scans) or ()
    fronts = front_pages(facts.servers, open_ports(host, facts.apache.service.parent.pid))
    directories = _changed_directories(host, files)
    pooled = served_by_changed_pools(facts, (x.scope for x in effects))
    named = {x.scope.partition(">")[0].removeprefix("<VirtualHost ") for x in effects}
    real_path = OverlayHost(host, {}).real_path

    def is_changed(server: VirtualHost) -> bool:
        root = f"{(server.document_root or '').rstrip('/')}/"
        in_a_file = server.section and real_path(server.section.file) in files
        in_its_tree = any(f"{x}/".startswith(root) for x in directories if server.document_root)
        return bool(in_a_file or in_its_tree or server in pooled or server.name in named)

    changed = list(filter(is_changed, fronts))
    count = min(MOST_CHANGED_SITES, max(FEWEST_SITES, len(changed)))
    chosen = list(dict.fromkeys((*changed, *fronts)))[:count]
    visited = visited_pages(host, facts.servers, {x: fronts[x][0].host for x in chosen})
    access_files = [file for scan in scans for file in scan.files]
    pages: list[Request] = []
    scripted: list[Request] = []
    probes: list[Iterator[Request]] = []
    omitted: list[str] = []
    for server in chosen:
        site, front = Site(host, server, access_files), fronts[server][0]
        is_script = site.runs_code("/")
        pages += (request_at(x, "/", is_script=is_script) for x in fronts[server])
        moved = [x for x in map(site.place_of, directories) if x is not None]
        places = list(dict.fromkeys((*moved, *(site.places_with_access_files if thorough else ()))))
        if left := len(places[MOST_DIRECTORIES:]):
            omitted.append(f"{counted(left, 'more directory', 'more directories')} of {front}")
        for place in dict.fromkeys(("", *places[:MOST_DIRECTORIES])):
            safe = dict.fromkeys(site.pages(place, visited.get(server, ())))
            paths = list(islice(safe, 1 if place else PAGES_PER_SITE))
            pages += (request_at(front, x, is_script=True) for x in paths)
            if paths or site.holds_scripts(place) or (not place and server in pooled):
                scripted.append(request_at(front, f"{place}/"))
        if thorough:
            probes.append(file_requests(site, front, places[:MOST_DIRECTORIES]))
    deeper = [request for each in probes for request in each]
    if left := len(deeper[MOST_FILE_REQUESTS:]):
        omitted.append(f"{counted(left, 'more file')} in the document roots")
    if left := len(fronts) - len(chosen):
        omitted.append(counted(left, "more site"))
    if left := sum(server not in fronts for server in facts.servers.vhosts):
        omitted.append(f"{counted(left, 'site')} on no open port of this machine")
    every_front = [page for group in fronts.values() for page in group]
    given = [given_request(url, every_front) for url in urls]
    requests: dict[tuple[str, str], Request] = {}
    for request in (*pages, *deeper[:MOST_FILE_REQUESTS]):
        requests.setdefault((request.address, str(request)), request)
    requests.update({(x.address, str(x)): x for x in given})
    return Survey(tuple(requests.values()), tuple(scripted), tuple(omitted))


def _changed_directories(host: Host, files: Mapping[str, bytes]) -> list[str]:
    """Those that gain or lose a Directory section."""
    changed: dict[str, None] = {}
    for path, data in files.items():
        now = known(host.read_bytes(path)) or b""
        old, new = (Counter(_DIRECTORY.findall(decode(x))) for x in (now, data))
        changed.update(dict.fromkeys((new - old) + (old - new)))
    return list(changed)


def served_by_changed_pools(facts: Facts, changed_scopes: Iterable[str]) -> set[VirtualHost]:
    """The sites that name such a pool, and those that inherit it from the main server."""
    scopes = {scope.removesuffix(".service") for scope in changed_scopes}
    routes = list(fastcgi_routes(facts))
    changed = {x.server for x, use in routes if use and {use.key, use.fpm.name} & scopes}
    if facts.servers.main in changed:
        changed |= set(facts.servers.vhosts) - {route.server for route, _ in routes}
    return changed


def open_ports(host: Host, pid: int) -> set[int]:
    """The files may name a port that it has not opened yet, and that is another program's."""
    return {x.port for x in held_listeners(host, pid, known(host.listeners()) or ())}
