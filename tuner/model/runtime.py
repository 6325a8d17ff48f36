"""The part of a plan that a container gets from its runtime, rather than from its image."""

from __future__ import annotations

from dataclasses import dataclass

# Keys that belong to a network namespace, so that a container has its own.
_PER_NETWORK = ("net.core.somaxconn", "net.ipv4.")
_HOST_WIDE = ("net.ipv4.tcp_max_orphans", "net.ipv4.tcp_mem")


def is_per_container(key: str) -> bool:
    return key.startswith(_PER_NETWORK) and key not in _HOST_WIDE


@dataclass(frozen=True)
class Runtime:
    sysctls: dict[str, str]
    host_sysctls: dict[str, str]  # These belong to the machine under the container.
    open_files: int | None
    tasks: int | None
    memory_bytes: int | None  # What the plan was sized for.
    cpus: float | None
