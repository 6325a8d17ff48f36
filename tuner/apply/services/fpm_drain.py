"""Brings all of a PHP-FPM's workers between two requests at once, without a signal.

A reload signals every worker, which kills its request or, with `process_control_timeout`, still
ends a `sleep` or a wait on a socket early. So tuner first queues silent connections. A worker that
accepts one is parked: it waits for a first byte, and has no request. The master counts it as idle,
and so forks no other. A worker has one connection at a time, so all are parked when as many silent
connections are accepted as there are workers. That shows without CAP_SYS_PTRACE.

New requests wait in the listen queue, which stays open across the reload. After five silent seconds
a worker hangs up by itself (`fcgi_accept_request` in PHP's main/fastcgi.c). So the workers move on
to fresh connections in turns, and those of all turns are queued at once, ahead of the new requests.
"""

from __future__ import annotations

import math
import resource
import socket
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.apply.services.addresses import family_of, local_address
from tuner.apply.services.commands import children, wait_for
from tuner.apply.services.sockets import Address, Listening, accepted, far_end, held_by, listeners

_FRESH_S = 4.0  # A second less than PHP waits, for the master to get the signal and pass it on.
_TURN_S = 3.0
# The master tells a spare worker to quit, and kills it a second later if it lingers. Where tuner
# cannot see which worker that is, it lets all of them go sooner than that.
_QUICK_TURN_S = 0.5
_LOOKS_PER_TURN = 3  # However slow the machine: it takes two to see that all are parked.
_SIGNALLED_S = 0.5
_OWN_SHARE, _FULL_SHARE = 0.5, 0.8  # Of a listen queue. Once it overflows, Apache answers 503.
_REFUSALS = 20  # listen.allowed_clients turns tuner away.


@dataclass(eq=False)
class _Silent:
    """A connection on which nothing is ever sent."""

    connection: socket.socket
    pool: int  # The inode of the socket that the pool listens on.
    queued_at: float  # When it was last seen in the queue: no worker has waited on it for longer.
    inode: int = 0  # Of the worker's end, once it is accepted.


def pools_of(master: int, listens: Sequence[str]) -> list[Listening]:
    """By the pools' `listen` where the master's sockets are hidden. Raises OSError."""
    try:
        held = held_by(master)
        pools = [each for each in listeners() if each.inode in held]
    except PermissionError:
        pools = [each for each in listeners() if any(_is_at(each.address, x) for x in listens)]
    if not pools:
        raise OSError("the kernel does not list them")
    return pools


class Drain:
    """Holds the workers for about `hold_s`, or until it is closed."""

    def __init__(self, master: int, pools: Sequence[Listening], hold_s: float) -> None:
        self._master, self._hold_s = master, hold_s
        self._pools = {pool.inode for pool in pools}
        self._silent: list[_Silent] = []
        self._turned_away: Counter[int] = Counter()
        self._turned_at, self._looks = time.monotonic(), 0
        self._turn_s = _TURN_S
        self.workers = children(master)
        self.busy_count = 0  # The workers that were not parked at the last look.
        held = self._held()
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        found = accepted(pools)
        self.in_progress = {inode for inodes in found.values() for inode in inodes}
        self._sizes = {  # At least, in workers.
            pool: max(len(inodes), sum(pool in sockets for sockets in held))
            for pool, inodes in found.items()
        }
        self._queue()

    def all_parked(self) -> bool:
        """Takes one look, and queues what is missing. If true, the reload must follow at once."""
        # Accepted at the look before: a worker also accepts a connection that it then turns away.
        taken = [x for x in self._silent if x.inode]
        before, self.workers = self.workers, children(self._master)
        quitting = self._quitting()
        self._look()
        for each in [x for x in self._silent if x.inode in quitting]:
            self._drop(each)
        settled = self.workers == before == children(self._master) and _sleeps(self._master)
        since, left = time.monotonic() - _FRESH_S, set(self._silent)
        parked = [x for x in taken if x in left and x.queued_at > since]
        self.busy_count = max(0, len(self.workers) - sum(bool(x.inode) for x in self._silent))
        # An ondemand pool without an idle worker would fork one for the next request.
        covered = {x.pool for x in parked} == self._pools
        if settled and covered and len(parked) == len(self.workers):
            return True
        self._queue()
        self._take_turns()
        return False

    def see_out(self) -> None:
        """After the signal to reload: a worker let go before the master has passed it on would
        take another request."""
        parked = [x.connection for x in self._silent if x.inode]
        with suppress(OSError):  # The master may have made way for a new one already.
            wait_for(lambda: _sleeps(self._master), _FRESH_S)
        wait_for(lambda: all(map(_is_hung_up, parked)), _SIGNALLED_S)

    def close(self) -> None:
        while self._silent:
            self._silent.pop().connection.close()

    def _look(self) -> None:
        for each in list(self._silent):
            now = time.monotonic()
            if _is_hung_up(each.connection):
                self._turned_away[each.pool] += not each.inode
                self._drop(each)
            elif not each.inode:
                with suppress(OSError):  # It is still connecting.
                    each.inode = far_end(each.connection)
                each.queued_at = each.queued_at if each.inode else now

    def _held(self) -> list[set[int]]:
        """The sockets of each worker that shows them."""
        held = []
        for worker in self.workers:
            with suppress(PermissionError):  # Also what a worker that is just ending gives.
                held.append(held_by(worker))
        self._turn_s = _TURN_S if held or not self.workers else _QUICK_TURN_S
        return held

    def _quitting(self) -> set[int]:
        """The sockets of the workers that were told to quit, and so have closed their pool's."""
        return {inode for inodes in self._held() if not inodes & self._pools for inode in inodes}

    def _take_turns(self) -> None:
        self._looks += 1
        if self._looks >= _LOOKS_PER_TURN and time.monotonic() > self._turned_at + self._turn_s:
            self._turned_at, self._looks = time.monotonic(), 0
            for each in [x for x in self._silent if x.inode]:
                self._drop(each)

    def _queue(self) -> None:
        turns = math.ceil(self._hold_s / self._turn_s) + 1
        # These may be any pool's. With too few connections ahead of it, a new request would start
        # in the middle of the hold.
        unplaced = max(0, len(self.workers) - sum(self._sizes.values()))
        for pool in (x for x in listeners() if x.inode in self._pools):
            ours = [x for x in self._silent if x.pool == pool.inode]
            size = max(self._sizes[pool.inode], sum(bool(x.inode) for x in ours))
            self._sizes[pool.inode] = size
            if pool.waiting > pool.backlog * _FULL_SHARE:
                for each in ours:
                    self._drop(each)
            elif self._turned_away[pool.inode] <= size + _REFUSALS:
                # One at first: an empty ondemand pool would fork a worker for each.
                wanted = (size + unplaced) * turns if size else 1
                room = math.ceil(pool.backlog * _OWN_SHARE) - pool.waiting
                for _ in range(min(wanted - len(ours), room)):
                    self._connect(pool)

    def _connect(self, pool: Listening) -> None:
        family, address = _way_to(pool.address)
        connection, now = socket.socket(family), time.monotonic()
        connection.setblocking(False)
        connection.connect_ex(address)  # A failure shows at the next look.
        self._silent.append(_Silent(connection, pool.inode, now))

    def _drop(self, each: _Silent) -> None:
        each.connection.close()
        self._silent.remove(each)


def _is_at(address: Address, listen: str) -> bool:
    if isinstance(address, str):
        return address == listen
    host, _, port = listen.rpartition(":")
    return port == str(address[1]) and _local(host.strip("[]")) == _local(address[0])


def _local(host: str) -> str | None:
    """PHP-FPM's [::] takes IPv4 too, and listen.allowed_clients mostly names 127.0.0.1 alone."""
    return local_address("" if host == "::" else host.removeprefix("::ffff:"))


def _way_to(address: Address) -> tuple[socket.AddressFamily, Address]:
    if isinstance(address, str):
        return socket.AF_UNIX, address
    host, port = address
    local = _local(host)
    if local is None:
        raise OSError(f"{host} is not an address of this machine")
    return family_of(local), (local, port)


def _is_hung_up(connection: socket.socket) -> bool:
    try:
        return not connection.recv(1)
    except OSError as error:
        return not isinstance(error, BlockingIOError)


def _sleeps(pid: int) -> bool:
    """A master that is awake may be about to fork."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "S"
