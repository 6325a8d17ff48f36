"""Carries out one step of an activation."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path

from tuner.apply.model import ApplyError, Services
from tuner.apply.services import apache, fpm
from tuner.apply.services.commands import require, run
from tuner.apply.services.detached import detached
from tuner.host.live import LiveHost
from tuner.model.plan import Action, Step
from tuner.subsystems.base import RunningSystem

_SYSCTLS = Path("/proc/sys")
# Through Linux's newer calls, mount 2.39 cannot take noatime off again, and may not say so.
_OLD_MOUNT_CALL = {"LIBMOUNT_FORCE_MOUNT2": "always"}


def perform(step: Step, services: Services, *, may_cut: bool, revive: bool = False) -> None:
    """`may_cut` allows ending PHP requests in progress; `revive`, starting what is down."""
    if step.action is Action.SYSCTL and _SYSCTLS.is_dir():
        for command in step.commands:  # Containers often lack the sysctl program.
            key, _, value = command[-1].partition("=")
            _path_of(key).write_text(f"{value}\n")
    elif step.action in (Action.RELOAD, Action.RESTART):
        detached(partial(_activate_apache, step, services, revive))
    elif step.action in (Action.RELOAD_FPM, Action.RESTART_FPM):
        detached(partial(_activate_fpm, step, services, may_cut, revive))
    elif step.action in (Action.START_FPM, Action.STOP_FPM):
        detached(partial(_switch_fpm, step, services))
    else:
        for command in step.commands:
            require(command, run(command, _OLD_MOUNT_CALL if step.action is Action.REMOUNT else {}))


def _activate_apache(step: Step, services: Services, revive: bool) -> None:
    assert services.apache
    if revive and apache.find_parent(services.apache) is None:
        apache.revive(services.apache)
    elif step.action is Action.RELOAD:
        apache.reload(services.apache, step.commands[0])
    else:
        apache.restart(services.apache, step.commands)


def _activate_fpm(step: Step, services: Services, may_cut: bool, revive: bool) -> None:
    service = next(each for each in services.fpms if each.name == step.subject)
    if revive and fpm.find_master(service) is None:
        fpm.restart(service, service.start)
    elif step.action is Action.RELOAD_FPM:
        fpm.reload(service, partial(apache.renew_children, services.apache), may_cut=may_cut)
    else:
        fpm.restart(service, step.commands[0])


def _switch_fpm(step: Step, services: Services) -> None:
    service = next(x for x in (*services.fpms, *services.stopped_fpms) if x.name == step.subject)
    if step.action is Action.STOP_FPM:
        fpm.stop(service, step.commands[0])
    elif fpm.find_master(service):  # Somebody has started it since the plan was made.
        fpm.reload(service, lambda: None, may_cut=True)
    else:
        fpm.start(service)


def this_system() -> RunningSystem:
    return RunningSystem(LiveHost(), _live_sysctl)


def _live_sysctl(key: str) -> str | None:
    try:
        if _SYSCTLS.is_dir():
            return " ".join(_path_of(key).read_text().split())
        status, output = run(("sysctl", "-n", key))
    except (OSError, ApplyError):
        return None
    return None if status else " ".join(output.split())


def may_set_sysctl(key: str) -> bool:
    return os.access(_path_of(key), os.W_OK) if _SYSCTLS.is_dir() else os.geteuid() == 0


def _path_of(key: str) -> Path:
    return _SYSCTLS.joinpath(*key.split("."))
