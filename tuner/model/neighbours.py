"""The other services on the machine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

from tuner.model.process import CgroupLimit
from tuner.model.setting import Setting
from tuner.model.unknown import Fact


@dataclass(frozen=True)
class Neighbour:
    """Another large user of memory: a known service, or any big process."""

    name: str  # For people: "MariaDB", or the process's own name.
    kind: str  # "mysql", "postgresql", "mongodb", "redis", "memcached", ... or "other".
    used_bytes: int  # Memory that the kernel cannot reclaim, over all its processes.
    configured_bytes: Fact[Optional[int]] = None  # What it may grow to; None if unbounded.
    configured_by: str = ""  # The arithmetic: "innodb_buffer_pool_size 1 GiB + ...".
    max_connections: Optional[Setting] = None
    memory_limits: tuple[CgroupLimit, ...] = ()
    cpu_s: float = 0.0
    running: bool = True
    connection_bytes: int = 0  # What `configured_bytes` counts for each of `max_connections`.
    largest_buffer: Optional[Setting] = None  # A setting that makes most of that, in bytes.
    doubt: str = ""  # What `configured_bytes` had to assume.


@dataclass(frozen=True)
class EnabledService:
    """One that starts at boot and takes much memory, and was not seen running."""

    name: str
    kind: str  # As in `Neighbour`, or "php-fpm".
