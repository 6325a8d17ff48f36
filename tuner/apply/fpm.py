"""Reloads PHP-FPM without losing a request.

On its own, the master gives its workers `process_control_timeout` to finish, which is no time at
all by default, and the running master's value is the one that counts. So tuner ends the workers
itself: it pauses the master, so that it forks no others, and asks each worker to quit after its
request. New requests wait in the listen queue, which stays open across the reload.
"""

from __future__ import annotations

import os
import re
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tuner.apply.addresses import family_of, local_address
from tuner.apply.commands import PATH, children, processes, require, run, wait_for
from tuner.host.base import Process
from tuner.model.applying import ApplyError, Command, FpmService
from tuner.model.units import counted

DRAIN_S = 10  # New PHP requests wait this long at most.
READY_S = 60
ANSWER_S = 2
GONE_S = 1.0  # A master that turns into a daemon again has no title for a moment.

_QUESTION = b"\x0f\x00FCGI_MPXS_CONNS"  # FCGI_GET_VALUES: a worker answers, and runs no script.
_GET_VALUES = struct.pack("!BBHHBx", 1, 9, 0, len(_QUESTION), 0) + _QUESTION


class StillBusyError(ApplyError):
    """PHP-FPM was left running as it was."""


def title_of(process: Process) -> str:
    return process.title


def find_master(service: FpmService) -> Process | None:
    titled = {x.pid: x for x in processes() if x.title == service.title and x.uid == service.uid}
    return next((x for x in titled.values() if x.parent_pid not in titled), None)


def reload(service: FpmService, command: Command, *, may_cut: bool) -> None:
    master = find_master(service)
    if master is None:
        raise ApplyError(f"{service.name} is no longer running")
    answering = [address for address in service.sockets if _answers(address)]
    with _paused(master.pid) as resume:
        busy = _drain(master.pid)
        if busy and not may_cut:
            raise StillBusyError(
                f"{service.name} was not reloaded: {counted(len(busy), 'worker')} still had a"
                f" request or an open connection after {DRAIN_S} s. Try again, or let"
                " --allow-restart cut them short"
            )
        if command[0] == "systemctl":

            def resume_once_told(process: subprocess.Popen[bytes]) -> None:
                wait_for(lambda: process.poll() is not None or _told(master.pid), READY_S)
                resume()

            require(command, run(command, meanwhile=resume_once_told))
        else:
            os.kill(master.pid, signal.SIGUSR2)
    wait_for(lambda: not busy & children(master.pid), READY_S)
    _wait_until_up(service, answering)


def restart(service: FpmService, command: Command) -> None:
    if not command:
        raise ApplyError(f"{service.name} is not running, and tuner has no way to start it")
    require(command, run(command))
    _wait_until_up(service, [])


def _wait_until_up(service: FpmService, sockets: list[str]) -> None:
    """Only a worker of the new master can answer, since the old ones are gone."""
    silent = [address for address in sockets if not wait_for(_asking(address), GONE_S)]
    if not wait_for(lambda: find_master(service), GONE_S * 3):
        raise ApplyError(f"{service.name} stopped on reading its files")
    if silent:
        raise ApplyError(f"{service.name} no longer answers on {silent[0]}")


def _asking(address: str) -> Callable[[], bool]:
    return lambda: _answers(address)


@contextmanager
def _paused(pid: int) -> Iterator[Callable[[], None]]:
    """A process of its own resumes the master when its pipe closes, even if tuner is killed."""
    script = 'read -r _; kill -CONT "$0"'
    with subprocess.Popen(
        ("/bin/sh", "-c", script, str(pid)),
        env={"PATH": PATH},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as guard:
        assert guard.stdin
        os.kill(pid, signal.SIGSTOP)
        yield guard.stdin.close


def _drain(master: int) -> set[int]:
    """Returns the workers that did not end in time."""
    asked: set[int] = set()

    def none_left() -> bool:
        workers = children(master)
        for pid in workers - asked:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGQUIT)
        asked.update(workers)
        return not workers

    time.sleep(0.05)  # A fork that was under way when the master was paused still completes.
    return set() if wait_for(none_left, DRAIN_S) else children(master)


def _told(pid: int) -> bool:
    """Whether the signal to reload is waiting for the paused master."""
    with suppress(OSError):
        masks = re.findall(r"^ShdPnd:\s*(\w+)", Path(f"/proc/{pid}/status").read_text(), re.M)
        return any(int(mask, 16) >> (signal.SIGUSR2 - 1) & 1 for mask in masks)
    return False


def _answers(listen: str) -> bool:
    """A pool whose workers are all busy takes the connection and keeps it waiting: it is alive."""
    host, _, port = listen.rpartition(":")
    place: str | tuple[str, int]
    if listen.startswith("/"):
        family, place = socket.AF_UNIX, listen
    elif port.isdigit() and (address := local_address(host)):
        family, place = family_of(address), (address, int(port))
    else:
        return False
    with socket.socket(family) as connection:
        connection.settimeout(ANSWER_S)
        try:
            connection.connect(place)
            connection.sendall(_GET_VALUES)
            return bool(connection.recv(8))
        except (socket.timeout, BlockingIOError):
            return True
        except OSError:
            return False
