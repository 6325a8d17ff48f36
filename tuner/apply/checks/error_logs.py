"""Finds the failures that the servers logged during a change, and had not logged before it."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from tuner.host.base import decode
from tuner.httpd.semantics.log_format import CLIENT_MARK

LOOK_BACK_BYTES = 256 * 1024
MAX_NEW_BYTES = 4 * 1024 * 1024

_FAILURE = re.compile(
    r"[\[:](emerg|alert|crit)\]"
    r"|AH000(51|52|60)|AH00(159|283|481)|AH031(04|42)"  # A process crashed, or could not be made.
    r"|AH00072"  # A port could not be opened.
    r"|\] (ERROR|ALERT): "  # PHP-FPM.
)
_PREFIX = re.compile(r"^(\[[^\]]*\] )+")
_CODE = re.compile(r"AH\d{5}")


class LogPosition(NamedTuple):
    path: str
    size_bytes: int
    known: frozenset[str]


def mark(paths: Iterable[str]) -> list[LogPosition]:
    marks = []
    for path in paths:
        size_bytes = 0
        with suppress(OSError):
            size_bytes = os.stat(path).st_size
        earlier = _failures(path, max(0, size_bytes - LOOK_BACK_BYTES))
        marks.append(LogPosition(path, size_bytes, frozenset(map(_kind, earlier))))
    return marks


def readable(marks: Iterable[LogPosition]) -> list[str]:
    """A log that goes to a program, a device or syslog shows tuner nothing."""
    return [x.path for x in marks if os.path.isfile(x.path) and os.access(x.path, os.R_OK)]


def new_failures(marks: Iterable[LogPosition]) -> list[str]:
    found: dict[str, str] = {}
    for each in marks:
        for line in _failures(each.path, each.size_bytes):
            if _kind(line) not in each.known:
                found.setdefault(_kind(line), f"{each.path}: {_PREFIX.sub('', line)}")
    return list(found.values())


def _failures(path: str, offset: int) -> Iterator[str]:
    """Lines about one client's request are left out: any visitor can cause those."""
    with suppress(OSError):
        if not stat.S_ISREG(os.stat(path).st_mode):
            return
        with open(path, "rb") as log:
            log.seek(offset)
            lines = decode(log.read(MAX_NEW_BYTES)).splitlines()
        yield from (x for x in lines if _FAILURE.search(x) and not re.search(CLIENT_MARK, x))


def _kind(line: str) -> str:
    code = _CODE.search(line)
    return code[0] if code else re.sub(r"^\[[^\]]*\]|\d+", "", line)
