"""The machine under Apache: its hardware and its operating system."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

from tuner.model.unknown import NOT_PROBED, Fact


@dataclass(frozen=True)
class Swap:
    """The machine's swap space."""

    total_bytes: int
    used_bytes: int
    compressed: bool  # zram or zswap, where eager swapping is cheap.


@dataclass(frozen=True)
class System:
    """The machine and its operating system."""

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
