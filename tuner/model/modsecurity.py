"""What ModSecurity's own files show."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

from tuner.model.unknown import Unknown


@dataclass(frozen=True)
class CollectionStore:
    """The file in which rules keep values from one request to the next."""

    path: str
    size_bytes: int  # With its holes, which are read too.


@dataclass(frozen=True)
class ModSecurityFiles:
    """Only figures are taken from the audit log, which holds whole requests."""

    stores: tuple[CollectionStore, ...] = ()  # The largest few.
    unread: tuple[Unknown, ...] = ()  # Directories of stores.
    request_rules_s: Optional[float] = None  # For one request, without its response's body.
