"""Reloads, stops and starts Apache, and waits until it has really done so."""

from __future__ import annotations

import os
import resource
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tuner.apply.model import ApacheService, ApplyError, Command
from tuner.apply.services.commands import (
    COMMAND_TIMEOUT_S,
    children,
    processes,
    require,
    run,
    wait_for,
)
from tuner.apply.services.inheritance import take_on
from tuner.apply.services.sockets import listening
from tuner.host.base import Process

READY_S = 120  # Thousands of certificates can take a minute to load.
STOP_S = 60
GRACE_S = 5  # What requests in progress get, once a graceful stop has closed the ports.
# After its start command has returned, httpd has this long to show a process.
APPEAR_S = 1.0
# Without a PID file, nothing shows when the files have been read again.
BLIND_RELOAD_S = 2.0
_START_TRIES = 3  # Children of a parent that died can hold its port for a moment.


def find_parent(service: ApacheService) -> Process | None:
    everyone = {process.pid: process for process in processes()}
    if service.pid_file:
        with suppress(OSError, ValueError):
            found = everyone.get(int(Path(service.pid_file).read_text()))
            if found and _program(found.argv) == _program(service.argv):
                return found
        return None
    return next(iter(_tops(service)), None)


def reload(service: ApacheService, command: Command) -> None:
    parent = find_parent(service)
    if parent is None:
        raise ApplyError("Apache is no longer running")
    stamp = _stamp(service)
    old = children(parent.pid)
    require(command, run(command, _environment(service, command)))
    if service.pid_file is None:
        time.sleep(BLIND_RELOAD_S)

    def reloaded() -> bool:
        if parent.pid not in (process.pid for process in processes()):
            raise ApplyError("Apache stopped while it reloaded")
        # httpd writes its PID file once it has read the files and opened its logs and ports.
        return stamp is None or _stamp(service) not in (stamp, None)

    if not wait_for(reloaded, READY_S):
        raise ApplyError(f"Apache did not reload within {READY_S} s")
    # With every slot held by a request in progress, there is no room for a new child yet.
    wait_for(lambda: reloaded() and children(parent.pid) - old, BLIND_RELOAD_S)


def renew_children(service: ApacheService | None) -> None:
    """A graceful reload that begins at once. Only for the files that Apache already runs on."""
    if service and (parent := find_parent(service)):
        os.kill(parent.pid, signal.SIGUSR1)


def restart(service: ApacheService, commands: tuple[Command, ...]) -> None:
    """`commands` are the service manager's one, or a stop and a start."""
    if len(commands) > 1:
        _stop(service, commands[0])
    _start(service, commands[-1])


def revive(service: ApacheService) -> None:
    """Starts an Apache that a failed change has left down."""
    if not service.start:
        raise ApplyError("Apache is not running, and tuner has no way to start it")
    for tries_left in reversed(range(_START_TRIES)):
        if service.start[0] == "systemctl":  # It refuses a unit that has failed too often.
            run(("systemctl", "reset-failed", service.start[-1]))
        try:
            _start(service, service.start)
            return
        except ApplyError:
            if not tries_left:
                raise
            time.sleep(APPEAR_S)


def _stop(service: ApacheService, command: Command) -> None:
    parent = find_parent(service)
    if parent is None:
        return
    # `-k stop` needs files that httpd accepts.
    if run(command, service.env, meanwhile=_hurrying(parent)).status:
        os.kill(parent.pid, signal.SIGTERM)
    if not wait_for(lambda: all(x.pid != parent.pid for x in processes()), STOP_S):
        raise ApplyError(f"Apache did not stop within {STOP_S} s")


def _start(service: ApacheService, command: Command) -> None:
    others = {process.pid for process in processes()}
    prepare = None if command[0] == "systemctl" else lambda: _take_its_place(service)
    hurry = _hurrying(find_parent(service))
    require(command, run(command, _environment(service, command), prepare, hurry))
    appear_by = time.monotonic() + APPEAR_S

    def ready() -> bool:
        parent = find_parent(service)
        if parent:
            return bool(children(parent.pid))
        same = (x for x in processes() if _program(x.argv) == _program(service.argv))
        if time.monotonic() > appear_by and all(x.pid in others for x in same):
            raise ApplyError("Apache stopped as soon as it had started")
        return False

    if not wait_for(ready, READY_S):
        raise ApplyError(f"Apache did not start within {READY_S} s")


def _hurrying(parent: Process | None) -> Callable[[subprocess.Popen[bytes]], None] | None:
    """A unit may stop httpd gracefully: the site is then down until the last download ends."""
    if parent is None or not _has_ports(parent.pid):
        return None

    def hurry(stopping: subprocess.Popen[bytes]) -> None:
        def is_over() -> bool:
            return stopping.poll() is not None or all(x.pid != parent.pid for x in processes())

        closed = wait_for(lambda: is_over() or not _has_ports(parent.pid), COMMAND_TIMEOUT_S)
        if closed and not wait_for(is_over, GRACE_S):
            with suppress(ProcessLookupError):
                os.kill(parent.pid, signal.SIGTERM)

    return hurry


def _has_ports(pid: int) -> bool:
    try:
        return any(not isinstance(each.address, str) for each in listening(pid))
    except OSError:
        return False


def _take_its_place(service: ApacheService) -> None:
    take_on(service.traits, service.cgroups)
    if service.open_files and not service.traits:  # All that an older journal entry knows.
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with suppress(OSError, ValueError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (service.open_files, max(hard, service.open_files))
            )


def _environment(service: ApacheService, command: Command) -> dict[str, str]:
    return {} if command[0] == "systemctl" else service.env


def _tops(service: ApacheService) -> list[Process]:
    """Parents with this command line. The verb is left out: a script may have given another."""
    same = {x.pid: x for x in processes() if _without_verb(x.argv) == _without_verb(service.argv)}
    parents = {process.parent_pid for process in same.values()}
    return [x for x in same.values() if x.pid in parents and x.parent_pid not in same]


def _without_verb(argv: Command) -> Command:
    at = argv.index("-k") if "-k" in argv else len(argv)
    return (*argv[:at], *argv[at + 2 :])


def _program(argv: Command) -> str:
    return os.path.basename(argv[0]) if argv else ""


def _stamp(service: ApacheService) -> tuple[int, int] | None:
    try:
        found = os.stat(service.pid_file or "")
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns
