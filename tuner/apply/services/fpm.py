"""Reloads and starts PHP-FPM, and waits until its pools answer."""

from __future__ import annotations

import os
import signal
import socket
import struct
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from tuner.apply.model import ApplyError, Command, FpmService
from tuner.apply.services.addresses import family_of, local_address
from tuner.apply.services.commands import children, processes, require, run, wait_for
from tuner.apply.services.fpm_drain import Drain, pools_of
from tuner.apply.services.inheritance import take_on
from tuner.apply.services.sockets import Listening, accepted
from tuner.host.base import Process
from tuner.model.units import counted

SHORT_HOLD_S, LONG_HOLD_S = 4, 20  # How long new PHP requests wait, at the first and the last try.
OUTLAST_S = (
    30  # Between two tries, for the requests that outlasted the first. None waits meanwhile.
)
HURRIED_HOLD_S = 10  # The only try, where requests may be cut short.
MAX_ASKED_POOLS = 20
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


def reload(service: FpmService, release: Callable[[], None], *, may_cut: bool) -> None:
    """By the signal that its unit would send: systemctl can take longer than the workers wait.

    `release` has the web server close the connections that it keeps, each after its request.
    """
    master = find_master(service)
    if master is None:
        raise ApplyError(f"{service.name} is no longer running")
    answering = [address for address in service.sockets[:MAX_ASKED_POOLS] if _answers(address)]
    try:
        old, obstacle = _reload_between_requests(service, master.pid, release, hurry=may_cut)
    except OSError as error:
        old, obstacle = set(), _unseen(error)
    if obstacle and not may_cut:
        raise StillBusyError(_not_reloaded(service, "was not", obstacle))
    if obstacle:
        old = children(master.pid)
        os.kill(master.pid, signal.SIGUSR2)
    wait_for(lambda: not old & children(master.pid), READY_S)
    _wait_until_up(service, answering)


def refuse_a_blind_reload(service: FpmService) -> None:
    if master := find_master(service):
        try:
            pools_of(master.pid, service.sockets)
        except OSError as error:
            raise ApplyError(_not_reloaded(service, "cannot be", _unseen(error))) from None


def _reload_between_requests(
    service: FpmService, master: int, release: Callable[[], None], *, hurry: bool
) -> tuple[set[int], str]:
    """The workers that the reload ends, or what kept it from being sent."""
    pools = pools_of(master, service.sockets)
    # A request that waited for the long hold must still have the time to run.
    long_s = max(SHORT_HOLD_S, min(LONG_HOLD_S, (service.proxy_timeout_s or READY_S) // 3))
    # A kept connection can slip in as Apache reloads, so that gets one more try.
    holds = [*[SHORT_HOLD_S] * (2 if service.kept_by_apache else 1), long_s]
    outlasting: set[int] = set()
    for hold_s in [min(long_s, HURRIED_HOLD_S)] if hurry else holds:
        if not wait_for(partial(_have_ended, outlasting, pools), OUTLAST_S):
            return set(), f"a request or an open connection was still there after {OUTLAST_S} s"
        with closing(Drain(master, pools, hold_s)) as drain:
            if drain.in_progress and service.kept_by_apache:
                release()
            if wait_for(drain.all_parked, hold_s):
                os.kill(master, signal.SIGUSR2)
                drain.see_out()
                return drain.workers, ""
            outlasting = drain.in_progress
    if not drain.busy_count:
        return set(), f"its pools were never all between two requests within {hold_s} s"
    workers = counted(drain.busy_count, "worker")
    return set(), f"{workers} still had a request or an open connection after {hold_s} s"


def _have_ended(connections: set[int], pools: Sequence[Listening]) -> bool:
    return not connections or not any(connections & x for x in accepted(pools).values())


def _unseen(error: OSError) -> str:
    return f"tuner cannot see its sockets ({error.strerror or error})"


def _not_reloaded(service: FpmService, verb: str, obstacle: str) -> str:
    return (
        f"{service.name} {verb} reloaded: {obstacle}. --allow-restart reloads it even so, which"
        " cuts the requests in progress short"
    )


def restart(service: FpmService, command: Command) -> None:
    if not command:
        raise ApplyError(f"{service.name} is not running, and tuner has no way to start it")
    prepare = partial(take_on, service.traits, service.cgroups)
    require(command, run(command, prepare=None if command[0] == "systemctl" else prepare))
    _wait_until_up(service, [])


def start(service: FpmService) -> None:
    restart(service, service.start)
    _wait_until_up(service, list(service.sockets[:MAX_ASKED_POOLS]))


def stop(service: FpmService, command: Command) -> None:
    """Without systemd, by the signals that its init script would send."""
    if command[0] == "systemctl":
        require(command, run(command))
        return
    for number in (signal.SIGQUIT, signal.SIGTERM):
        if master := find_master(service):
            os.kill(master.pid, number)
        if wait_for(lambda: find_master(service) is None, HURRIED_HOLD_S):
            return
    raise ApplyError(f"{service.name} did not stop")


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
