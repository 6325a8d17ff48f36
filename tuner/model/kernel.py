"""The kernel's state, beyond its sysctls."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

from tuner.model.setting import Setting
from tuner.model.unknown import NOT_PROBED, Fact


@dataclass(frozen=True)
class TcpProperty:
    """One TCP setting of Solaris or illumos."""

    tool: str  # "ipadm" or "ndd"
    name: str  # As that tool spells it on this release.
    value: int
    default: Optional[int] = None  # Only ipadm tells.


@dataclass(frozen=True)
class Solaris:
    """The TCP settings and counters of Solaris."""

    tcp: Fact[dict[str, TcpProperty]] = NOT_PROBED  # By ndd's name, whichever tool answered.
    listen_drops: Optional[int] = None  # tcpListenDrop
    half_open_drops: Optional[int] = None  # tcpListenDropQ0
    boot: tuple[Setting, ...] = ()  # The `set tcp:...` lines of /etc/system.


@dataclass(frozen=True)
class Kernel:
    """Counters run from the boot. Each is None where this host does not show it."""

    packets: Optional[int] = None  # Taken from the per-CPU input queues.
    backlog_drops: Optional[int] = None  # Dropped because one of those was full.
    orphans: Optional[int] = None  # Closed by their process, and still sending.
    allocation_failures: Optional[int] = None  # Those that the kernel's log still holds.
    link_mbit_s: Optional[int] = None  # Of the default route's interface.
    solaris: Solaris = field(default_factory=Solaris)


def solaris_command(tool: str, name: str, value: str) -> str:
    """The command that sets a TCP property."""
    if tool == "ndd":
        return f"ndd -set /dev/tcp {name} {value}"
    return f"ipadm set-prop -p {name}={value} tcp"
