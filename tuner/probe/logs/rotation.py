"""The files that a log has been written to, and the recent part of them."""

from __future__ import annotations

import posixpath
import re
import shlex
import time
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from tuner.host.base import Host, Stat
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.units import KIB
from tuner.model.unknown import Unknown
from tuner.probe.logs.stream import LogPart

WINDOW_S = 7 * 86400  # A week holds every weekday's peak.

_LEAST_BYTES = 4 * KIB  # For each log in a window. Beyond that, the least recently written go.
_LEAST_LOGS = 10
_GZIP_RATIO = 20  # Logs shrink by about this much, or less.
_LAST_CHARACTER = chr(0x10FFFF)
_PACKED = (".gz", ".bz2", ".xz", ".zst")
_ROTATED = r"(?:[-._]\d[-\d._T:]*)?(?:\.gz|\.bz2|\.xz|\.zst)?"
_WRITERS = re.compile(r"(?:rotatelogs2?|cronolog|tee)(?:\.exe)?")
_OPTIONS_WITH_A_VALUE = ("-L", "-p", "-n", "-S", "-H", "-P", "-z", "-d", "-r", "-s")


class LogFile(NamedTuple):
    path: str
    size_bytes: int
    modified_at: float
    identity: tuple[int, int]

    @property
    def unpacked_bytes(self) -> int:
        return self.size_bytes * (_GZIP_RATIO if self.path.endswith(_PACKED) else 1)


Log = Sequence[LogFile]  # Newest first.


def written_path(servers: VirtualHosts, target: str) -> str | None:
    """Where a log directive's lines end up, perhaps with strftime fields; None if not a file."""
    if "${" in target or target.partition(":")[0].lower() in ("", "syslog", "journald"):
        return None
    if not target.startswith("|"):
        return servers.path(target)
    try:
        words = iter(shlex.split(target.lstrip("|$").replace("\\", "/")))
    except ValueError:
        return None
    if not any(_WRITERS.fullmatch(posixpath.basename(word)) for word in words):
        return None
    for word in words:
        if word in _OPTIONS_WITH_A_VALUE:
            next(words, None)
        elif not word.startswith("-"):
            return servers.path(word)
    return None


class LogFinder:
    """Lists each directory once, however many logs share it."""

    def __init__(self, host: Host, unread: list[Unknown]) -> None:
        self._host = host
        self._unread = unread
        self._names: dict[str, list[str]] = {}
        # Links and other special files, and directories that could not be listed.
        self._doubtful: set[str] = set()

    def files(self, written: str) -> Log:
        """With the rotated ones. An empty file is left out."""
        directory, _, name = written.rpartition("/")
        directories = self._directories(directory)
        paths = [f"{x}/{found}" for x in directories for found in self._like(x, name, _ROTATED)]
        files = {}
        if (written in self._doubtful or directory in self._doubtful) and not self._opens(written):
            paths = [path for path in paths if path != written]
        elif directory in self._doubtful:
            paths = [written]
        for path in paths:
            found = self._host.stat(path)
            if not isinstance(found, Stat) or found.kind != "file":
                continue
            # While logrotate compresses a file, it is there twice.
            if found.size_bytes and path.removesuffix(".gz") not in files:
                files[path] = LogFile(path, found.size_bytes, found.modified_at, found.identity)
        if len(files) < 2:
            return list(files.values())
        distinct = {file.identity: file for file in files.values()}
        return sorted(distinct.values(), key=lambda file: _age(file, written))

    def _opens(self, path: str) -> bool:
        opened = self._host.open_log(path)
        if isinstance(opened, Unknown):
            self._unread.append(opened)
            return False
        if opened is not None:
            opened.close()
        return opened is not None

    def _directories(self, template: str) -> list[str]:
        if "%" not in template:
            return [template]
        parent, _, name = template.rpartition("/")
        return [f"{x}/{found}" for x in self._directories(parent) for found in self._like(x, name)]

    def _like(self, directory: str, template: str, suffix: str = "") -> list[str]:
        if directory not in self._names:
            entries = self._host.list_dir(directory or "/")
            listed = () if isinstance(entries, Unknown) else entries or ()
            self._doubtful.update(f"{directory}/{x.name}" for x in listed if x.kind != "file")
            if isinstance(entries, Unknown):
                self._doubtful.add(directory)
            self._names[directory] = sorted(entry.name for entry in listed)
        names = self._names[directory]
        prefix, percent, rest = template.partition("%")
        start = bisect_left(names, prefix)
        near = names[start : bisect_left(names, prefix + _LAST_CHARACTER, start)]
        if not near:
            return near
        matches = _pattern(percent + rest, suffix).fullmatch
        return [name for name in near if matches(name, len(prefix))]


@lru_cache(maxsize=64)
def _pattern(template: str, suffix: str) -> re.Pattern[str]:
    return re.compile(re.sub("%.", r"[-\\w:]+", re.escape(template)) + suffix)


def _age(file: LogFile, written: str) -> tuple[bool, int, float]:
    """logrotate's numbers tell the order even in a copy that has lost its times."""
    number = re.fullmatch(r"\.(\d{1,3})(?:\.[a-z]\w+)?", file.path.removeprefix(written))
    return file.path != written, int(number[1]) if number else 0, -file.modified_at


def everything(host: Host, log: Log, since: float = 0) -> list[LogPart]:
    return [_part(host, file) for file in reversed(log) if file.modified_at >= since]


def recent(host: Host, logs: Sequence[Log], budget_bytes: int) -> tuple[list[list[LogPart]], bool]:
    """The end of each log, and whether that is all of them.

    Each gets a share in proportion to its size, so that all reach about equally far back.
    """
    written_at = [max((file.modified_at for file in log), default=0.0) for log in logs]
    oldest_at = min(time.time(), max(written_at, default=0.0)) - WINDOW_S
    newest_first = sorted(range(len(logs)), key=lambda n: -written_at[n])
    chosen = set(newest_first[: max(_LEAST_LOGS, budget_bytes // _LEAST_BYTES)])
    fresh = [
        [file for file in log if file.modified_at >= oldest_at] if n in chosen else []
        for n, log in enumerate(logs)
    ]
    sizes = [sum(file.unpacked_bytes for file in log) for log in fresh]
    fraction = budget_bytes / max(1, sum(sizes))
    ends = [
        _end(host, x, max(_LEAST_BYTES, int(n * fraction))) if x else []
        for x, n in zip(fresh, sizes)
    ]
    whole = all(len(x) == len(log) and not (x and x[0].offset) for x, log in zip(ends, logs))
    return ends, whole


def _end(host: Host, log: Log, left_bytes: int) -> list[LogPart]:
    parts: list[LogPart] = []
    for file in log:
        packed = file.path.endswith(_PACKED)
        if left_bytes <= 0 or (packed and parts and file.unpacked_bytes > left_bytes):
            break
        offset = 0 if packed else max(0, file.size_bytes - left_bytes)
        # The limit holds against a file that grows meanwhile, or unpacks beyond all reason.
        parts.insert(0, _part(host, file)._replace(offset=offset, limit_bytes=2 * left_bytes))
        left_bytes -= file.unpacked_bytes
    return parts


def _part(host: Host, file: LogFile) -> LogPart:
    return LogPart(file.path, partial(host.open_log, file.path), file.size_bytes)
