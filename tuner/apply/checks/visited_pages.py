"""The pages that the access logs show different visitors to get with a plain GET."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

from tuner.host.base import Host
from tuner.httpd.semantics.access_logs import access_logs
from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts
from tuner.model.units import KIB
from tuner.model.unknown import known
from tuner.probe.logs.paths import request_path
from tuner.probe.logs.rotation import LogFinder, written_path

TAIL_BYTES = 256 * KIB
FILES_PER_LOG = 2  # The present one may just have been rotated.
FEWEST_VISITORS = 2  # What only one client asks for may be a scheduled job.

# The common and combined formats, with or without the site's name in front, and with no user.
_PLAIN_GET = re.compile(
    rb'^(?:([\w.-]+)(?::\d+)? )?([^\s"]+) - - \[[^\]\n]+\] "GET (/[!#-~]*) HTTP/[\d.]+" 200 \S+'
    rb'(?: "[^"\n]*" "([^"\n]*)")?',
    re.M,
)

Visitors = dict[str, set[tuple[bytes, bytes]]]


def visited_pages(
    host: Host, servers: VirtualHosts, names: Mapping[VirtualHost, str]
) -> dict[VirtualHost, list[str]]:
    """For each of the named servers, the most visited first."""
    writers: dict[str, set[VirtualHost]] = defaultdict(set)
    for log in access_logs(servers):
        if path := written_path(servers, log.target):
            writers[path].update(x for x in log.servers if x.section or x in names)
    visitors: dict[VirtualHost, Visitors] = defaultdict(lambda: defaultdict(set))
    finder = LogFinder(host, [])
    for path, sharing in writers.items():
        wanted = [server for server in sharing if server in names]
        # The same path on another site may be a very different script.
        one_site = len({server.document_root for server in sharing}) == 1
        for name, page, visitor in _plain_gets(host, finder, path) if wanted else ():
            for server in wanted:
                if name == names[server].lower() or (one_site and not name):
                    visitors[server][page].add(visitor)
    return {
        server: sorted(
            (page for page, seen in pages.items() if len(seen) >= FEWEST_VISITORS),
            key=lambda page: (-len(pages[page]), page),
        )
        for server, pages in visitors.items()
    }


def _plain_gets(
    host: Host, finder: LogFinder, path: str
) -> Iterator[tuple[str, str, tuple[bytes, bytes]]]:
    """The site's name, the page and the visitor. Not with a query, a token or a number."""
    for file in finder.files(path)[:FILES_PER_LOG]:
        tail = b""
        if log := known(host.open_log(file.path)):
            with suppress(OSError), log:
                log.seek(max(0, file.size_bytes - TAIL_BYTES))
                tail = log.read(TAIL_BYTES)
        for name, client, raw, agent in _PLAIN_GET.findall(tail):
            if b"?" not in raw and not agent.startswith(b"tuner/"):
                page = request_path(raw)
                if page.dynamic and page.path == raw.decode():
                    yield name.decode().lower(), page.path, (client, agent)
