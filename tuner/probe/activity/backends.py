"""Samples the local backends: the requests that each has taken, and those in its queue."""

from __future__ import annotations

from collections import Counter

from tuner.host.base import Connection, Host
from tuner.model.backends import Backend
from tuner.model.evidence import Sample, Workers
from tuner.model.facts import Facts
from tuner.model.unknown import CannotCheckError, Unknown, known, need
from tuner.pools.backends import backend_key, backend_limit
from tuner.pools.destinations import destinations
from tuner.probe.activity.queues import Queue, unix_listeners, unix_queues
from tuner.probe.activity.tasks import Task, read_children, read_task, read_waits
from tuner.probe.backends.effort import request_effort


class BackendSampler:
    """Each method may raise CannotCheckError."""

    def __init__(self, host: Host, facts: Facts) -> None:
        self._host = host
        self._backends: dict[str, tuple[str, Backend, int]] = {}
        for address, place in destinations(facts).items():
            if (backend := known(facts.backends.get(address))) and backend.service:
                key, pid = backend_key(place, backend), backend.service.parent.pid
                self._backends[address] = (key, backend, pid)
        bound = unix_listeners(host, [x for x in self._backends if not x.isdigit()])
        self._names = {path: names[0][0] for path, names in bound.items() if names}
        self._spent_s: dict[int, float] = {}  # Of those that had requests at the last reading.
        self.cpu_s = 0.0  # While they had requests. What they do otherwise is not for this server.

    def read(self, moment: Sample) -> dict[str, Workers]:
        """Those that have requests and a limit, by key."""
        queues, pools, spent_s = self._queues(), {}, {}
        for address, (key, backend, pid) in self._backends.items():
            queue, parent = queues.get(address, Queue()), read_task(self._host, pid)
            if parent is None:
                raise CannotCheckError(Unknown(f"{backend.program} stopped"))
            # Apache keeps connections open between requests.
            asking = moment.apache.busy - moment.apache.keep_alive - moment.tunnels
            present = min(queue.accepted + queue.queued, asking)
            if present <= 0:
                continue
            children = read_children(self._host, pid)
            spent_s[pid] = request_effort(self._host, parent, children).cpu_s
            limit = known(backend_limit(backend))
            if limit is None and queue.queued and backend.threads.effective is not None:
                limit = queue.accepted  # It takes no more, although they wait.
            if limit:
                busy = min(present, queue.accepted, limit)
                tasks = children if backend.service and backend.service.children else [parent]
                runnable = min(busy, sum(map(self._runnable, tasks)))
                pools[key] = Workers(limit, limit, busy, present - busy, runnable)
        self.cpu_s += sum(max(0.0, x - self._spent_s.get(pid, x)) for pid, x in spent_s.items())
        self._spent_s = spent_s
        return pools

    def _runnable(self, task: Task) -> int:
        if task.threads == 1:
            return task.runnable
        return read_waits(self._host, [task], (), (), is_threaded=True).runnable

    def _queues(self) -> dict[str, Queue]:
        ports = [int(x) for x in self._backends if x.isdigit()]
        connections = need(self._host.connections(ports)) if ports else ()
        accepted = Counter(x.port for x in connections if _may_have_a_request(x))
        waiting: Counter[int] = Counter()
        for listener in need(self._host.listeners()) if ports else ():
            waiting[listener.port] += listener.waiting
        by_port = {str(port): Queue(accepted[port], waiting[port]) for port in ports}
        return by_port | unix_queues(self._host, self._names)


def _may_have_a_request(connection: Connection) -> bool:
    """The next request often comes within the same tick of the kernel's clock as an answer."""
    return connection.idle_s in (None, connection.silent_s) or connection.unsent_bytes > 0
