"""Samples the pools of mod_wsgi, mod_fcgid and Passenger."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tuner.host.base import Host
from tuner.model.applications import FCGID, PASSENGER
from tuner.model.evidence import Workers
from tuner.model.facts import Facts
from tuner.model.unknown import known
from tuner.pools.modules import module_pools
from tuner.probe.activity.queues import UNIX_CONNECTED, UNIX_QUEUED
from tuner.probe.activity.tasks import Task
from tuner.probe.runtimes.modules.sorting import Members, Sorter
from tuner.probe.textfiles import text_of


class ModuleReading(NamedTuple):
    pools: dict[str, Workers]
    pids: dict[str, list[int]]  # Of each pool's workers.
    children: frozenset[int]  # Those of Apache's own that belong to a module.
    cpu_s: float


class ModuleSampler:
    def __init__(self, host: Host, facts: Facts, parent_pid: int) -> None:
        self._host, self._sorter = host, Sorter(host, facts.servers, parent_pid)
        self._pools = {x.key: x for x in module_pools(facts) if x.caller and known(x.limit)}
        passenger = (x for x in facts.applications if x.key == PASSENGER)
        self._strays = [process.pid for each in passenger for process in each.processes]

    def read(self, children: Sequence[Task]) -> ModuleReading:
        sockets = self._sorter.sockets()
        found = self._sorter.sort(children, sockets, self._strays)
        if PASSENGER in found:
            self._strays = [x.pid for x in found[PASSENGER].processes]
        states = Counter((x.path, x.state) for x in sockets)
        pools = {
            key: self._workers(key, members, states)
            for key, members in found.items()
            if key in self._pools and members.processes
        }
        everyone = [task for members in found.values() for task in members.everyone]
        return ModuleReading(
            pools,
            {key: [x.pid for x in found[key].processes] for key in pools},
            frozenset(x.pid for x in everyone).intersection(x.pid for x in children),
            sum(x.cpu_s for x in everyone),
        )

    def with_waiting(self, pools: dict[str, Workers], apache: Sequence[Task]) -> dict[str, Workers]:
        """mod_fcgid has no queue, and mod_wsgi a short one. Past it, Apache's workers sleep."""
        full = [
            k for k, x in pools.items() if (x.busy if k == FCGID else x.queued) and k != PASSENGER
        ]
        if len(full) != 1:
            return pools
        pool, asleep = pools[full[0]], sum(_sleeps(self._host, x) for x in self._threads(apache))
        # A process that has just finished stays idle until one of them wakes.
        busy = pool.started if asleep >= pool.started else pool.busy
        return {**pools, full[0]: replace(pool, busy=busy, queued=pool.queued + asleep)}

    def _workers(self, key: str, members: Members, states: Counter[tuple[str, str]]) -> Workers:
        pool = self._pools[key]
        started = len(members.processes) * pool.threads
        accepted, queued = (
            sum(states[path, state] for path in members.paths)
            for state in (UNIX_CONNECTED, UNIX_QUEUED)
        )
        busy = min(accepted, started)
        # Passenger's core accepts every request, and keeps the queue itself.
        queued += accepted - busy if key == PASSENGER else 0
        stats = (text_of(self._host, f"{x}/stat") for x in self._threads(members.processes))
        runnable = sum(x.rpartition(")")[2].startswith(" R") for x in stats) if busy else 0
        return Workers(known(pool.limit) or 0, started, busy, queued, min(busy, runnable))

    def _threads(self, tasks: Sequence[Task]) -> Iterator[str]:
        places = (f"/proc/{x.pid}/task" for x in tasks)
        return (f"{x}/{y.name}" for x in places for y in known(self._host.list_dir(x)) or ())


def _sleeps(host: Host, thread: str) -> bool:
    """APR sleeps in a select() with no descriptor."""
    if not any(x in text_of(host, f"{thread}/wchan") for x in ("select", "poll_schedule")):
        return False
    return text_of(host, f"{thread}/syscall").split()[1:3] == ["0x0", "0x0"]
