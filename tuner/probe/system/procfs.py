"""The formats that several files of /proc and /sys share."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, Optional, Union

from tuner.host.base import Host, Listener
from tuner.model.units import KIB
from tuner.model.unknown import known
from tuner.probe.textfiles import split_lines, text_of

Pid = Union[int, Literal["self"]]

_FIRST_DESCRIPTORS = 256  # httpd opens its sockets before its logs.
_SIZE_LINE = re.compile(r"^([\w()]+):[ \t]+([0-9]{1,20}) kB", re.M)
_CPU_RANGE = re.compile(r"([0-9]{1,6})(?:-([0-9]{1,6}))?")
_OCTAL_ESCAPE = re.compile(r"\\([01][0-7]{2})")
_BLANKS = re.compile(r"[ \t]+")


class MountLine(NamedTuple):
    id: str
    parent_id: str
    device: str
    root: str  # The part of the filesystem that is mounted.
    target: str
    options: str
    type: str
    filesystem_options: str


def sizes_bytes(text: str) -> dict[str, int]:
    """The `Name: 12 kB` lines of meminfo, status or smaps, summed by name."""
    sizes: dict[str, int] = {}
    for name, size in _SIZE_LINE.findall(text):
        sizes[name] = sizes.get(name, 0) + int(size) * KIB
    return sizes


def status_field(text: str, name: str) -> str:
    match = re.search(rf"^{name}:[ \t]*(\S*)", text, re.M)
    return match[1] if match else ""


def count_cpus(text: str) -> Optional[int]:
    """The length of a list such as `0-3,8`."""
    total = 0
    for part in text.strip().split(","):
        match = _CPU_RANGE.fullmatch(part)
        if match is None:
            return None
        total += max(0, int(match[2] or match[1]) - int(match[1]) + 1)
    return total or None


def online_cpus(host: Host) -> Optional[int]:
    return (
        count_cpus(text_of(host, "/sys/devices/system/cpu/online"))
        or len(re.findall(r"^processor\s*(?::|\d)", text_of(host, "/proc/cpuinfo"), re.M))
        or len(re.findall(r"^cpu\d", text_of(host, "/proc/stat"), re.M))
        or None
    )


def held_listeners(host: Host, pid: int, listeners: Iterable[Listener]) -> list[Listener]:
    """Those of the sockets that this httpd has open."""
    links = {known(host.read_link(f"/proc/{pid}/fd/{n}")) for n in range(_FIRST_DESCRIPTORS)}
    return [each for each in listeners if f"socket:[{each.inode}]" in links]


def table_fields(line: str) -> list[str]:
    """The fields of a line of mountinfo or fstab, where `\\040` is a space."""
    fields = _BLANKS.split(line.strip(" \t\r"))
    if "\\" not in line:
        return fields
    return [_OCTAL_ESCAPE.sub(lambda match: chr(int(match[1], 8)), field) for field in fields]


def parse_mountinfo(text: str) -> list[MountLine]:
    mounts = []
    for line in split_lines(text):
        before, _, after = line.partition(" - ")
        head, tail = table_fields(before), table_fields(after)
        if len(head) >= 6 and len(tail) >= 2:  # The source may be empty.
            mounts.append(MountLine._make([*head[:6], tail[0], tail[-1]]))
    return mounts
