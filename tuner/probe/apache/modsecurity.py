"""The sizes of ModSecurity's stores, and the time that its audit log says the rules take."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator

from tuner.host.base import Host, Stat
from tuner.httpd.semantics.modsecurity import inspection, last_in_each_scope
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.modsecurity import CollectionStore, ModSecurityFiles
from tuner.model.units import KIB
from tuner.model.unknown import Unknown

MOST_STORES = 10
MOST_AUDIT_LOGS = 4
AUDIT_TAIL_BYTES = 512 * KIB
ENOUGH_ENTRIES = 8
# Microseconds in phases 1, 2 and 5, in the native format and in JSON.
_STOPWATCH = (
    rb'(?m)(?:^Stopwatch2: \d+ \d+; combined=\d+, |"stopwatch":\{")'
    rb"p1\W{1,2}(\d{1,9})\W+p2\W{1,2}(\d{1,9})\W+p3\W+\d+\W+p4\W+\d+\W+p5\W{1,2}(\d{1,9})"
)


def read_modsecurity(host: Host, servers: VirtualHosts) -> ModSecurityFiles | None:
    if inspection(servers) is None:
        return None
    found = [x for path in _paths(servers, "SecDataDir") for x in _stores(host, path)]
    stores = [each for each in found if isinstance(each, CollectionStore)]
    logs = _paths(servers, "SecAuditLog")[:MOST_AUDIT_LOGS]
    times_us = sorted(each for path in logs for each in _times_us(host, path))
    return ModSecurityFiles(
        tuple(sorted(stores, key=lambda store: -store.size_bytes)[:MOST_STORES]),
        tuple(each for each in found if isinstance(each, Unknown)),
        # The stopwatch also runs while a thread waits for a CPU, so the quick ones are the truest.
        times_us[len(times_us) // 4] / 1e6 if len(times_us) >= ENOUGH_ENTRIES else None,
    )


def _paths(servers: VirtualHosts, name: str) -> list[str]:
    written = (line.args[0] for line in last_in_each_scope(servers, name))
    return list(dict.fromkeys(servers.path(x) for x in written if not x.startswith("|")))


def _stores(host: Host, directory: str) -> Iterator[CollectionStore | Unknown]:
    entries = host.list_dir(directory)
    if isinstance(entries, Unknown):
        yield entries
        return
    for name in (entry.name for entry in entries or () if entry.name.endswith(".pag")):
        path = posixpath.join(directory, name)
        stat = host.stat(path, follow=False)
        if isinstance(stat, Unknown):
            yield stat
        elif isinstance(stat, Stat) and stat.kind == "file":
            yield CollectionStore(path, stat.size_bytes)


def _times_us(host: Host, path: str) -> list[int]:
    log = host.open_log(path)
    if log is None or isinstance(log, Unknown):
        return []
    with log:
        try:
            log.seek(max(0, log.seek(0, os.SEEK_END) - AUDIT_TAIL_BYTES))
            tail = log.read(AUDIT_TAIL_BYTES)
        except OSError:
            return []
    entries = (list(map(int, phases)) for phases in re.findall(_STOPWATCH, tail))
    # A request that was refused in phase 1 never met most of the rules.
    return [sum(phases) for phases in entries if phases[1]]
