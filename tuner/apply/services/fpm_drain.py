"""Brings all of a PHP-FPM's workers between two requests at once, without a signal.

A reload signals every worker, which kills its request or, with `process_control_timeout`, still
ends a `sleep` or a wait on a socket early. So tuner first queues one silent connection for each
worker. A worker that accepts it is parked: it waits for a first byte, and has no request. The
master counts it as idle, and so forks no other. New requests wait in the listen queue, which stays
open across the reload. After five silent seconds, the worker hangs up by itself and goes back to
work (`fcgi_accept_request` in PHP's main/fastcgi.c).
"""

from __future__ import annotations

import resource
import socket
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.apply.services.addresses import family_of, local_address
from tuner.apply.services.commands import children, wait_for
from tuner.apply.services.sockets import Address, Listening, far_end, held_by, listening

PHP_HANGS_UP_S = 5.0
_MARGIN_S = 1.0  # For the master to get the signal and pass it on, on a busy machine.
_FULL_SHARE = 0.8  # Of a listen queue. Once it overflows, Apache answers 503.
_HIDDEN_LOOKS = 20
_REFUSALS = 5  # Beyond one for each worker: listen.allowed_clients turns tuner away.


@dataclass
class _Silent:
    """A connection on which nothing is ever sent."""

    connection: socket.socket
    pool: int  # The inode of the socket that the pool listens on.
    queued_at: float  # When it was last seen in the queue: no worker has waited on it for longer.
    inode: int = 0  # Of the worker's end, once it is accepted.


class Drain:
    """Holds the workers until it is closed. Raises OSError where it cannot see their sockets."""

    def __init__(self, master: int) -> None:
        self._master = master
        self._silent: list[_Silent] = []
        self._turned_away: Counter[int] = Counter()
        self._hidden: Counter[int] = Counter()
        self.workers: set[int] = set()
        self._pools = {pool.inode for pool in listening(master)}
        self.busy: set[int] = set()  # The workers that were not parked at the last look.
        if not self._pools:
            raise OSError("the kernel does not list them")
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    def all_parked(self) -> bool:
        """Takes one look, and queues what is missing. If true, the reload must follow at once."""
        held, before = self._look(), self.workers
        self.workers = set(held)
        self._queue(held)
        settled = self.workers == before == children(self._master) and _sleeps(self._master)
        since = time.monotonic() - (PHP_HANGS_UP_S - _MARGIN_S)
        ends = {x.inode for x in self._silent if x.queued_at > since}
        self.busy = {pid for pid, inodes in held.items() if not inodes & ends}
        # An ondemand pool without an idle worker would fork one for the next request.
        covered = {x.pool for x in self._silent if x.inode} == self._pools
        return settled and covered and not self.busy

    def see_out(self) -> None:
        """After the signal to reload: a worker let go any sooner would take another request."""

        def none_parked() -> bool:
            self._look()
            return not any(x.inode for x in self._silent)

        with suppress(OSError):  # A process that is ending may refuse a look.
            wait_for(none_parked, PHP_HANGS_UP_S)

    def close(self) -> None:
        for each in list(self._silent):
            self._drop(each)

    def _look(self) -> dict[int, set[int]]:
        """The sockets of each worker. Drops the connections that have served their purpose."""
        for each in list(self._silent):
            now = time.monotonic()
            if _is_hung_up(each.connection):
                self._turned_away[each.pool] += not each.inode
                self._drop(each)
            elif not each.inode:
                with suppress(OSError):  # It is still connecting.
                    each.inode = far_end(each.connection)
                each.queued_at = each.queued_at if each.inode else now
        held = {pid: self._held_by(pid) for pid in children(self._master)}
        # A worker that the master has told to quit closes the pool's socket. It must be let go:
        # the master kills a spare worker that lingers, and forks another.
        quitting = {x for inodes in held.values() if not inodes & self._pools for x in inodes}
        for each in [x for x in self._silent if x.inode in quitting]:
            self._drop(each)
            held = {pid: inodes - {each.inode} for pid, inodes in held.items()}
        return held

    def _held_by(self, worker: int) -> set[int]:
        try:
            return held_by(worker)
        except PermissionError:  # Also what a worker that is just ending gives.
            self._hidden[worker] += 1
            if self._hidden[worker] > _HIDDEN_LOOKS:
                raise
            return set()

    def _queue(self, held: dict[int, set[int]]) -> None:
        # A worker that was forked a moment ago still has the sockets of all pools.
        own = (inodes & self._pools for inodes in held.values())
        workers = Counter(pool for pools in own if len(pools) == 1 for pool in pools)
        for pool in listening(self._master):
            ours = [x for x in self._silent if x.pool == pool.inode]
            wanted = max(workers[pool.inode], 1)
            if pool.waiting > pool.backlog * _FULL_SHARE:
                for each in ours:
                    self._drop(each)
            elif self._turned_away[pool.inode] <= wanted + _REFUSALS:
                room = int(pool.backlog * _FULL_SHARE) - pool.waiting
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


def _way_to(address: Address) -> tuple[socket.AddressFamily, Address]:
    if isinstance(address, str):
        return socket.AF_UNIX, address
    host, port = address
    # PHP-FPM's [::] takes IPv4 too, and listen.allowed_clients mostly names 127.0.0.1 alone.
    local = local_address("" if host == "::" else host.removeprefix("::ffff:"))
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
