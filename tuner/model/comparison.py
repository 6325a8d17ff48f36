"""One thing that differs between two snapshots."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Union

Value = Union[str, float, None]  # None where there is none; "unknown" where it could not be read.


@dataclass(frozen=True)
class SnapshotDifference:
    topic: str  # "host", "settings", "limits", "memory", "worker_sizes", "traffic" or "findings".
    name: str
    scope: str  # A section, a pool, a service or a mount point.
    unit: str  # "bytes" or "seconds"; empty for a count or a text.
    old: Value
    new: Value
    title: str = ""  # Of a finding.
