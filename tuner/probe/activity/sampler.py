"""Samples one running server from /proc, /sys and its sockets. It sends nothing."""

from __future__ import annotations

import hashlib
import mmap
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from tuner.host.base import Host
from tuner.model.applications import MODULES
from tuner.model.budget import APACHE
from tuner.model.evidence import BLOCKING_TIMEOUT_S, LINGER_S, Counters, Effort, Sample, Workers
from tuner.model.facts import Facts
from tuner.model.php import Pool
from tuner.model.process import Service
from tuner.model.traffic import LONG_LIVED_S
from tuner.model.unknown import CannotCheckError, Unknown, known, need
from tuner.probe.activity import counters
from tuner.probe.activity.queues import ApacheSockets, Queue, own_listeners, read_queues
from tuner.probe.activity.tasks import (
    Task,
    Waits,
    read_children,
    read_effort,
    read_task,
    read_waits,
)
from tuner.probe.runtimes.fpm.pools import effective_text
from tuner.probe.textfiles import text_of

_DATABASES = ("mysqld", "mariadbd", "postgres", "postmaster", "mongod", "irisdb")
# The machine's OOM kills include those of other cgroups, which leave it with plenty of memory.
_SHORT_OF_MEMORY_SHARE = 0.8
_GONE = Unknown("Apache is not running")


class _Family(NamedTuple):
    parent: Task
    children: list[Task]

    @property
    def cpu_s(self) -> float:
        return self.parent.cpu_s + sum(child.cpu_s for child in self.children)


class _Reading(NamedTuple):
    clock_s: float
    moment: Sample  # Without what is counted over time.
    totals: Mapping[str, float]
    stalls_us: Mapping[str, int]


class Sampler:
    """Follows the processes that `facts` names. Each method may raise CannotCheckError."""

    def __init__(self, host: Host, facts: Facts, pools: Mapping[str, Pool], cpus: float) -> None:
        service = facts.apache.service
        if service is None:
            raise CannotCheckError(_GONE)
        self._host, self._facts, self._pools, self._cpus = host, facts, pools, cpus
        self._service = service
        self._mpm = facts.apache.running.get("MPM") or need(facts.apache.config.mpm)
        self._inodes = need(own_listeners(host, service.parent.pid, facts.servers))
        self._masters = {x.name: found for x in facts.fpms if (found := known(x.service))}
        self._cgroups = counters.find_cgroups(host, (service, *self._masters.values()))
        timeouts_ms = _keep_alive_ms(facts)
        self._keep_alive_ms = frozenset() if self._mpm == "event" else timeouts_ms
        self._longest_idle_s = max(timeouts_ms, default=0) / 1000 + LINGER_S
        self._databases = _databases(host)
        self._backends = None
        if facts.backends:
            from tuner.probe.activity.backends import BackendSampler

            self._backends = BackendSampler(host, facts)
        self._modules = None
        if facts.apache.config.has_module(*MODULES):
            from tuner.probe.activity.module_pools import ModuleSampler

            self._modules = ModuleSampler(host, facts, service.parent.pid)
        self._births: dict[int, int] = {}
        self._pool_names: dict[tuple[int, int], str] = {}
        self.pids: dict[str, list[int]] = {}  # Of the workers last seen, by consumer key.
        self._last = self._read()

    @property
    def moment(self) -> Sample:
        """The latest reading, without rates."""
        return self._last.moment

    def sample(self) -> Sample:
        """What happened since the last call, or since the sampler was made."""
        before, now = self._last, self._read()
        # A child that ends between two reads is missing from one sum, and back in the next.
        totals = {name: max(total, before.totals[name]) for name, total in now.totals.items()}
        self._last = now._replace(totals=totals)
        more = {name: total - before.totals[name] for name, total in totals.items()}
        length_s = max(now.clock_s - before.clock_s, 1e-3)
        ticks = more["ticks"]
        short = max(x.moment.memory_share for x in (before, now)) >= _SHORT_OF_MEMORY_SHARE
        elsewhere = more["machine_oom_kills"] if short and not self._cgroups.limited else 0
        return replace(
            now.moment,
            at=round(now.moment.at - length_s, 3),
            length_s=round(length_s, 3),
            dropped=_overflows(more),
            syn_cookies=int(more["syn_cookies"]),
            apache_cpus=round(more["apache_s"] / length_s, 3),
            php_cpus=round(more["php_s"] / length_s, 3),
            backend_cpus=round(more["backend_s"] / length_s, 3),
            database_cpus=round(more["database_s"] / length_s, 3),
            machine_busy_share=_share(ticks - more["idle_ticks"], ticks),
            steal_share=_share(more["steal_ticks"], ticks),
            throttled_share=_share(more["throttled_periods"], more["periods"]),
            pressure={
                name: _share(stalled - before.stalls_us.get(name, stalled), length_s * 1e6)
                for name, stalled in now.stalls_us.items()
            },
            oom_kills=int(max(more["oom_kills"], elsewhere)),
            swapped_in_bytes=int(more["swapped_in_pages"]) * mmap.PAGESIZE,
        )

    def counters(self) -> Counters:
        totals, moment = self._last.totals, self._last.moment
        php = [read_effort(self._host, *self._family(x)) for x in self._masters.values()]
        return Counters(
            host=host_identity(self._host, self._facts),
            apache=read_effort(self._host, *self._family(self._service)),
            php=Effort(sum(x.cpu_s for x in php), sum(x.waiting_s for x in php)),
            backlog=moment.backlog,
            dropped=_overflows(totals),
            listener_drops=int(totals["dropped"]),
            overflows=int(totals["overflows"]),
            accepted=int(totals["accepted"]),
            syn_cookies=int(totals["syn_cookies"]),
            oom_kills=int(totals["oom_kills"]),
            machine_oom_kills=0 if self._cgroups.limited else int(totals["machine_oom_kills"]),
            descriptor_share=moment.descriptor_share,
            database=Effort(totals["database_s"]),
            database_started_at=min(self._databases.values(), default=0.0),
            memory_growth_bytes=counters.read_memory_growth(self._host, self._cgroups),
        )

    def _read(self) -> _Reading:
        host = self._host
        clock_s, apache = time.monotonic(), self._family(self._service)
        masters = {name: self._family(service) for name, service in self._masters.items()}
        addresses = {key: effective_text(x.setting("listen")) for key, x in self._pools.items()}
        front, queues = read_queues(host, self._inodes, addresses)
        modules = self._modules.read(apache.children) if self._modules else None
        if modules:
            rest = [x for x in apache.children if x.pid not in modules.children]
            apache = apache._replace(children=rest)
        workers = [x for x in apache.children if self._is_worker(x, apache.parent)]
        children = self._by_pool(masters)
        self.pids = {k: [x.pid for x in v] for k, v in {APACHE: workers, **children}.items()}
        pools = {
            key: Workers(
                limit=known(self._pools[key].setting("pm.max_children").number) or 0,
                started=len(tasks),
                busy=min(queues[key].accepted, len(tasks)),
                queued=queues[key].queued,
                runnable=min(queues[key].accepted, sum(task.runnable for task in tasks)),
            )
            for key, tasks in children.items()
            if tasks or queues[key].queued
        }
        if self._modules and modules:
            self.pids.update(modules.pids)
            for key, pool in self._modules.with_waiting(modules.pools, workers).items():
                pools[key], queues[key] = pool, Queue(pool.busy, pool.queued)
        used_bytes, limit_bytes = counters.read_memory_use(host, self._cgroups)
        limits = known(self._service.limits)
        descriptors = limits.open_files if limits else None
        is_threaded = self._mpm != "prefork"
        waits = read_waits(
            host, workers, self._keep_alive_ms, self._inodes, is_threaded=is_threaded
        )
        in_php = sum(queue.accepted + queue.queued for queue in queues.values())
        own = self._apache(len(workers), front, waits, in_php)
        tunnels, streams, unanswered = self._long_lived(own, front, waits, in_php)
        moment = Sample(
            at=time.time(),
            length_s=0.0,
            apache=own,
            pools=pools,
            connections=front.queue.accepted,
            sending=front.sending,
            active=front.queue.accepted - front.idle - front.sending,
            tunnels=tunnels,
            streams=streams,
            unanswered=unanswered,
            backlog=front.backlog,
            cpus=self._cpus,
            memory_bytes=used_bytes,
            memory_limit_bytes=limit_bytes,
            descriptor_share=round(
                counters.read_descriptor_share(host, self.pids[APACHE], descriptors), 3
            ),
        )
        if self._backends:
            moment = replace(moment, pools=pools | self._backends.read(moment))
        totals = {
            "backend_s": self._backends.cpu_s if self._backends else 0,
            **counters.read_totals(host, self._cgroups),
            "dropped": front.dropped,
            "apache_s": apache.cpu_s,
            "php_s": sum(family.cpu_s for family in masters.values())
            + (modules.cpu_s if modules else 0),
            "database_s": _cpu_s(host, self._databases),
        }
        return _Reading(clock_s, moment, totals, counters.read_stalls_us(host, self._cgroups))

    def _family(self, service: Service) -> _Family:
        pid = service.parent.pid
        parent = read_task(self._host, pid)
        if not parent or self._births.setdefault(pid, parent.started_ticks) != parent.started_ticks:
            raise CannotCheckError(
                _GONE if service is self._service else Unknown("PHP-FPM stopped")
            )
        return _Family(parent, read_children(self._host, pid))

    def _is_worker(self, child: Task, parent: Task) -> bool:
        return child.name == parent.name if self._mpm == "prefork" else child.threads > 1

    def _apache(self, children: int, front: ApacheSockets, waits: Waits, in_php: int) -> Workers:
        main = self._facts.servers.main
        threads = 1 if self._mpm == "prefork" else known(main.setting("ThreadsPerChild").number)
        started = children * (threads or 1)
        busy = front.queue.accepted
        if self._mpm == "event":  # Only it holds connections without a worker.
            seen = max(busy - front.idle, in_php) if waits.busy is None else waits.busy
            busy = min(busy, seen)
        busy = min(busy, started)
        held = min(front.idle, waits.maybe_keep_alive, busy - in_php) if self._keep_alive_ms else 0
        held = max(0, held)
        brief_s = BLOCKING_TIMEOUT_S.get(self._mpm, 0) + LINGER_S
        return Workers(
            limit=known(main.setting("MaxRequestWorkers").number) or 0,
            started=started,
            busy=busy,
            queued=front.queue.queued,
            runnable=min(waits.runnable, busy),
            keep_alive=held,
            briefly_idle=min(held, sum(seconds < brief_s for seconds in front.idle_for_s)),
        )

    def _long_lived(
        self, own: Workers, front: ApacheSockets, waits: Waits, in_php: int
    ) -> tuple[int, int, int]:
        """As in `Sample`: tunnels, streams and the unanswered. PHP-FPM's count with its pools.

        A connection does not show which worker has it, so any of them may be a tunnel's.
        """
        tunnels = min(waits.tunnels, own.busy - own.keep_alive)
        waiting = max(0, min(waits.on_a_socket, own.busy - tunnels) - own.keep_alive - in_php)
        answered = sum(
            x.idle_s > self._longest_idle_s or x.silent_s - x.idle_s >= LONG_LIVED_S
            for x in front.silent
            if x.idle_s is not None
        )
        unanswered = sum(x.idle_s is None for x in front.silent)
        waiting = min(waiting, max(0, answered + unanswered - tunnels))
        unanswered = min(unanswered, waiting)
        return tunnels, min(answered, waiting - unanswered), unanswered

    def _by_pool(self, masters: Mapping[str, _Family]) -> dict[str, list[Task]]:
        found: dict[str, list[Task]] = {key: [] for key in self._pools}
        names = {}
        for master, family in masters.items():
            for child in family.children:
                identity = (child.pid, child.started_ticks)
                name = self._pool_names.get(identity) or _pool_name(self._host, child.pid)
                names[identity] = name
                found.get(f"{master}/{name}", []).append(child)
        self._pool_names = names
        return found


def host_identity(host: Host, facts: Facts) -> str:
    """Tells servers apart without naming them."""
    machine = text_of(host, "/etc/machine-id") or text_of(host, "/etc/hostname")
    text = f"tuner\0{machine}\0{facts.apache.config.main_file}"
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _overflows(counts: Mapping[str, float]) -> int:
    """A listener also counts as dropped the bare ACK of each connection whose accept it defers."""
    return int(max(0, min(counts["overflows"], counts["dropped"] - counts["deferred"])))


def _keep_alive_ms(facts: Facts) -> frozenset[int]:
    servers = facts.servers
    owners = {servers.main, *(x.server for x in servers.find("KeepAlive", "KeepAliveTimeout"))}
    timeouts_ms = frozenset(
        round(float(timeout_s) * 1000)
        for server in owners
        if server.setting("KeepAlive").effective != "Off"
        and (timeout_s := known(server.setting("KeepAliveTimeout").effective))
    )
    return timeouts_ms | {LINGER_S * 1000} if timeouts_ms else timeouts_ms


def _pool_name(host: Host, pid: int) -> str:
    return text_of(host, f"/proc/{pid}/cmdline").partition(": pool ")[2].strip("\0 ")


def _databases(host: Host) -> dict[int, float]:
    """When each local database started, by its process id."""
    found = {x.pid: x for x in known(host.processes()) or () if x.name in _DATABASES}
    return {pid: x.started_at for pid, x in found.items() if x.parent_pid not in found}


def _cpu_s(host: Host, pids: Iterable[int]) -> float:
    parents = filter(None, (read_task(host, pid) for pid in pids))
    return sum(_Family(parent, read_children(host, parent.pid)).cpu_s for parent in parents)


def _share(part: float, whole: float) -> float:
    return round(min(1.0, max(0.0, part / whole)), 3) if whole > 0 else 0.0
