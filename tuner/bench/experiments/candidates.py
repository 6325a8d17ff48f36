"""The values that `optimize` may vary, and how a choice of them becomes an ordinary plan."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import yaml

from tuner.advice.advise import advise
from tuner.advice.profiles import checked_pins, shipped_profiles
from tuner.bench.experiments.model import SWITCHES, ShadowTrial, Values
from tuner.bench.experiments.runner import ShadowRunner
from tuner.bench.experiments.search import WorkerRange
from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.mpm import MPM_DIRECTIVES
from tuner.model.advice import Advice
from tuner.model.budget import APACHE, Basis, Budget, Consumer
from tuner.model.content import NETWORK_FILESYSTEMS
from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.units import KIB
from tuner.model.unknown import Unknown, known
from tuner.patch.proposal import Proposal, proposal_for
from tuner.pools.fpm_settings import CHILDREN, HIGH, START
from tuner.pools.mpm_settings import MOST_PRESTARTED, spare_names
from tuner.probe.subject import Subject
from tuner.sizing.demand import Demand
from tuner.sizing.memory import make_budget

WORKERS = "MaxRequestWorkers"
THREADS = "ThreadsPerChild"
MOST_THREADS = 512
PINNING_RULE = "pinned"
# A reconnecting client needs a worker before its last one is free. Event also shares connections
# unevenly between its processes, and a full one closes its idle connections.
WORKERS_PER_CLIENT = {"prefork": 1.1, "worker": 1.5, "event": 2}


class Candidates:
    """Around the plan, which is the rig's reference. `first` is a trial of it."""

    def __init__(
        self, subject: Subject, advice: Advice, runner: ShadowRunner, first: ShadowTrial
    ) -> None:
        self._subject, self._advice, self._rig = subject, advice, runner
        budget = advice.budget
        if isinstance(budget, Unknown):
            raise InputError(f"there is no memory budget to search within: {budget}")
        main = runner.reference.facts.servers.main
        self._mpm = known(runner.reference.facts.apache.config.mpm) or ""
        self._threads = known(main.setting("ThreadsPerChild").number) or 1
        self._dynamic = runner.dynamic
        self._sizes = self._measured_sizes(budget, first)
        runner.adopt_sizes(self._sizes)
        self._pools = {f"{use.key} {CHILDREN}": use for use in runner.reference.pools}
        self.notes: list[str] = []
        self.plan: Values = {}
        self.counts = self._counts(budget)
        self.switches = [*self._wider_processes(), *self._switches()]

    def _measured_sizes(self, budget: Budget, run: ShadowTrial) -> dict[str, int]:
        """The real server's workers have served more pages, so a larger size of theirs stands."""
        consumers = (each.consumer for each in budget.allocations if each.consumer.runs_code)
        sizes = {}
        for each in (x for x in consumers if self._dynamic and x.key in run.worker_bytes):
            size = run.worker_bytes[each.key] // (self._threads if each.key == APACHE else 1)
            real = each.worker_bytes.value if each.worker_bytes.basis is not Basis.ASSUMED else 0
            sizes[each.key] = math.ceil(max(size, real) / KIB) * KIB
        return sizes

    def _counts(self, budget: Budget) -> list[WorkerRange]:
        side, clients, pins = self._rig.reference, self._rig.clients, self._advice.profile.pin
        counts = []

        def add(name: str, key: str, planned: int | None, useful: float, step: int = 1) -> None:
            found = budget.allocation(key)
            if found and planned:
                bound = found.consumer.most.value // step * step if found.consumer.most else None
                most = math.ceil(useful / step) * step
                self.plan[name] = planned
                least = least_workers(self._advice, found.consumer, planned)
                step_name = THREADS if key == APACHE else ""
                counts.append(WorkerRange(name, min(most, bound or most), step_name, least))

        for name, use in self._pools.items() if self._dynamic else ():
            if use.pool.name not in pins.php_fpm and self._names_one_pool(use.pool.name):
                add(name, use.key, known(use.pool.setting(CHILDREN).number), clients)
        if self._mpm != self._advice.facts.apache.config.mpm:
            self.notes.append("The plan switches the MPM, so apply it before searching its limit.")
        elif not set(MPM_DIRECTIVES[self._mpm]) & set(pins.apache):
            planned = known(side.facts.servers.main.setting(WORKERS).number)
            add(WORKERS, APACHE, planned, clients * WORKERS_PER_CLIENT[self._mpm], self._threads)
            if WORKERS in self.plan and self._mpm != "prefork":
                self.plan[THREADS] = self._threads
        return counts

    def _names_one_pool(self, name: str) -> bool:
        """A pin holds for every pool of that name, in whichever PHP version."""
        pools = (pool for fpm in self._advice.facts.fpms for pool in known(fpm.pools) or ())
        if sum(pool.name == name for pool in pools) > 1:
            self.notes.append(f"Several PHP versions have a pool {name}, so it was not searched.")
            return False
        return True

    def _wider_processes(self) -> Iterator[Values]:
        """An event process with more clients than threads closes their idle connections."""
        clients = self._rig.clients
        if self._mpm == "event" and THREADS in self.plan and clients > self._threads:
            threads = min(clients, MOST_THREADS)
            workers = max(self.plan[WORKERS], clients * WORKERS_PER_CLIENT[self._mpm])
            yield {THREADS: threads, WORKERS: math.ceil(workers / threads) * threads}

    def _switches(self) -> Iterator[Values]:
        server, profile = self._rig.reference.server, self._advice.profile
        files = directory_config(server, server.document_root or "/")
        static = not all(page.dynamic for page in self._rig.pages.values())
        for name in SWITCHES:
            setting = server.setting(name) if name == "KeepAlive" else files.setting(name)
            if name in profile.pin.apache or known(setting.effective) not in ("On", "Off"):
                continue
            on = setting.effective == "On"
            if name == "KeepAlive":
                # On event it frees no worker, and loopback hides what the handshakes would cost.
                if on and self._mpm == "event":
                    continue
            else:
                # On loopback nobody is slow, so a trial cannot show what sendfile does for those.
                needed = on and profile.large_files
                if not static or needed or (not on and may_be_remote(self._advice.facts)):
                    continue
            self.plan[name] = int(on)
            yield {name: int(not on)}

    def fits(self, values: Values) -> bool:
        """Within the memory ceiling, and within what the host can spare for a shadow now."""
        counts = {use.key: values[name] for name, use in self._pools.items() if name in values}
        if not self._rig.has_room({APACHE: values.get(WORKERS, 0), **counts}):
            return False
        advice = self._advice
        size = self._one_size() or advice.profile.php_worker_size
        pins = checked_pins(self._pins(values, everything=True))
        facts = advice.facts
        facts = replace(facts, remembered_bytes=facts.remembered_bytes | self._sizes)
        demand = Demand(
            facts.sharing(advice.facts.servers),
            advice.options,
            replace(advice.profile, pin=pins, php_worker_size=size),
            known(advice.capacity.cpus),
        )
        budget = known(make_budget(demand))
        pinned = (x for x in budget.allocations if x.consumer.pinned) if budget else ()
        return all(each.workers <= each.ceiling for each in pinned)

    def profile_text(self, values: Values) -> str:
        own, given = self._advice.profile, self._advice.options.profile
        shipped = given is None or given in shipped_profiles()
        document = {
            "name": "optimized",
            "description": f"What `tuner optimize` found for {self._rig.clients} clients.",
            "extends": own.name if shipped else os.path.abspath(given or ""),
        }
        if size := self._one_size():
            document["php_worker_size"] = f"{size // KIB}K"
        return yaml.safe_dump({**document, "pin": self._pins(values)}, sort_keys=False)

    def proposal(self, values: Values) -> Proposal:
        """Made from the profile's text as `generate` would, so that the profile reproduces it."""
        options = self._advice.options
        only = (*options.only, PINNING_RULE) if options.only else ()
        with tempfile.TemporaryFile("w", encoding="utf-8") as file:
            file.write(self.profile_text(values))
            file.flush()
            options = replace(options, profile=f"/proc/self/fd/{file.fileno()}", only=only)
            return proposal_for(self._subject, advise(self._subject.facts, options))

    def _one_size(self) -> int | None:
        """A profile has one size for all PHP workers, so it can hold only a lone consumer's."""
        budget = known(self._advice.budget)
        keys = (
            [x.consumer.key for x in budget.allocations if x.consumer.runs_code] if budget else []
        )
        return self._sizes.get(keys[0]) if len(keys) == 1 else None

    def _pins(self, values: Values, *, everything: bool = False) -> dict[str, Any]:
        """A changed limit comes with its workers started, or a trial would measure forking."""
        pins = self._advice.profile.pin
        apache: dict[str, int | str] = dict(pins.apache) if everything else {}
        pools: dict[str, Any] = dict(pins.php_fpm) if everything else {}
        for name, value in values.items():
            changed = value != self.plan[name]
            ready = min(value, self._rig.clients)
            if name in self._pools:
                ready = min(ready, MOST_PRESTARTED)
                spares = {START: ready, HIGH: ready} if changed else {}
                pools[self._pools[name].pool.name] = {CHILDREN: value, **spares}
            elif name == WORKERS:
                apache[name] = value
                threads = values.get(THREADS, 1)
                if changed or threads != self._threads:
                    apache["StartServers"] = min(value // threads, MOST_PRESTARTED)
                    apache[spare_names(self._mpm)[1]] = value
            elif name == THREADS:
                apache[name] = value
            elif changed:
                apache[name] = "On" if value else "Off"
        return {key: found for key, found in (("apache", apache), ("php-fpm", pools)) if found}


def least_workers(advice: Advice, consumer: Consumer, planned: int) -> int:
    """How low trials can vouch for: they have no idle or slow client, and only some pages."""
    holds_clients = advice.facts.apache.config.mpm != "event"
    if consumer.key == APACHE and (holds_clients or advice.profile.threads_per_connection < 1):
        return planned
    need = consumer.need
    return min(planned, need.value) if need and need.basis is Basis.MEASURED else 1


def may_be_remote(facts: Facts) -> bool:
    mounts, content = known(facts.mounts), known(facts.content)
    if mounts is None or content is None or content.network_directories:
        return True
    return any(mount.type in NETWORK_FILESYSTEMS and mount.document_roots for mount in mounts)
