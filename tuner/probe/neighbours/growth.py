"""What the readers of neighbouring services are given, and what they answer."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple, Optional

from tuner.host.base import Host
from tuner.model.setting import Origin, Setting, Shadowed
from tuner.model.units import KIB, format_size
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.textfiles import glob, last_wins, read_config, split_lines

_MAX_FILES = 20_000  # nginx on a large shared host has one for each site.
_MAX_DEPTH = 10  # As MySQL and PostgreSQL.
_SIZE = r"(?i)([0-9]{1,20}(?:\.[0-9]{1,9})?) ?(?:([kmgt])b?|(b))?"


@dataclass(frozen=True)
class NeighbourInstance:
    """One copy of a service. Its arguments and environment can hold passwords."""

    host: Host  # Its own files, which for a container are not Apache's.
    memory_bytes: Fact[int]  # What it sees as the machine's memory.
    argv: tuple[str, ...] = field(default=(), repr=False)  # Empty in a copied tree.
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    directory: str = "/"
    binary: str = ""
    unit: Optional[str] = None
    config: str = ""  # In a copied tree, the file that gave it away.
    used_bytes: int = 0


class Growth(NamedTuple):
    size_bytes: Fact[Optional[int]]  # None if unbounded.
    arithmetic: str = ""
    max_connections: Optional[Setting] = None
    name: str = ""  # Where the files know better than the process's name.
    connection_bytes: int = 0
    largest_buffer: Optional[Setting] = None
    doubt: str = ""


@dataclass
class NeighbourSettings:
    """A service's settings, of which only numbers leave for the facts."""

    host: Host
    lines: dict[str, list[tuple[str, Optional[Origin]]]] = field(default_factory=dict, repr=False)
    files: list[str] = field(default_factory=list)
    unread: list[Unknown] = field(default_factory=list)
    _open: list[str] = field(default_factory=list)

    def read(self, path: str, handle: Callable[[str, Origin], None]) -> None:
        """Pass on each line that is not blank or a `#` comment; `handle` may read includes."""
        if path in self._open or len(self._open) > _MAX_DEPTH or len(self.files) >= _MAX_FILES:
            self.unread.append(Unknown(f"{path}: includes loop, or there are too many"))
        elif (text := read_config(self.host, path, self.unread)) is not None:
            self.files.append(path)
            self._open.append(path)
            for number, line in enumerate(map(str.strip, split_lines(text)), 1):
                if line and line[0] != "#":
                    handle(line, Origin(path, number))
            self._open.pop()

    def include(self, pattern: str, beside: str, handle: Callable[[str, Origin], None]) -> None:
        for path in glob(
            self.host, posixpath.join(posixpath.dirname(beside), pattern), self.unread
        ):
            self.read(path, handle)

    def add(self, key: str, text: str, origin: Optional[Origin] = None) -> None:
        self.lines.setdefault(key, []).append((text, origin))

    def text(self, key: str, default: str = "") -> str:
        return self.lines[key][-1][0] if key in self.lines else default

    def size(self, key: str, default: int, unit_bytes: int = 1) -> int:
        """A value that is no size is noted in `unread`, since the default would be a guess."""
        if key not in self.lines:
            return default
        text, origin = self.lines[key][-1]
        size = size_bytes(text, unit_bytes)
        if size is None:
            self.unread.append(Unknown(f"{origin or 'the command line'}: {key} is not a number"))
        return default if size is None else size

    def count(self, key: str, default: int) -> Setting:
        number = str(self.size(key, default))
        lines = self.lines.get(key, [])
        if lines and lines[-1][1] is None:
            return Setting(key, number, number)
        written = [
            Shadowed(t, origin) for t, origin in lines if origin and size_bytes(t) is not None
        ]
        return last_wins(key, written, number)


def size_bytes(text: str, unit_bytes: int = 1) -> Optional[int]:
    """`512`, `64k`, `128MB` or `1.5G`, in binary units; a bare number counts `unit_bytes`."""
    match = re.fullmatch(_SIZE, text.strip())
    if match is None:
        return None
    factor = (
        KIB ** ("kmgt".index(match[2].lower()) + 1) if match[2] else 1 if match[3] else unit_bytes
    )
    return int(Decimal(match[1]) * factor)


def total(
    parts: Iterable[tuple[str, int]], max_connections: Optional[Setting] = None, each_bytes: int = 0
) -> Growth:
    """Add up named sizes, and `each_bytes` for every connection."""
    count = known(max_connections.number) if max_connections else None
    sizes = [x for x in (*parts, per_connection(count or 0, each_bytes)) if x[1]]
    words = " + ".join(f"{name} {format_size(size)}" for name, size in sizes)
    return Growth(sum(size for _, size in sizes), words, max_connections, "", each_bytes)


def per_connection(count: int, each_bytes: int) -> tuple[str, int]:
    return f"{count} connections ({format_size(each_bytes)} each)", count * each_bytes
