"""The limits that a shadow runs under, and whether the host has the memory for it."""

from __future__ import annotations

import os
import resource
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from tuner.bench.shadow.cgroups import CONTROLLERS, ShadowCgroups
from tuner.bench.shadow.model import WHOLE, GroupLimits, NoRoomError, Program
from tuner.host.base import Host
from tuner.httpd.semantics.wsgi import is_embedded
from tuner.model.budget import APACHE, Limit
from tuner.model.facts import Facts
from tuner.model.neighbours import Neighbour
from tuner.model.options import Options
from tuner.model.process import Cgroup, Service, Unit
from tuner.model.units import MIB, format_size
from tuner.model.unknown import known
from tuner.pools.apache import PLAIN_PROCESS_BYTES, apache_cgroup, plain_worker
from tuner.pools.fpm_routes import PoolUse
from tuner.pools.modules import module_pools
from tuner.pools.php_fpm import fpm_cgroup
from tuner.probe.system.cgroups import controller_directory
from tuner.probe.system.free_memory import free_bytes, limited_cgroups
from tuner.sizing import limits, workers

SPARE_SHARE = 0.9  # Of the memory available now. The rest is for the real server to grow into.
LEAST_SHARE = 0.25  # Of a limit, however much of it the neighbours use.
GENERATOR_BYTES = 16 * MIB
_WORDS = {"memory": "memory_bytes", "cpu": "cpus", "pids": "tasks"}


def own_cgroups(host: Host) -> ShadowCgroups:
    return ShadowCgroups.under(
        {name: controller_directory(host, "self", name) for name in CONTROLLERS}
    )


def spare_bytes(host: Host) -> int:
    """What can be taken now, beside the real server, under every limit that holds tuner."""
    free = free_bytes(host, limited_cgroups(host, "self"), with_swap=False) or 0
    return max(0, int(free * SPARE_SHARE) - GENERATOR_BYTES)


def real_limits(facts: Facts, options: Options, pools: Sequence[PoolUse]) -> dict[str, GroupLimits]:
    """By program. A limit that the real services share, the shadow's share too."""
    apache, cgroup = facts.apache, apache_cgroup(facts)
    memory = {APACHE: limits.apache_limits(facts, options)}
    groups = {APACHE: _processor_limits(cgroup, apache.unit)}
    together = True
    for fpm in {use.fpm.name: use.fpm for use in pools}.values():
        service = known(fpm.service)
        own = known(service.cgroup) if service else None if fpm.unit else cgroup
        together &= own == cgroup and not fpm.unit
        memory[fpm.name] = limits.memory_limits(facts, options, fpm_cgroup(facts, fpm), fpm.unit)
        groups[fpm.name] = _processor_limits(own, fpm.unit)
    whole = groups[APACHE] if together else GroupLimits()
    groups = {name: GroupLimits() if together else group for name, group in groups.items()}
    groups[WHOLE] = replace(whole, cpus=_least(whole.cpus, options.cpus))
    for name, found in memory.items():
        for limit in (limit for limit in found if limit.key != limits.MACHINE):
            holder = WHOLE if all(limit in each for each in memory.values()) else name
            total = limit.total_bytes.value
            left = total - sum(each.used_bytes for each in neighbours_within(limit, facts))
            size = _least(groups[holder].memory_bytes, max(left, int(total * LEAST_SHARE)))
            groups[holder] = replace(groups[holder], memory_bytes=int(size or 0))
    return groups


def neighbours_within(limit: Limit, facts: Facts) -> list[Neighbour]:
    """They stay outside a shadow, which must therefore do without their memory."""
    found = known(facts.neighbours) or ()
    return [each for each in found if each.used_bytes and limit.key in limits.neighbour_keys(each)]


def _processor_limits(cgroup: Cgroup | None, unit: Unit | None) -> GroupLimits:
    cpus, tasks = (cgroup.cpus, cgroup.tasks) if cgroup else (None, None)
    most_tasks = tasks.value if tasks else None
    if unit and "CPUQuota" in unit.settings:
        percent = known(unit.settings["CPUQuota"].effective) or ""
        cpus = _least(cpus, float(percent[:-1]) / 100 if percent.endswith("%") else None)
    if unit and "TasksMax" in unit.settings:
        # The unit's own cgroup shows the value that it started with, which the plan may raise.
        outer = None if tasks and tasks.path.endswith(f"/{unit.name}") else most_tasks
        most_tasks = int(_least(outer, known(unit.settings["TasksMax"].number)) or 0) or None
    return GroupLimits(None, cpus, most_tasks)


def _least(*values: float | None) -> float | None:
    return min(filter(None, values), default=None)


def cpus_allowed(service: Service | None) -> tuple[int, ...]:
    with suppress(OSError):
        return tuple(os.sched_getaffinity(service.parent.pid)) if service else ()
    return ()


def needed_bytes(
    facts: Facts,
    pools: Sequence[PoolUse],
    clients: int,
    sizes: Mapping[str, int] | None,
    counts: Mapping[str, int],
) -> dict[str, int]:
    """By program: its shared pages, and as many busy workers as these clients can occupy.

    `sizes` are of workers that run code, and None where none will. `counts` replace the limits in
    the configuration. Both are by consumer key.
    """
    config, main = facts.apache.config, facts.servers.main

    def code_bytes(key: str, limit: int | None) -> int:
        busy = min(limit or clients, clients)
        idle = min((limit or clients) - busy, clients)
        size = (sizes or {}).get(key, workers.ASSUMED_CODE_WORKER_BYTES)
        return busy * size + idle * PLAIN_PROCESS_BYTES

    limit = counts.get(APACHE) or known(main.setting("MaxRequestWorkers").number)
    runs_code = config.has_mod_php or config.has_module("perl", "python")
    if sizes is not None and (runs_code or is_embedded(facts.servers)):
        apache = code_bytes(APACHE, limit)
    else:
        threads = known(main.setting("ThreadsPerChild").number) or 1
        started = (known(main.setting("StartServers").number) or 1) * threads
        size = plain_worker(facts)[0].value
        apache = min(limit or clients, max(2 * clients, started)) * size
    for pool in module_pools(facts) if sizes is not None else ():  # They run under Apache.
        apache += code_bytes(pool.key, counts.get(pool.key) or known(pool.limit))
    needs = {APACHE: workers.ASSUMED_PARENT_BYTES + apache}
    for use in pools:
        children = counts.get(use.key) or known(use.pool.setting("pm.max_children").number)
        size = code_bytes(use.key, children)
        needs[use.fpm.name] = needs.get(use.fpm.name, workers.ASSUMED_PARENT_BYTES) + size
    return needs


def contained(
    label: str,
    needs: Mapping[str, int],
    real: Mapping[str, GroupLimits],
    cgroups: ShadowCgroups,
    spare: int,
    machine_bytes: int | None,
) -> tuple[dict[str, GroupLimits], list[str]]:
    """The limits to set, and notes. Refuses a shadow that could take the real server's memory."""
    need = sum(needs.values())
    held = sum(min(size, real[name].memory_bytes or size) for name, size in needs.items())
    held = min(held, real[WHOLE].memory_bytes or held)
    can_contain = "memory" in cgroups.parents
    # What would outgrow the whole machine runs out of memory in any case: only sooner here.
    doomed = machine_bytes is not None and held > machine_bytes
    wanted = f"the {label} configuration may need {format_size(need if not can_contain else held)}"
    if held < need and not can_contain:
        raise NoRoomError(f"{wanted}, above its limit, and no cgroup can be made to hold it")
    if held > spare and not (doomed and can_contain and label == "current"):
        raise NoRoomError(f"{wanted}, and {format_size(spare)} can be spared")
    notes = []
    if held > spare:
        notes.append(
            f"The current limits allow {format_size(need)} of workers (estimated), more than the"
            f" machine has. The shadow is held to the {format_size(spare)} that can be spared."
        )
    ceiling = min(real[WHOLE].memory_bytes or spare, spare)
    return {**real, WHOLE: replace(real[WHOLE], memory_bytes=ceiling)}, notes


def unreproduced(
    real: Mapping[str, GroupLimits], programs: Sequence[Program], cgroups: ShadowCgroups
) -> Iterator[str]:
    for controller, attribute in _WORDS.items():
        limited = any(getattr(each, attribute) for each in real.values())
        if limited and controller not in cgroups.parents:
            word = {"cpu": "CPU", "pids": "task"}.get(controller, controller)
            yield f"Not reproduced: the {word} limit, since no cgroup can be made here."
    if "memory" not in cgroups.parents:
        yield "Without a cgroup, only an estimate guards memory, and OOM kills are not counted."
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    for program in programs:
        if (program.open_files or 0) > hard and not _may_raise_limits():
            yield f"Not reproduced: {program.open_files} descriptors. The shadow has {hard}."


def _may_raise_limits() -> bool:
    cap_sys_resource = 1 << 24
    with open("/proc/self/status", encoding="latin-1") as status:
        masks = [line.split()[1] for line in status if line.startswith("CapEff:")]
    return any(int(mask, 16) & cap_sys_resource for mask in masks)
