"""Reloads and starts PHP-FPM, and waits until its pools answer."""

from __future__ import annotations

import os
import signal
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from tuner.apply.model import ApplyError, Command, FpmService
from tuner.apply.services.addresses import family_of, local_address
from tuner.apply.services.commands import children, processes, require, run, wait_for
from tuner.apply.services.fpm_drain import Drain
from tuner.apply.services.inheritance import take_on
from tuner.host.base import Process
from tuner.model.units import counted

DRAIN_S = 10  # New PHP requests wait this long at most.
READY_S = 60
ANSWER_S = 2
GONE_S = 1.0  # A master that turns into a daemon again has no title for a moment.

_QUESTION = b"\x0f\x00FCGI_MPXS_CONNS"  # FCGI_GET_VALUES: a worker answers, and runs no script.
_GET_VALUES = struct.pack("!BBHHBx", 1, 9, 0, len(_QUESTION), 0) + _QUESTION


class StillBusyError(ApplyError):
    """PHP-FPM was left running as it was."""


def find_master(service: FpmService) -> Process | None:
    titled = {x.pid: x for x in processes() if x.title == service.title and x.uid == service.uid}
    return next((x for x in titled.values() if x.parent_pid not in titled), None)


def reload(service: FpmService, *, may_cut: bool) -> None:
    """By the signal that its unit would send: systemctl can take longer than the workers wait."""
    master = find_master(service)
    if master is None:
        raise ApplyError(f"{service.name} is no longer running")
    answering = [address for address in service.sockets if _answers(address)]
    with ExitStack() as holding:
        drain = None
        try:
            drain = holding.enter_context(closing(Drain(master.pid)))
            obstacle = "" if wait_for(drain.all_parked, DRAIN_S) else _still_busy(drain)
        except OSError as error:
            obstacle = f"tuner cannot see its workers' sockets ({error.strerror or error})"
        if obstacle and not may_cut:
            raise StillBusyError(
                f"{service.name} was not reloaded: {obstacle}. --allow-restart reloads it even so,"
                " which cuts the requests in progress short"
            )
        old = children(master.pid) if obstacle or not drain else drain.workers
        os.kill(master.pid, signal.SIGUSR2)
        if drain:
            drain.see_out()
    wait_for(lambda: not old & children(master.pid), READY_S)
    _wait_until_up(service, answering)


def _still_busy(drain: Drain) -> str:
    if not drain.busy:
        return f"its pools were never all between two requests within {DRAIN_S} s"
    workers = counted(len(drain.busy), "worker")
    return f"{workers} still had a request or an open connection after {DRAIN_S} s"


def restart(service: FpmService, command: Command) -> None:
    if not command:
        raise ApplyError(f"{service.name} is not running, and tuner has no way to start it")
    prepare = partial(take_on, service.traits, service.cgroups)
    require(command, run(command, prepare=None if command[0] == "systemctl" else prepare))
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
