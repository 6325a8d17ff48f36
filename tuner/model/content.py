"""What the served and cached directories hold."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Content:
    pass
