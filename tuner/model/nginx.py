"""An nginx in front of Apache."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Nginx:
    pass
