"""What processes and their threads are doing at this moment."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tuner.host.base import Host
from tuner.model.evidence import Effort
from tuner.model.unknown import known
from tuner.probe.activity.stacks import Thread, in_a_request
from tuner.probe.activity.tunnels import holds_a_tunnel
from tuner.probe.textfiles import text_of, whole_number

_TICKS_PER_S = 100
MOST_INSPECTED = 1000  # Of more threads than this, an even selection stands for all.


class Task(NamedTuple):
    pid: int
    name: str
    parent_pid: int
    runnable: bool
    cpu_s: float  # With that of the children that it has reaped.
    threads: int
    started_ticks: int


class Waits(NamedTuple):
    """Of a server's workers."""

    runnable: int
    busy: int | None  # None where the kernel does not say what a thread waits on.
    maybe_keep_alive: int  # Those whose wait does not rule it out.
    tunnels: int
    on_a_socket: int  # In poll, and so in a request unless it is one of the keep-alives.


def read_task(host: Host, pid: int) -> Task | None:
    """None if it has gone."""
    head, _, tail = text_of(host, f"/proc/{pid}/stat").rpartition(")")
    fields = tail.split()
    if len(fields) < 20:
        return None
    parent, *ticks, threads, started = (
        whole_number(fields[index]) or 0 for index in (1, 11, 12, 13, 14, 17, 19)
    )
    name, cpu_s = head.partition("(")[2], sum(ticks) / _TICKS_PER_S
    return Task(pid, name, parent, fields[0] == "R", cpu_s, threads, started)


def read_children(host: Host, pid: int) -> list[Task]:
    listed = known(host.read_text(f"/proc/{pid}/task/{pid}/children"))
    pids = _numbered(host, "/proc") if listed is None else map(int, listed.split())
    found = (read_task(host, child) for child in pids)
    return [task for task in found if task and task.parent_pid == pid]


def read_waits(
    host: Host,
    workers: Sequence[Task],
    keep_alive_ms: Collection[int],
    listening: Collection[int],
    *,
    is_threaded: bool,
) -> Waits:
    """`keep_alive_ms` is empty where a worker never waits for an idle client."""
    # The first thread of a threaded child only waits for the order to stop. On prefork it is the
    # worker, and any others are a module's.
    threads = {
        x.pid: _numbered(host, f"/proc/{x.pid}/task")[1:] if is_threaded else [] for x in workers
    }
    places = [(pid, thread) for pid, own in threads.items() for thread in own or [pid]]
    chosen = places
    if len(places) > MOST_INSPECTED:
        chosen = [places[i * len(places) // MOST_INSPECTED] for i in range(MOST_INSPECTED)]
    runnable = hidden = polling = on_a_socket = 0
    on_locks: list[Thread] = []
    in_epoll: list[Thread] = []
    for pid, thread in chosen:
        place = f"/proc/{pid}/task/{thread}"
        channel = text_of(host, f"{place}/wchan")
        if channel in ("", "0"):
            if text_of(host, f"{place}/stat").rpartition(")")[2].startswith(" R"):
                runnable += 1
            else:
                hidden += 1
        elif "futex" in channel:
            on_locks.append((pid, thread))  # Without a job, or waiting for a pooled connection.
        elif "ep_poll" in channel or "epoll" in channel:
            in_epoll.append((pid, thread))  # A listener, or holding a tunnel.
        elif "poll" in channel:
            on_a_socket += 1
            if keep_alive_ms:
                polling += _may_have_timeout(text_of(host, f"{place}/syscall"), keep_alive_ms)
    scale = len(places) / max(1, len(chosen))
    # A child starts its listener last, so even a full server has these to compare with.
    listeners = [(pid, own[-1]) for pid, own in threads.items() if own]
    at_work = in_a_request(host, {*on_locks, *in_epoll, *listeners}) if listeners else set()
    idle = len(set(on_locks) - at_work) * scale
    idle += min(len(set(in_epoll) - at_work) * scale, len(workers))
    busy = None if hidden > len(chosen) / 2 else round((len(chosen) - hidden) * scale - idle)
    tunnels = sum(holds_a_tunnel(host, thread, listening) for thread in in_epoll)
    counts = (polling + hidden, tunnels, on_a_socket)
    return Waits(round(runnable * scale), busy, *(round(count * scale) for count in counts))


def _may_have_timeout(call: str, timeouts_ms: Collection[int]) -> bool:
    """A worker waits for an idle client in poll(descriptors, 1, timeout)."""
    words = call.split()
    if len(words) < 4:
        return call != "running"
    timeout_ms = int(words[3], 16)
    return timeout_ms in timeouts_ms or timeout_ms >= 2**32  # ppoll takes a pointer.


def read_effort(host: Host, parent: Task, children: Sequence[Task]) -> Effort:
    cpu_s = parent.cpu_s + sum(child.cpu_s for child in children)
    running_ns = waiting_ns = 0
    for child in children:
        words = text_of(host, f"/proc/{child.pid}/schedstat").split()
        if child.threads == 1 and len(words) >= 2:  # The file covers one thread.
            running_ns += whole_number(words[0]) or 0
            waiting_ns += whole_number(words[1]) or 0
    cpu_s = max(cpu_s, running_ns / 1e9)  # Each of many children may have had less than a tick.
    return Effort(cpu_s, cpu_s * waiting_ns / running_ns if running_ns else 0.0)


def _numbered(host: Host, directory: str) -> list[int]:
    names = (entry.name for entry in known(host.list_dir(directory)) or ())
    return sorted(int(name) for name in names if name.isdigit())
