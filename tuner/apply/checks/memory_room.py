"""Keeps tuner's own requests and programs from being what a full server is killed for.

After a peak there are many idle workers. Each request reaches another of them, which grows and
stays so. Both prefork and PHP-FPM end a spare worker every second, so waiting makes room.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tuner.apply.model import ApplyError
from tuner.host.live import LiveHost
from tuner.model.facts import Facts
from tuner.model.units import MIB, format_size
from tuner.model.unknown import known
from tuner.probe.system.free_memory import free_bytes, limited_cgroups

AT_ONCE = 4  # Requests, where there is plenty of room.
SLACK_BYTES = 32 * MIB  # For the database's side of a request, and the code that is running.
LEAST_PAGE_BYTES = 32 * MIB  # Assumed: the workers that ran PHP's pages may have ended.
FPM_START_BYTES = 32 * MIB  # A master and its first, idle children.
STALLED_S = 8  # For this long, no worker has ended.
MOST_WAIT_S = 120  # In all.
_POLL_S = 0.1


class MemoryShortError(ApplyError):
    """There is no room, and none is coming."""


class MemoryRoom:
    """Without arguments, there is always room."""

    def __init__(
        self,
        free: Callable[[], int | None] = lambda: None,
        worker_bytes: int = 0,
        say: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._free, self._worker_bytes, self._say = free, worker_bytes, say
        self._alone = threading.Lock()
        self._waited_s, self._has_stalled = 0.0, False

    @contextmanager
    def for_a_request(self, *, or_fail: bool) -> Iterator[None]:
        """Where memory is short, requests take turns."""
        if self._lack_bytes(self._worker_bytes * AT_ONCE * 2) <= 0:
            yield
            return
        with self._alone:
            self.wait(self._worker_bytes, or_fail=or_fail)
            yield

    def wait(self, size_bytes: int, *, or_fail: bool) -> None:
        """For as long as room is coming."""
        least, quiet_s = self._lack_bytes(size_bytes), STALLED_S if self._has_stalled else 0.0
        if least > 0 and not self._waited_s:
            self._say("Memory is nearly full, so tuner waits for idle workers to end.")
        while least > 0 and quiet_s < STALLED_S and self._waited_s < MOST_WAIT_S:
            time.sleep(_POLL_S)
            self._waited_s, quiet_s = self._waited_s + _POLL_S, quiet_s + _POLL_S
            if (lack := self._lack_bytes(size_bytes)) <= max(0, least - MIB):
                least, quiet_s = lack, 0
        self._has_stalled = least > 0
        if least > 0 and or_fail:
            raise MemoryShortError(
                f"only {format_size(self._free() or 0)} of memory is free, so checking this change"
                " could get a process killed. Try again after the peak, or first apply the plan"
                " without --risky and --with"
            )

    def _lack_bytes(self, size_bytes: int) -> int:
        free = self._free()
        return 0 if free is None else size_bytes + SLACK_BYTES - free


def room_of(facts: Facts, say: Callable[[str], None]) -> MemoryRoom:
    """Under every limit that holds one of this machine's running servers."""
    apache = facts.apache.service
    pools = list(filter(None, (known(fpm.service) for fpm in facts.fpms)))
    limits: dict[str, int] = {}
    for service in filter(None, (apache, *pools)):
        limits |= limited_cgroups(LiveHost(), service.parent.pid)
    forks = apache and facts.apache.running.get("MPM") == "prefork"
    workers = [
        x for each in (*pools, *([apache] if apache and forks else ())) for x in each.children
    ]
    # A request may take what the others took at their largest. One alone may be a freak.
    sizes = sorted(
        x.peak_rss_bytes - x.rss_bytes + (known(x.private_bytes) or x.anon_bytes) for x in workers
    )
    runs_php = bool(pools) or facts.apache.config.has_mod_php
    worker_bytes = max((*(sizes[:-1] if sizes[3:] else sizes), LEAST_PAGE_BYTES * runs_php))
    return MemoryRoom(lambda: free_bytes(LiveHost(), limits, with_swap=True), worker_bytes, say)
