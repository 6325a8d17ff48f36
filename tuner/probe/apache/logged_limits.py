"""The running limits that a reload cannot change, as the end of the error log shows them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tuner.host.base import Host
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.units import MIB
from tuner.model.unknown import known
from tuner.probe.logs.clock import local_zone
from tuner.probe.logs.messages import is_about_a_client, time_of
from tuner.probe.logs.rotation import LogFinder, recent, written_path
from tuner.probe.logs.sources import main_error_log
from tuner.probe.logs.stream import LogReading

TAIL_BYTES = MIB
# Start times are whole clock ticks after a boot time that the kernel gives in whole seconds.
CLOCK_SLACK_S = 2.0

_LOADED, _STOPPED = b"resuming normal operations", b"shutting down"
_WORDS = re.compile(b"|".join((_LOADED, _STOPPED, b"allowed during restart", b"decreasing to")))
_KEPT = re.compile(rb"changing (\w+Limit) to \d+ from original value of (\d{1,9}) not allowed")
_CUT = re.compile(
    rb"(MaxRequestWorkers|ThreadsPerChild) of \d+ (?:exceeds|would require) "
    rb"[\w ,-]*?(\d{1,9})(?:, decreasing to match)?\s*$"
)
_PID = re.compile(rb"\[pid (\d+)")
_HIDES_WARNINGS = re.compile(r"(?:^|\s|mpm\S*:)(?:error|crit|alert|emerg)\b", re.I)


class LoggedLimits(NamedTuple):
    values: dict[str, str]
    complete: bool = False  # It shows the last load, so no warning means that nothing was refused.


def logged_limits(
    host: Host, servers: VirtualHosts, pids: Collection[str], started_at: float
) -> LoggedLimits:
    """`pids` are the parent's, in each namespace."""
    zone = local_zone(host)
    kept: dict[str, str] = {}  # These hold until a stop, and the others until the next load.
    loading: dict[str, str] = {}
    loaded: dict[str, str] | None = None
    for line in _lines(host, servers):
        pid, at = _PID.search(line), time_of(line, zone)
        if pid and pid[1].decode() not in pids:
            continue
        if (at is None and not pid) or (at and at < started_at - CLOCK_SLACK_S):
            continue
        if found := _KEPT.search(line):
            kept[found[1].decode()] = found[2].decode()
        elif found := _CUT.search(line):
            loading[found[1].decode()] = found[2].decode()
        elif _LOADED in line:
            loaded, loading = loading, {}
        elif _STOPPED in line and b"caught SIG" in line:
            kept, loading, loaded = {}, {}, None
    level = known(servers.main.setting("LogLevel").effective)
    warns = level is not None and not _HIDES_WARNINGS.search(level)
    return LoggedLimits({**kept, **(loaded or {})}, warns and loaded is not None)


def _lines(host: Host, servers: VirtualHosts) -> Iterator[bytes]:
    """Only those of interest, and none that a client can have put words in."""
    path = written_path(servers, main_error_log(servers))
    if path is None:
        return
    ends, _ = recent(host, [LogFinder(host, []).files(path)], TAIL_BYTES)
    for part in ends[0]:
        for lines in LogReading().lines(part):
            yield from (x for x in lines if _WORDS.search(x) and not is_about_a_client(x))
