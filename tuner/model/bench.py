"""The load that a trial offers. The manual promises this name at this path."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Optional


@dataclass(frozen=True)
class Load:
    """`concurrency` clients, each sending its next request as soon as the last is answered."""

    urls: tuple[str, ...]  # Requested in turn. They share a scheme, a host and a port.
    concurrency: int
    duration_s: float
    keep_alive: bool = True
    headers: tuple[tuple[str, str], ...] = ()  # Host may be one.
    http_version: Literal["1.1", "2"] = "1.1"
    timeout_s: float = 30  # A slower answer is a failure.
    address: Optional[str] = None  # Connect here rather than resolve the URLs' host.
    remote_allowed: bool = False  # The user has said that another machine is theirs to load.
