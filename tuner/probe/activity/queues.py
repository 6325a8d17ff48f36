"""Who is connected to Apache and to each PHP-FPM pool, and who is still waiting."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tuner.host.base import Connection, Host, Listener
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.traffic import LONG_LIVED_S
from tuner.model.unknown import Fact, Unknown, need
from tuner.probe.system.procfs import held_listeners
from tuner.probe.textfiles import text_of, whole_number

IDLE_AFTER_S = 0.2  # A client in the middle of a page asks again sooner than this.
_UNIX_LISTENING = "00010000"
UNIX_QUEUED, UNIX_CONNECTED = "02", "03"


class Queue(NamedTuple):
    accepted: int = 0
    queued: int = 0


class ApacheSockets(NamedTuple):
    """Apache's own sockets."""

    queue: Queue
    idle: int
    sending: int
    backlog: int
    dropped: int
    idle_for_s: tuple[float, ...] = ()  # Each of the idle.
    silent: tuple[Connection, ...] = ()  # Long unheard from, and with nothing left to take.


def own_listeners(host: Host, pid: int, servers: VirtualHosts) -> Fact[frozenset[int]]:
    """The inodes of the sockets that this Apache listens on."""
    listeners = host.listeners()
    if isinstance(listeners, Unknown):
        return listeners
    lines = (line for line in servers.main.own("Listen") if line.args)
    ports = {whole_number(line.args[0].rpartition(":")[2]) for line in lines}
    own = held_listeners(host, pid, listeners)
    own = own or [each for each in listeners if each.port in ports]
    if not own:
        return Unknown("Apache's listening sockets are not visible from here")
    return frozenset(each.inode for each in own)


def read_queues(
    host: Host, inodes: frozenset[int], addresses: Mapping[str, str]
) -> tuple[ApacheSockets, dict[str, Queue]]:
    """`addresses` has each pool's `listen`, by its key. Raises CannotCheckError."""
    listeners = need(host.listeners())
    own = [each for each in listeners if each.inode in inodes]
    ports = {each.port for each in own}
    pool_ports = {
        key: port
        for key, address in addresses.items()
        if "/" not in address and (port := whole_number(address.rpartition(":")[2]))
    }
    connections = need(host.connections({*ports, *pool_ports.values()}))
    clients = [each for each in connections if each.port in ports]
    quiet_s = (x.idle_s or 0 for x in clients if not x.unsent_bytes)
    idle_for_s = tuple(seconds for seconds in quiet_s if seconds >= IDLE_AFTER_S)
    front = ApacheSockets(
        Queue(len(clients), _waiting(own)),
        idle=len(idle_for_s),
        sending=sum(x.unsent_bytes > 0 for x in clients),
        backlog=min((each.backlog for each in own), default=0),
        dropped=sum(each.dropped for each in own),
        idle_for_s=idle_for_s,
        silent=tuple(x for x in clients if x.silent_s >= LONG_LIVED_S and not x.unsent_bytes),
    )
    by_port = Counter(each.port for each in connections)
    pools = {
        key: Queue(by_port[port], _waiting([x for x in listeners if x.port == port]))
        for key, port in pool_ports.items()
    }
    paths = {key: address for key, address in addresses.items() if key not in pools}
    return front, pools | unix_queues(host, paths)


def unix_queues(host: Host, paths: Mapping[str, str]) -> dict[str, Queue]:
    """By the keys of `paths`."""
    states = _unix_states(text_of(host, "/proc/net/unix")) if paths else Counter()
    return {k: Queue(states[x, UNIX_CONNECTED], states[x, UNIX_QUEUED]) for k, x in paths.items()}


def _waiting(listeners: list[Listener]) -> int:
    return sum(each.waiting for each in listeners)


def _unix_states(table: str) -> Counter[tuple[str, str]]:
    """The server's end of a connection carries the listener's path, from before it is accepted."""
    rows = (line.split(maxsplit=7) for line in table.splitlines())
    return Counter((row[7], row[5]) for row in rows if len(row) == 8)


def unix_listeners(host: Host, paths: Collection[str]) -> dict[str, list[tuple[str, int]]]:
    """For each path, the sockets that listen there: the name that each was bound to, its inode."""
    found: dict[str, list[tuple[str, int]]] = {path: [] for path in paths}
    wanted = {host.real_path(path): path for path in paths}
    for line in text_of(host, "/proc/net/unix").splitlines() if paths else ():
        row = line.split(maxsplit=7)
        if len(row) == 8 and row[3] == _UNIX_LISTENING and row[6].isdigit():
            name = row[7]
            # A relative name was bound from a directory that the table does not show.
            relative = (x for x in wanted if x.endswith("/" + name.removeprefix("./")))
            real = host.real_path(name) if name.startswith("/") else next(relative, "")
            if real in wanted:
                found[wanted[real]].append((name, int(row[6])))
    return found
