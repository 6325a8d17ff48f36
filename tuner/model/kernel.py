"""The kernel's state, beyond Linux's sysctls."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Kernel:
    pass
