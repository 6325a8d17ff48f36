"""What the configuration tests pass although the server then fails, or ignores the change."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.model.facts import Facts
from tuner.model.php import Fpm
from tuner.model.plan import Effect
from tuner.model.process import Service, Unit
from tuner.model.unknown import known
from tuner.subsystems.base import CurrentFiles
from tuner.subsystems.registry import subsystem

BASE_DESCRIPTORS = 8  # Standard streams, the pipe to the children, and one connection.
OWN_THREADS = 2  # A threaded child's main thread and its listener.


def objections(
    now: Facts, after: Facts, effects: Sequence[Effect], *, restart: bool
) -> Iterator[str]:
    if any(subsystem(effect.kind).affects_descriptors for effect in effects):
        yield from _descriptors(after, restart)
    needed, apache = _apache_tasks(after), after.apache
    if needed > _apache_tasks(now):
        yield from _too_many("Apache", needed, apache.service, apache.unit if restart else None)
    before = {fpm.name: _fpm_tasks(fpm) for fpm in now.fpms}
    for fpm in after.fpms:
        if _fpm_tasks(fpm) > before.get(fpm.name, 0):
            yield from _too_many(fpm.name, _fpm_tasks(fpm), known(fpm.service), None)


def overridden(after: Facts, files: CurrentFiles, effects: Sequence[Effect]) -> Iterator[str]:
    """A saved plan was proven with the flags of the day, and may have been edited."""
    for effect in effects:
        each = subsystem(effect.kind)
        if each.can_read_back(effect, after):
            setting = each.read_back(effect, after, files)
            if effect.value not in (None, known(setting.value), known(setting.effective)):
                winner = f": {setting.origin} wins" if setting.origin else ""
                yield f"the files would not set {effect.name} to {effect.value}{winner}"


def _descriptors(after: Facts, restart: bool) -> Iterator[str]:
    apache, servers = after.apache, after.servers
    limits = known(apache.service.limits) if apache.service and not restart else None
    source = known(apache.open_files)
    limit = limits.open_files if limits else source and known(source.setting.number)
    logs = len(servers.find("CustomLog", "TransferLog", "GlobalLog"))
    logs += len({found.directive.text for found in servers.find("ErrorLog")})
    if (
        apache.service
        and limit
        and logs + len(servers.main.own("Listen")) + BASE_DESCRIPTORS > limit
    ):
        yield f"Apache could not open its {logs} logs within its limit of {limit} descriptors"


def _apache_tasks(facts: Facts) -> int:
    main = facts.servers.main
    workers = known(main.setting("MaxRequestWorkers").number) or 0
    threads = known(main.setting("ThreadsPerChild").number)
    return 1 + workers + (workers // threads * OWN_THREADS if threads else 0)


def _fpm_tasks(fpm: Fpm) -> int:
    return 1 + sum(known(x.setting("pm.max_children").number) or 0 for x in known(fpm.pools) or ())


def _too_many(name: str, needed: int, service: Service | None, unit: Unit | None) -> Iterator[str]:
    """`unit` is given where a start will read it again."""
    cgroup, limits = (known(service.cgroup), known(service.limits)) if service else (None, None)
    most = {
        "TasksMax": cgroup.tasks.value if cgroup and cgroup.tasks else None,
        "LimitNPROC": limits.processes if limits else None,
    }
    for key, limit in most.items():
        if unit and key in unit.settings:
            limit = known(unit.settings[key].number)
        if limit and needed > limit:
            yield f"{name} would need {needed} processes and threads, and {key} allows {limit}"
