"""The MPM's directives as one consistent set, which httpd takes without correcting it."""

from __future__ import annotations

import math
from collections.abc import Mapping

from tuner.httpd.semantics.mpm import MPM_DIRECTIVES, hard_limit
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.unknown import known, need

# Past this, larger processes cost less than more of them, and are less often full by chance: an
# event child that is full closes its keep-alive connections.
MANY_PROCESSES = 12
FEWEST_THREADS, USUAL_THREADS, MOST_THREADS = 4, 25, 256
LARGE_THREADS_PER_CHILD = 64  # The most that the default ThreadLimit allows.
DEFAULT_SERVER_LIMIT = 16
MOST_PRESTARTED = 512
FEWEST_PROCESSES = 2  # One must go on serving while another is replaced.
_DERIVED = ("MaxRequestWorkers", "ThreadsPerChild")  # Their pins are applied first.


def _intended(servers: VirtualHosts, name: str) -> int:
    """What the administrator wrote, where httpd lowered it; else what is in effect."""
    setting = servers.main.setting(name)
    written = known(setting.value) or ""
    asked = int(written) if written.isascii() and written.isdigit() and len(written) < 10 else 0
    return max(asked, need(setting.number))


def intended_workers(servers: VirtualHosts) -> int:
    return _intended(servers, "MaxRequestWorkers")


def threads_for(
    servers: VirtualHosts, pins: Mapping[str, str], workers: int, *, parks: bool
) -> int:
    """ThreadsPerChild for this many workers; 1 for prefork.

    A child that `parks` many connections for each thread stays small: it has only so many files.
    """
    mpm = need(servers.config.mpm)
    if mpm == "prefork":
        return 1
    if "ThreadsPerChild" in pins:
        return int(pins["ThreadsPerChild"])
    threads = min(_intended(servers, "ThreadsPerChild"), hard_limit(mpm, "ThreadLimit"))
    if intended_workers(servers) % threads:  # What was written does not add up.
        threads = need(servers.main.setting("ThreadsPerChild").number)
    if threads < FEWEST_THREADS and workers > threads * need(
        servers.main.setting("ServerLimit").number
    ):
        threads = USUAL_THREADS
    if workers <= max(intended_workers(servers), threads * DEFAULT_SERVER_LIMIT * (1 + parks)):
        return threads
    large = LARGE_THREADS_PER_CHILD
    while (
        mpm == "event" and not parks and large < MOST_THREADS and workers > large * MANY_PROCESSES
    ):
        large *= 2
    return max(threads, large)


def wider_threads(servers: VirtualHosts, workers: int, active: int) -> int | None:
    """A ThreadsPerChild with which one event child could serve all `active` connections at once.

    It keeps the worker limit and ThreadLimit. None if there is none, or no need of one.
    """
    main = servers.main
    if servers.config.mpm != "event" or main.setting("KeepAlive").effective != "On":
        return None
    if active < need(main.setting("ThreadsPerChild").number):
        return None
    most = min(need(main.setting("ThreadLimit").number), workers // FEWEST_PROCESSES)
    threads = _divisor(workers, max(1, most))
    return threads if threads > active else None


def mpm_values(
    servers: VirtualHosts,
    pins: Mapping[str, str],
    workers: int,
    threads: int,
    ready: int = 0,
    swing: int = 0,
) -> dict[str, int]:
    """Every directive of the MPM for this many workers, changing as few as possible.

    `ready` is how many workers should not have to be forked when traffic arrives. `swing` is how
    far the number of busy ones should be able to vary without a child being stopped.
    """
    mpm = need(servers.config.mpm)
    values = {name: need(servers.main.setting(name).number) for name in MPM_DIRECTIVES[mpm]}
    low, high = spare_names(mpm)
    workers = int(pins.get("MaxRequestWorkers", workers))
    threads = min(int(pins.get("ThreadsPerChild", threads)) if mpm != "prefork" else 1, workers)
    if mpm != "prefork" and "ThreadLimit" in pins:
        threads = min(threads, int(pins["ThreadLimit"]))
    if "MaxRequestWorkers" in pins and "ThreadsPerChild" not in pins:
        threads = _divisor(workers, threads)
    processes = min(workers // threads, hard_limit(mpm, "ServerLimit"))
    processes = min(processes, int(pins.get("ServerLimit", processes)))
    workers = values["MaxRequestWorkers"] = processes * threads
    if mpm != "prefork":
        values["ThreadsPerChild"] = threads
        values["ThreadLimit"] = max(values["ThreadLimit"], threads)
    if values["ServerLimit"] < processes:
        # On a reload, event's old children keep their slots until their connections end.
        room = processes * 2 if mpm == "event" else processes
        values["ServerLimit"] = min(room, hard_limit(mpm, "ServerLimit"))

    ready = min(ready, workers, MOST_PRESTARTED * threads)
    if values["StartServers"] * threads * 2 < ready:
        values["StartServers"] = math.ceil(ready / threads)
        values[high] = max(values[high], values["StartServers"] * threads)
        if ready // 10 >= 2 * values[low]:  # A smaller step is not worth a line.
            values[low] = ready // 10
    if values[low] > workers // 2:  # Else an idle server logs that it is at its limit.
        values[low] = max(1, workers // 4)
    if swing:
        values[high] = max(values[high], values[low] + threads + swing)
    values.update({x: int(pins[x]) for x in values if x in pins and x not in _DERIVED})
    values["StartServers"] = min(values["StartServers"], processes)
    values[high] = max(values[high], values[low] + (1 if mpm == "prefork" else threads + 1))
    return values


def spare_names(mpm: str) -> tuple[str, str]:
    unit = "Servers" if mpm == "prefork" else "Threads"
    return f"MinSpare{unit}", f"MaxSpare{unit}"


def _divisor(workers: int, threads: int) -> int:
    """The most threads, up to `threads`, that divide a pinned number of workers."""
    return next(count for count in range(threads, 0, -1) if workers % count == 0)
