"""A plan as files."""

from __future__ import annotations

from dataclasses import dataclass, field

from tuner.model.plan import Decision


@dataclass(frozen=True)
class FileChange:
    path: str  # On the host, with links resolved.
    before: bytes | None  # None for a new file.
    after: bytes


@dataclass(frozen=True)
class ByHand:
    """A planned change that is in no file."""

    decision: Decision
    reason: str


@dataclass(frozen=True)
class Patch:
    files: tuple[FileChange, ...] = ()
    decisions: tuple[Decision, ...] = ()  # Those that the files carry.
    by_hand: tuple[ByHand, ...] = ()
    # Text for people that belongs at no path on the host, by file name.
    snippets: dict[str, str] = field(default_factory=dict)
