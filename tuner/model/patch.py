"""A plan as files."""

from __future__ import annotations

from dataclasses import dataclass, field

from tuner.model.plan import Decision


class Link(bytes):
    """In place of a file's contents: where a symbolic link leads. Empty where there is none."""


NO_LINK = Link()


@dataclass(frozen=True)
class FileChange:
    path: str  # On the host, with links resolved, short of one that is itself changed.
    before: bytes | None  # None for a new file.
    after: bytes

    @property
    def is_link(self) -> bool:
        """Then `before` and `after` are where it leads, and empty where there is no link."""
        return isinstance(self.after, Link)

    @property
    def undone(self) -> bytes:
        """What stands for `before`. To a server, an empty file is as good as none."""
        return b"" if self.before is None else self.before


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
    notes: tuple[str, ...] = ()  # What will not be quite as it was.
