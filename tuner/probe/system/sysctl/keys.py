"""The names of kernel settings, and which names and values are safe to read and to keep."""

from __future__ import annotations

import re
from typing import Optional

_SWAP_SEPARATORS = str.maketrans("./", "/.")
_NAME = re.compile(r"[\w*?\[\]!:@%+-]+(?:[./][\w*?\[\]!:@%+-]+)+", re.A)
_PRIVATE = re.compile(r"(?:key|secret|seed|hostname|domainname|hostid|uuid|pattern)$")
# Reading these flushes counters, is refused even to root, or mounts a filesystem.
_ACTIVE = re.compile(r"vm\.(?:stat_refresh|drop_caches|compact_memory)$|fs\.binfmt_misc")
_NUMBER = r"(?:0x[0-9a-fA-F]{1,16}|-?[0-9]{1,20})(?= |$)"
_NUMBERS = re.compile(rf"{_NUMBER}(?: {_NUMBER})*")
_NUMERIC_KEY = re.compile(r"(?:vm|fs|net\.core|net\.ipv4)\.[\w-]+(?<!order)(?<!mask)(?<!bitmap)")
# Any other text could be a path, a command or an address.
_TEXT = re.compile(r"[\w,-]*(?: [\w,-]+)*(?= |$)", re.A)
_TEXT_KEYS = frozenset(
    {
        "net.core.default_qdisc",
        "net.inet.tcp.cc.algorithm",
        "net.ipv4.ip_local_reserved_ports",
        "net.ipv4.tcp_allowed_congestion_control",
        "net.ipv4.tcp_available_congestion_control",
        "net.ipv4.tcp_congestion_control",
    }
)


def dotted(name: str) -> Optional[str]:
    """The dotted form of a name written with either separator; None if it is no name."""
    name = name.lstrip("/")
    if not _NAME.fullmatch(name):
        return None
    return name.translate(_SWAP_SEPARATORS) if "/" in name.partition(".")[0] else name


def proc_path(key: str) -> str:
    return "/proc/sys/" + key.translate(_SWAP_SEPARATORS)


def is_private(key: str) -> bool:
    return _PRIVATE.search(key) is not None


def is_active(key: str) -> bool:
    return _ACTIVE.match(key) is not None


def takes_numbers(key: str) -> bool:
    """Whether the kernel would refuse anything else. False where that is not known."""
    return _NUMERIC_KEY.fullmatch(key) is not None


def kept_value(key: str, text: str) -> Optional[str]:
    """The numbers that a value starts with, as the kernel stops at the first other word."""
    match = (_TEXT if key in _TEXT_KEYS else _NUMBERS).match(" ".join(text.split()))
    return match[0] if match else None
