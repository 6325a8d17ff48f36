"""Splits a plan between a container's image and its runtime."""

from __future__ import annotations

from dataclasses import replace

from tuner.export.container.model import ContainerSettings
from tuner.model.advice import Advice
from tuner.model.plan import Plan
from tuner.model.sysctl import is_per_container
from tuner.model.unknown import known
from tuner.subsystems.registry import subsystem
from tuner.subsystems.sysctl import kernel_values

DEFAULT_SOMAXCONN = (
    4096  # What a new network namespace gets since Linux 5.4, whatever the host has.
)
# The limit binds PHP-FPM too, and Debian's apachectl asks for this many unless told otherwise.
FEWEST_OPEN_FILES = 8192

_OPEN_FILES = ("LimitNOFILE", "APACHE_ULIMIT_MAX_FILES", "nofile")
_TASKS = ("TasksMax", "pids.max")


def for_the_image(plan: Plan) -> Plan:
    items = (
        replace(
            item,
            decisions=tuple(x for x in item.decisions if subsystem(x.target.kind).in_an_image),
        )
        for item in plan.items
    )
    return replace(plan, items=tuple(items))


def for_the_runtime(advice: Advice) -> ContainerSettings:
    decisions = [x for x in advice.plan.decisions if x.value is not None]
    sysctls = kernel_values(decisions)

    def most(*names: str) -> int | None:
        values = (x.value or "" for x in decisions if x.target.name in names)
        return max((int(value) for value in values if value.isdigit()), default=None)

    written = known(advice.facts.servers.main.setting("ListenBacklog").number)
    backlog = most("ListenBacklog") or written or 0
    if backlog > DEFAULT_SOMAXCONN:
        sysctls.setdefault("net.core.somaxconn", str(backlog))
    files, tasks = most(*_OPEN_FILES), most(*_TASKS)
    memory = known(advice.capacity.memory_bytes)
    return ContainerSettings(
        sysctls={key: value for key, value in sorted(sysctls.items()) if is_per_container(key)},
        host_sysctls={k: value for k, value in sorted(sysctls.items()) if not is_per_container(k)},
        open_files=files and max(files, FEWEST_OPEN_FILES),
        tasks=tasks and tasks + _php_tasks(advice),
        memory_bytes=memory.value if memory else None,
        cpus=known(advice.capacity.cpus),
    )


def _php_tasks(advice: Advice) -> int:
    """A unit's limit is Apache's alone, and a container's holds PHP-FPM too."""
    planned = (x for x in advice.plan.decisions if x.target.name == "pm.max_children")
    children = {
        f"{fpm.name}/{pool.name}": known(pool.setting("pm.max_children").number) or 0
        for fpm in advice.facts.fpms
        for pool in known(fpm.pools) or ()
    }
    children.update((x.target.scope, int(x.value or 0)) for x in planned)
    return len(advice.facts.fpms) + sum(children.values())
