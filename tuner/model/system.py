"""The machine under Apache: hardware, kernel settings and filesystems."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

from tuner.model.config import Problem
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import NOT_PROBED, Fact, Unknown


@dataclass(frozen=True)
class Swap:
    total_bytes: int
    used_bytes: int
    compressed: bool  # zram or zswap, where eager swapping is cheap.


@dataclass(frozen=True)
class System:
    os: str = "linux"  # "linux", "freebsd", "solaris", "windows", ...
    distribution: Optional[str] = None  # PRETTY_NAME from os-release.
    kernel: Fact[str] = NOT_PROBED
    memory_bytes: Fact[int] = NOT_PROBED
    cpus: Fact[int] = NOT_PROBED
    swap: Fact[Swap] = NOT_PROBED
    container: Optional[str] = None  # "docker", "podman", "kubernetes", "lxc", ...
    systemd: Fact[bool] = NOT_PROBED  # Whether systemd is the running init.
    smt: Fact[str] = NOT_PROBED  # /sys/devices/system/cpu/smt/control
    transparent_hugepages: Fact[str] = NOT_PROBED


@dataclass(frozen=True)
class Sysctls:
    """Kernel settings, by their dotted names, with white space normalised."""

    # Unknown where there is no running kernel to ask. A key that the kernel lacks is left out.
    live: Fact[dict[str, Fact[str]]] = NOT_PROBED
    persisted: dict[str, Setting] = field(default_factory=dict)  # What a boot would set.
    files: tuple[str, ...] = ()  # Every sysctl.d file, sysctl.conf and tuned profile, in order.
    unread: tuple[Unknown, ...] = ()  # Files that could hold more.
    problems: tuple[Problem, ...] = ()  # Lines that a boot ignores.
    unbooted: dict[str, Setting] = field(default_factory=dict)  # Only `sysctl -p` would set them.
    optional: tuple[str, ...] = ()  # Written as `-key = value`: a kernel may lack them.

    def running(self, key: str) -> Fact[Optional[str]]:
        """The live value, or None if this kernel has no such key."""
        return self.live if isinstance(self.live, Unknown) else self.live.get(key)


def is_freebsd_key(key: str) -> bool:
    """Whether it is in a branch of FreeBSD's tree that tuner reads. Linux has neither."""
    return key.startswith(("kern.", "net.inet."))


@dataclass(frozen=True)
class FstabEntry:
    source: str  # Credentials and host addresses are left out of it, and out of the options.
    target: str
    type: str
    options: tuple[str, ...]
    origin: Origin
    redacted: bool = False  # Something was left out, so the line cannot be rebuilt from this.


@dataclass(frozen=True)
class Mount:
    """A filesystem that holds a document root or a log."""

    target: str
    type: str
    options: Fact[tuple[str, ...]]  # As mounted now; unknown in a copied tree.
    fstab: Optional[FstabEntry] = None
    document_roots: tuple[str, ...] = ()
    logs: tuple[str, ...] = ()
