"""The part of a plan that a container gets from its runtime, rather than from its image."""

from __future__ import annotations

import re
from dataclasses import dataclass

# Keys that belong to a network or IPC namespace, so that a container has its own.
_PER_CONTAINER = (
    *("net.core.somaxconn", "net.ipv4.", "net.ipv6.", "net.mptcp.", "net.unix."),
    *("net.netfilter.nf_conntrack_", "kernel.msg", "kernel.sem", "kernel.shm", "fs.mqueue."),
)
# Those among them that only the host may set. Given one, a runtime does not start the container.
_HOST_WIDE = re.compile(
    r"net\.ipv4\.(?:tcp_(?:max_orphans|mem|low_latency|allowed_congestion_control)|udp_mem"
    r"|inet_peer_.*|cipso_.*|fib_sync_mem|ipfrag_secret_interval"
    r"|route\.(?:error_|gc_|redirect_|max_size).*)"
    r"|net\.ipv6\.(?:calipso_.*|mld_.*|ip6frag_secret_interval)"
    r"|net\.ipv[46]\.neigh\.default\..*"
    r"|net\.netfilter\.nf_conntrack_(?:max|buckets|expect_max)"
)


def is_per_container(key: str) -> bool:
    return key.startswith(_PER_CONTAINER) and not _HOST_WIDE.fullmatch(key)


@dataclass(frozen=True)
class Runtime:
    sysctls: dict[str, str]
    host_sysctls: dict[str, str]  # These belong to the machine under the container.
    open_files: int | None
    tasks: int | None
    memory_bytes: int | None  # What the plan was sized for.
    cpus: float | None
