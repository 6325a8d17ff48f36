"""The formats of mod_status and of PHP-FPM's status page."""

from __future__ import annotations

import json
import re
from collections import Counter
from typing import NamedTuple

from tuner.model.unknown import Fact, Unknown

_FIELD = re.compile(r"^([A-Za-z][\w ]*):[ \t]*(.*?)\s*$", re.M)
_NUMBER = re.compile(r"[0-9]{1,20}")
_SCOREBOARD = re.compile(r"[_SRWKDCLGI.]*")


class ServerStatus(NamedTuple):
    busy: int
    idle: int
    scoreboard: dict[str, int]
    accesses: int | None  # None with ExtendedStatus Off.


class PoolStatus(NamedTuple):
    pool: str
    active: int
    idle: int
    queued: int  # Always 0 on a Unix socket.
    accepted: int


def parse_server_status(text: str) -> Fact[ServerStatus]:
    """The answer to `?auto`, from 2.2 or 2.4."""
    fields = dict(_FIELD.findall(text))
    numbers = _numbers(fields)
    board = fields.get("Scoreboard", "")
    # lighttpd's page has the same shape, with BusyServers and letters of its own.
    if not {"BusyWorkers", "IdleWorkers"} <= numbers.keys() or not _SCOREBOARD.fullmatch(board):
        return Unknown("the page is not that of Apache's mod_status")
    busy, idle = numbers["BusyWorkers"], numbers["IdleWorkers"]
    return ServerStatus(busy, idle, dict(Counter(board)), numbers.get("Total Accesses"))


def parse_pool_status(text: str) -> Fact[PoolStatus]:
    """As plain text, or as JSON."""
    try:
        fields = {name: str(value) for name, value in json.loads(text).items()}
    except (ValueError, AttributeError, RecursionError):
        fields = dict(_FIELD.findall(text))
    numbers = _numbers(fields)
    names = ("active processes", "idle processes", "listen queue", "accepted conn")
    if "pool" not in fields or not numbers.keys() >= set(names):
        return Unknown("the page is not PHP-FPM's status")
    return PoolStatus(fields["pool"], *(numbers[name] for name in names))


def _numbers(fields: dict[str, str]) -> dict[str, int]:
    return {name: int(text) for name, text in fields.items() if _NUMBER.fullmatch(text)}
