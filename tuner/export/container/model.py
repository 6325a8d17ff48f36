"""The part of a plan that a container gets from its runtime, rather than from its image."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class ContainerSettings:
    sysctls: dict[str, str]
    host_sysctls: dict[str, str]  # These belong to the machine under the container.
    open_files: int | None
    tasks: int | None
    memory_bytes: int | None  # What the plan was sized for.
    cpus: float | None
