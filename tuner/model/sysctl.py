"""Kernel settings, and what their names say about them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Optional

from tuner.model.config import Problem
from tuner.model.setting import Setting
from tuner.model.unknown import NOT_PROBED, Fact, Unknown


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


# Keys that belong to a network or IPC namespace, so that a container has its own.
_PER_CONTAINER = (
    *("net.core.somaxconn", "net.ipv4.", "net.ipv6.", "net.mptcp.", "net.unix."),
    *("net.netfilter.nf_conntrack_", "kernel.msg", "kernel.sem", "kernel.shm", "fs.mqueue."),
)


# Those among them that only the host may set. Given one, a runtime does not start the container.
_HOST_WIDE = (
    r"net\.ipv4\.(?:tcp_(?:max_orphans|mem|low_latency|allowed_congestion_control)|udp_mem"
    r"|inet_peer_.*|cipso_.*|fib_sync_mem|ipfrag_secret_interval"
    r"|route\.(?:error_|gc_|redirect_|max_size).*)"
    r"|net\.ipv6\.(?:calipso_.*|mld_.*|ip6frag_secret_interval)"
    r"|net\.ipv[46]\.neigh\.default\..*"
    r"|net\.netfilter\.nf_conntrack_(?:max|buckets|expect_max)"
)


def is_per_container(key: str) -> bool:
    return key.startswith(_PER_CONTAINER) and not re.fullmatch(_HOST_WIDE, key)
