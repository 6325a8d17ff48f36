"""A configured value and the line that it came from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

from tuner.model.unknown import Fact, Unknown


@dataclass(frozen=True)
class Origin:
    """A place in a file. The path is the one that the program opens, links unresolved."""

    file: str
    line: int
    last_line: int = 0  # Where a continued line or a section ends; 0 means the same line.
    # The `Use` lines, outermost first, when a macro wrote this: such a line is never edited.
    via: tuple[Origin, ...] = ()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Shadowed:
    """An assignment that lost to a later one."""

    value: str
    origin: Origin


@dataclass(frozen=True)
class Setting:
    """One tunable of Apache, PHP, the kernel or a service manager."""

    name: str
    value: Fact[Optional[str]] = None  # As written, variables expanded; None if no line sets it.
    effective: Fact[Optional[str]] = None  # After defaults, inheritance and clamping.
    origin: Optional[Origin] = None
    shadows: tuple[Shadowed, ...] = ()

    @property
    def number(self) -> Fact[int]:
        """The effective value as a whole number."""
        if isinstance(self.effective, Unknown):
            return self.effective
        if self.effective is None:
            return Unknown(f"{self.name} is not set")
        try:
            return int(self.effective)
        except ValueError:
            return Unknown(f"{self.name} is {self.effective!r}, not a whole number")
