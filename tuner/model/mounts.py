"""The filesystems that Apache reads and writes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

from tuner.model.setting import Origin
from tuner.model.unknown import Fact


@dataclass(frozen=True)
class FstabEntry:
    """One line of fstab."""

    source: str  # Credentials and host addresses are left out of it, and out of the options.
    target: str
    type: str
    options: tuple[str, ...]
    origin: Origin
    redacted: bool = False  # Something was left out, so the line cannot be rebuilt from this.


@dataclass(frozen=True)
class Mount:
    """A filesystem that holds a document root or a log."""

    target: str
    type: str
    options: Fact[tuple[str, ...]]  # As mounted now; unknown in a copied tree.
    fstab: Optional[FstabEntry] = None
    document_roots: tuple[str, ...] = ()
    logs: tuple[str, ...] = ()
