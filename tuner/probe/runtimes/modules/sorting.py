"""Tells the processes that Apache's modules have started from Apache's own workers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tuner.host.base import Host
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.httpd.semantics.wsgi import OWN_THREADS, DaemonGroup, daemon_groups
from tuner.model.applications import FCGID, PASSENGER, WSGI
from tuner.model.unknown import known
from tuner.probe.activity.tasks import Task, read_children, read_task
from tuner.probe.textfiles import text_of

PASSENGER_APP = re.compile(r"Passenger \w*App: (\S+)")
_PASSENGER_HELPER = re.compile(r"Passenger(?:Agent| watchdog| core| ust-router| AppPreloader)")
_WSGI_SOCKET = re.compile(r"\.(\d+)\.u?\d+\.(\d+)\.sock$")  # The parent, and the group's number.
_FCGID_SOCKET = re.compile(r"/(\d+)\.\d+$")  # The process manager.
_LISTENING = "00010000"
_APACHE_OWN_THREADS = 2


class UnixSocket(NamedTuple):
    path: str
    inode: str
    is_listening: bool
    state: str


class Members(NamedTuple):
    """One pool's, at this moment."""

    processes: list[Task]
    helpers: list[Task]
    paths: set[str]  # The sockets on which it takes requests.
    children: dict[int, list[Task]]  # Those that each of `processes` has started in turn.

    @property
    def everyone(self) -> list[Task]:
        return [*self.processes, *self.helpers, *(x for y in self.children.values() for x in y)]


class Sorter:
    """It remembers each process, so that sorting again costs little."""

    def __init__(self, host: Host, servers: VirtualHosts, parent_pid: int) -> None:
        self._host, self._servers, self._parent_pid = host, servers, parent_pid
        self._has = servers.config.has_module
        self._groups = daemon_groups(servers) if self._has(WSGI) else ()
        self._held: dict[tuple[int, int], frozenset[str] | None] = {}

    def sockets(self) -> list[UnixSocket]:
        lines = text_of(self._host, f"/proc/{self._parent_pid}/net/unix").splitlines()
        rows = (line.split(maxsplit=7) for line in lines[1:])
        return [UnixSocket(x[7], x[6], x[3] == _LISTENING, x[5]) for x in rows if len(x) == 8]

    def sort(
        self, children: Sequence[Task], sockets: Sequence[UnixSocket], strays: Iterable[int]
    ) -> dict[str, Members]:
        """By the pool's key. `strays` are Passenger's processes, whose parent may have ended."""
        listeners = [x for x in sockets if x.is_listening]
        found = dict(self._daemons(children, listeners)) if self._groups else {}
        if self._has(FCGID):
            found[FCGID] = self._fcgid(children, listeners)
        if self._has(PASSENGER):
            found[PASSENGER] = self._passenger(children, listeners, strays)
        return found

    def title(self, pid: int) -> str:
        return text_of(self._host, f"/proc/{pid}/cmdline").replace("\0", " ")

    def _daemons(
        self, children: Sequence[Task], listeners: Sequence[UnixSocket]
    ) -> Iterator[tuple[str, Members]]:
        """A daemon closes every group's socket but its own, and a worker closes them all."""
        named = [(x, found) for x in listeners if (found := _WSGI_SOCKET.search(x.path))]
        numbers = {x.inode: int(found[2]) for x, found in named}
        threaded = sorted((x for x in children if x.threads > 1), key=lambda x: x.pid)
        before, self._held = self._held, {}
        by_number: dict[int, list[Task]] = {}
        own: set[str] = set()
        hidden = []
        for child in threaded:
            identity = (child.pid, child.started_ticks)
            held = before[identity] if identity in before else self._sockets_of(child.pid)
            self._held[identity] = held = held and held.intersection(numbers)
            if held is None:
                hidden.append(child)
            elif len(held) == 1:
                by_number.setdefault(numbers[min(held)], []).append(child)
                own.update(held)
        paths: dict[int, set[str]] = {}
        for socket, found in named:
            if socket.inode in own or int(found[1]) == self._parent_pid:
                paths.setdefault(int(found[2]), set()).add(socket.path)
        titles = {x.pid: self.title(x.pid) for x in hidden}
        for group in self._groups:
            tasks = by_number.get(group.number) or self._by_looks(group, hidden, titles)
            hidden = [x for x in hidden if x not in tasks]
            yield group.key, Members(tasks, [], paths.get(group.number, set()), {})

    def _by_looks(
        self, group: DaemonGroup, tasks: Sequence[Task], titles: dict[int, str]
    ) -> list[Task]:
        """Without the right to see their sockets: by title, or else by their number of threads."""
        processes, threads = known(group.shape) or (0, 0)
        if name := known(group.option("display-name").value):
            name = f"(wsgi:{group.name})" if name == "%{GROUP}" else name
            # The title is cut to the length of the path that Apache was started by.
            heads = ((x, titles[x.pid].partition(" ")[0]) for x in tasks)
            return [x for x, head in heads if head and name.startswith(head)][:processes]
        per_child = known(self._servers.main.setting("ThreadsPerChild").number) or 0
        if threads + OWN_THREADS == per_child + _APACHE_OWN_THREADS:
            return []
        usual = self.title(self._parent_pid)
        alike = (x for x in tasks if x.threads == threads + OWN_THREADS and titles[x.pid] == usual)
        return list(alike)[:processes]

    def _sockets_of(self, pid: int) -> frozenset[str] | None:
        """Their inodes. None without the right to look."""
        entries = known(self._host.list_dir(f"/proc/{pid}/fd")) or ()
        links = (known(self._host.read_link(f"/proc/{pid}/fd/{x.name}")) for x in entries)
        seen = list(filter(None, links))
        return frozenset(x[8:-1] for x in seen if x.startswith("socket:[")) if seen else None

    def _fcgid(self, children: Sequence[Task], listeners: Sequence[UnixSocket]) -> Members:
        """Each process listens on a socket that is named after the manager, its parent."""
        paths: dict[str, set[str]] = {}
        for socket in listeners:
            if found := _FCGID_SOCKET.search(socket.path):
                paths.setdefault(found[1], set()).add(socket.path)
        members = Members([], [], set(), {})
        for child in (x for x in children if x.threads == 1 and paths):
            if own := paths.get(self._own_pid(child.pid)):
                members.helpers.append(child)
                members.processes.extend(read_children(self._host, child.pid))
                members.paths.update(own)
        members.children.update({x.pid: self._below(x) for x in members.processes})
        return members

    def _own_pid(self, pid: int) -> str:
        """As the process itself knows it, which differs in a container."""
        if not self._host.entered_through:
            return str(pid)
        found = re.search(r"^NSpid:.*\s(\d+)$", text_of(self._host, f"/proc/{pid}/status"), re.M)
        return found[1] if found else str(pid)

    def _passenger(
        self, children: Sequence[Task], listeners: Sequence[UnixSocket], strays: Iterable[int]
    ) -> Members:
        """The watchdog starts the core, and that starts applications, or preloaders that do."""
        members = Members([], [], set(), {})
        pending = [x for x in children if x.name.startswith("Passenger")]
        for task in pending:
            if _PASSENGER_HELPER.match(self.title(task.pid)):
                members.helpers.append(task)
                pending.extend(self._children(task))
            else:
                members.processes.append(task)
        seen = {x.pid for x in pending}
        for pid in (x for x in strays if x not in seen and PASSENGER_APP.match(self.title(x))):
            members.processes.extend(filter(None, [read_task(self._host, pid)]))
        members.children.update({x.pid: self._below(x) for x in members.processes})
        members.paths.update(x.path for x in listeners if x.path.endswith("/agents.s/core"))
        return members

    def _children(self, task: Task) -> list[Task]:
        """The kernel lists a child under the thread that started it."""
        if task.threads == 1:
            return read_children(self._host, task.pid)
        place = f"/proc/{task.pid}/task"
        threads = known(self._host.list_dir(place)) or ()
        lists = [known(self._host.read_text(f"{place}/{x.name}/children")) for x in threads]
        if not any(each is not None for each in lists):
            return read_children(self._host, task.pid)
        pids = (int(pid) for each in lists for pid in (each or "").split())
        return [found for pid in pids if (found := read_task(self._host, pid))]

    def _below(self, task: Task) -> list[Task]:
        found = self._children(task)
        for child in found:
            found.extend(self._children(child))
        return found
