"""Whose each process of mod_fcgid is. The module keeps that to itself, so it is inferred."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Sequence

from tuner.host.base import Host, Process
from tuner.httpd.semantics.process_limits import fcgid_sites
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.unknown import known
from tuner.probe.system.processes import working_directory


def site_numbers(
    host: Host, servers: VirtualHosts, processes: Sequence[Process], apache_uid: int | None
) -> dict[int, int]:
    """By process id: its site's place among the servers, where only one site fits.

    A process starts in its wrapper's directory, and PHP moves to the page's for each request.
    Where sites share a wrapper, suEXEC may run each as the owner of its files.
    """
    places = {server: n for n, server in enumerate(servers.all)}
    by_root = {x.document_root: places[x] for x in fcgid_sites(servers) if x.document_root}
    by_directory: dict[str, set[int]] = defaultdict(set)
    by_user: dict[int, set[int]] = defaultdict(set)
    for root, number in by_root.items():
        by_directory[host.real_path(root)].add(number)
        if stat := known(host.stat(root)):
            by_user[stat.uid].add(number)
    for line in servers.find("FcgidWrapper", "FCGIWrapper"):
        root, words = line.server.document_root or "", line.directive.text.strip("\"'").split()
        if line.server.section and words and root in by_root:
            by_directory[host.real_path(posixpath.dirname(words[0]))].add(by_root[root])

    found = {}
    for process in processes:
        directory = working_directory(host, process.pid)
        while directory not in by_directory and directory != posixpath.dirname(directory):
            directory = posixpath.dirname(directory)
        fitting = by_directory.get(directory, set())
        if len(fitting) != 1 and process.uid != apache_uid:
            fitting = by_user.get(process.uid, set())
        if len(fitting) == 1:
            found[process.pid] = min(fitting)
    return found
