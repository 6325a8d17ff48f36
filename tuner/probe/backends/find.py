"""From a local address to the processes that listen on it, and to their limits."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Optional

from tuner.host.base import Host, Listener, Process, Stat
from tuner.model.backends import Backend
from tuner.model.errors import InputError
from tuner.model.evidence import Effort
from tuner.model.facts import Facts
from tuner.model.unknown import Fact, Unknown, known
from tuner.pools.destinations import destinations
from tuner.probe.activity.queues import unix_listeners
from tuner.probe.activity.tasks import read_task
from tuner.probe.backends import gunicorn, observed, puma, tomcat, uwsgi
from tuner.probe.backends.effort import request_effort
from tuner.probe.backends.program import AppServer, running_program
from tuner.probe.system.processes import read_service

MOST_BACKENDS = 200
# What a worker spends on loading the application is not kept apart. An empty Django takes this.
LOADING_CPU_S, MOST_LOADING_SHARE = 0.2, 0.5
_FIRST_DESCRIPTORS = 1024  # A server opens its sockets as it starts.
_READERS = (gunicorn, uwsgi, tomcat, puma)


def read_backends(
    host: Host, facts: Facts, own_pids: Collection[int]
) -> dict[str, Fact[Optional[Backend]]]:
    """An address that leads back to Apache or to PHP-FPM is left out."""
    addresses = [x.address for x in destinations(facts).values() if x.is_local]
    if not addresses:
        return {}
    processes, listeners = host.processes(), host.listeners()
    if isinstance(processes, Unknown) or isinstance(listeners, Unknown):
        unseen = Unknown("this host does not show its processes and sockets")
        return {x: (not host.live and tomcat.installed(host, x)) or unseen for x in addresses}
    found: dict[str, Fact[Optional[Backend]]] = dict.fromkeys(
        addresses[MOST_BACKENDS:], Unknown(f"tuner looks at {MOST_BACKENDS} backends")
    )
    by_port = defaultdict(list)
    for each in listeners:
        by_port[str(each.port)].append(each)
    by_path = unix_listeners(host, [x for x in addresses[:MOST_BACKENDS] if not x.isdigit()])
    inodes = {
        x: [each.inode for each in by_port[x]] if x.isdigit() else [y for _, y in by_path[x]]
        for x in addresses[:MOST_BACKENDS]
    }
    # Of Apache's and PHP-FPM's processes, the parents stand for all.
    others = [x for x in processes if x.pid not in own_pids or x.parent_pid not in own_pids]
    holders = _holders(host, others, {inode for each in inodes.values() for inode in each})
    for address, own in inodes.items():
        holding = {x.pid: x for inode in own for x in holders[inode]}
        if not own:
            found[address] = None
        elif holding.keys().isdisjoint(own_pids):
            found[address] = _backend(host, address, holding, processes, by_port[address])
    return found


def _holders(
    host: Host, processes: Sequence[Process], inodes: Collection[int]
) -> dict[int, list[Process]]:
    wanted, found = {f"socket:[{inode}]": inode for inode in inodes}, defaultdict(list)
    # systemd keeps a copy of each socket that it has opened for a service.
    for process in (x for x in processes if wanted and x.name != "systemd"):
        for entry in known(host.list_dir(f"/proc/{process.pid}/fd")) or ():
            if entry.name.isdigit() and int(entry.name) < _FIRST_DESCRIPTORS:
                link = known(host.read_link(f"/proc/{process.pid}/fd/{entry.name}"))
                if link in wanted:
                    found[wanted[link]].append(process)
    return found


def _backend(
    host: Host,
    address: str,
    holding: Mapping[int, Process],
    processes: Sequence[Process],
    listeners: Sequence[Listener],
) -> Fact[Optional[Backend]]:
    parents = [x for x in holding.values() if x.parent_pid not in holding]
    if not parents:
        return Unknown("the process that listens there is not visible", "run as root")
    if len(parents) > 1:
        return Unknown("several programs listen there")
    parent = parents[0]
    children = [x for x in processes if x.parent_pid == parent.pid and x.pid in holding]
    service = read_service(host, parent, children)
    if service is None:
        return None
    try:
        program = running_program(host, address, parent, children)
    except InputError:
        return Unknown("its files are in another container", "run as root")
    read = next((x.read for x in _READERS if x.recognises(program)), observed.read)
    backend = read(program)
    if listeners:  # The kernel has the last word.
        length = str(min(each.backlog for each in listeners))
        backend = replace(backend, queue=replace(backend.queue, effective=length))
    # Workers that a reload has started have read the file again.
    loaded_at = min(x.started_at for x in program.workers)
    edited_at = _edited_at(program, backend)
    return replace(
        backend,
        program=re.sub(r"[^\w.+-]", "?", backend.program),
        service=service,
        effort=_effort(program),
        changed_at=max(parent.started_at, edited_at),
        is_pending=edited_at > loaded_at + 1,  # A start time has whole seconds.
        dropped=sum(each.dropped for each in listeners),
    )


def _edited_at(program: AppServer, backend: Backend) -> float:
    origins = (backend.processes.origin, backend.threads.origin)
    stats = (
        program.files.stat(path) for path in {backend.file, *(x.file for x in origins if x)} if path
    )
    return max((each.modified_at for each in stats if isinstance(each, Stat)), default=0.0)


def _effort(program: AppServer) -> Effort:
    host, parent = program.host, read_task(program.host, program.parent.pid)
    if parent is None:
        return Effort()
    tasks = list(filter(None, (read_task(host, x.pid) for x in program.children)))
    effort = request_effort(host, parent, tasks)
    # It matters only soon after a start, when few requests share it.
    loading_s = min(LOADING_CPU_S * len(tasks), effort.cpu_s * MOST_LOADING_SHARE)
    left = 1 - loading_s / effort.cpu_s if loading_s else 1
    return Effort(effort.cpu_s * left, effort.waiting_s * left)
