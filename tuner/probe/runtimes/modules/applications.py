"""Measures the processes of mod_wsgi, mod_fcgid and Passenger, apart from Apache's."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tuner.host.base import Host, Process
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.httpd.semantics.wsgi import OWN_THREADS, daemon_groups
from tuner.model.applications import FCGID, PASSENGER, Application
from tuner.model.evidence import Effort
from tuner.model.process import ProcessMemory, together
from tuner.model.unknown import known
from tuner.probe.activity.tasks import Task, read_children
from tuner.probe.runtimes.modules.fcgid_sites import site_numbers
from tuner.probe.runtimes.modules.sorting import PASSENGER_APP, Members, Sorter
from tuner.probe.system.processes import read_memory, working_directory
from tuner.probe.textfiles import text_of, whole_number

# The files by which Passenger knows an application, and whether one process takes many requests.
_STARTUP_FILES = {"config.ru": False, "passenger_wsgi.py": False, "app.js": True, ".meteor": True}
_NS_PER_S = 1e9
_WAKE_UPS = re.compile(r"^voluntary_ctxt_switches:\s+(\d+)", re.M)


class Applications(NamedTuple):
    pools: tuple[Application, ...]
    pids: frozenset[int]  # Of all their processes.


def read_applications(host: Host, servers: VirtualHosts, parent: int | None) -> Applications:
    found: dict[str, Application] = {}
    pids: set[int] = set()
    if parent and host.is_file(f"/proc/{parent}/stat"):
        listed = {x.pid: x for x in known(host.processes()) or ()}
        sorter = Sorter(host, servers, parent)
        strays = _strays(host, listed.values(), parent)
        pools = sorter.sort(read_children(host, parent), sorter.sockets(), strays)
        threads = {x.key: (known(x.shape) or (0, 0))[1] for x in daemon_groups(servers)}
        for key, members in pools.items():
            found[key] = _measured(host, servers, key, members, listed, threads.get(key))
            pids.update(x.pid for x in members.everyone)
    if servers.config.has_module(PASSENGER):
        running, kinds = found.get(PASSENGER, Application(PASSENGER)), _installed(host, servers)
        if kinds or PASSENGER in found:
            found[PASSENGER] = replace(
                running,
                programs=max(running.programs, len(kinds)),
                is_asynchronous=running.is_asynchronous or any(kinds),
            )
    return Applications(tuple(found.values()), frozenset(pids))


def _strays(host: Host, processes: Iterable[Process], parent_pid: int) -> Iterator[int]:
    """A preloader ends when it is idle. Its forks stay, in Apache's cgroup."""
    titled = [x.pid for x in processes if PASSENGER_APP.match(x.title)]
    own = text_of(host, f"/proc/{parent_pid}/cgroup") if titled else ""
    return (pid for pid in titled if text_of(host, f"/proc/{pid}/cgroup") == own)


def _measured(
    host: Host,
    servers: VirtualHosts,
    key: str,
    members: Members,
    listed: Mapping[int, Process],
    threads: int | None,
) -> Application:
    """`threads` take requests in each process; None where the process does so as a whole."""

    def memory(task: Task, below: Sequence[Task] = ()) -> ProcessMemory | None:
        whole = read_memory(host, task.pid)
        for part in filter(None, (read_memory(host, x.pid) for x in below)):
            whole = whole and together(whole, part)
        started_at = listed[task.pid].started_at if task.pid in listed else 0.0
        return whole and replace(whole, started_at=started_at)

    times = {x.pid: _thread_times(host, x.pid) for x in members.everyone}
    processes, thread_cpu_s = [], []
    for task in members.processes:
        below = members.children.get(task.pid, [])
        if found := memory(task, below):
            processes.append(found)
            own = [x.cpu_s for x in times[task.pid]][OWN_THREADS:][:threads]
            total = sum(x.cpu_s for each in (task, *below) for x in times[each.pid])
            thread_cpu_s.append(tuple(round(x, 4) for x in (own if threads else [total])))
    ran_s = sum(x.cpu_s for each in times.values() for x in each)
    cpu_s = max(ran_s, sum(x.cpu_s for x in members.everyone))
    waiting_s = sum(x.waiting_s for each in times.values() for x in each)
    titles = {x.pid: listed[x.pid].title for x in members.processes if x.pid in listed}
    programs = {pid: _program(host, key, listed[pid]) for pid in titles}
    numbers = {program: n for n, program in enumerate(dict.fromkeys(programs.values()))}
    manager_uid = next((listed[x.pid].uid for x in members.helpers if x.pid in listed), None)
    running = [listed[pid] for pid in titles if key == FCGID]
    sites = site_numbers(host, servers, running, manager_uid) if running else {}
    alone = [] if threads else [x.pid for x in processes]
    return Application(
        key,
        tuple(processes),
        tuple(filter(None, map(memory, members.helpers))),
        Effort(round(cpu_s, 3), round(waiting_s, 3)),
        tuple(thread_cpu_s),
        len(numbers),
        tuple((numbers.get(programs.get(x, ()), -1), sites.get(x, -1)) for x in alone),
        tuple(
            _wake_ups(host, x) + sum(_wake_ups(host, y.pid) for y in members.children.get(x, ()))
            for x in alone
        ),
        any(title.startswith("Passenger NodeApp") for title in titles.values()),
    )


def _program(host: Host, key: str, process: Process) -> tuple[object, ...]:
    if key == FCGID:
        return (process.uid, process.title)
    titled = PASSENGER_APP.match(process.title)
    return (titled[1] if titled else working_directory(host, process.pid),) * (key == PASSENGER)


def _thread_times(host: Host, pid: int) -> list[Effort]:
    """In the order in which they were started."""
    names = (x.name for x in known(host.list_dir(f"/proc/{pid}/task")) or ())
    # Thread ids wrap round, as process ids do.
    threads = sorted(map(int, filter(str.isdigit, names)), key=lambda x: (x < pid, x))
    rows = (text_of(host, f"/proc/{pid}/task/{x}/schedstat").split()[:2] for x in threads)
    return [Effort(*((whole_number(word) or 0) / _NS_PER_S for word in row)) for row in rows]


def _wake_ups(host: Host, pid: int) -> int:
    threads = known(host.list_dir(f"/proc/{pid}/task")) or ()
    texts = (text_of(host, f"/proc/{pid}/task/{x.name}/status") for x in threads)
    return sum(int(found[1]) for text in texts if (found := _WAKE_UPS.search(text)))


def _installed(host: Host, servers: VirtualHosts) -> list[bool]:
    """For each application that Passenger would find: whether it is asynchronous."""
    roots = {
        posixpath.dirname(server.document_root.rstrip("/"))
        for server in servers.all
        if server.document_root and server.setting("PassengerEnabled").effective != "Off"
    }
    roots.update(servers.path(x.directive.text) for x in servers.find("PassengerAppRoot"))
    found = (
        next(
            (many for name, many in _STARTUP_FILES.items() if known(host.stat(f"{x}/{name}"))), None
        )
        for x in sorted(roots)
    )
    return [each for each in found if each is not None]
