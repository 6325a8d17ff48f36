"""What a rule asks for: a constraint on one setting. It holds no file text."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Union

from tuner.model.config import Directive
from tuner.model.setting import Setting
from tuner.model.unknown import Unknown


class Activation(str, Enum):
    NONE = "none"
    RELOAD = "reload"  # Graceful: no request is lost.
    RESTART = "restart"  # A stop and start: a short outage.
    SYSCTL = "sysctl"
    REMOUNT = "remount"


@dataclass(frozen=True, order=True)
class Target:
    """The setting that a change is about."""

    kind: str  # That of a subsystem: "apache", "php-fpm", "sysctl", ...
    name: str
    # Empty for Apache's main server and for sysctls. Else the section as people read it, the
    # pool's key, the unit or the mount point.
    scope: str = ""
    section: int = -1  # The `order` of an Apache section, since two may read alike.


@dataclass(frozen=True)
class Exactly:
    """This value and no other."""

    value: str  # As it is to be written.


@dataclass(frozen=True)
class AtLeast:
    """A higher value would do too."""

    value: int


@dataclass(frozen=True)
class AtMost:
    """A lower value would do too."""

    value: int


@dataclass(frozen=True)
class Removed:
    """The line is commented out."""


@dataclass(frozen=True)
class NewDirective:
    """A line or a section to write."""

    name: str
    args: tuple[str, ...] = ()  # Quoted as needed when written.
    children: tuple[NewDirective, ...] | None = None  # Not None for a section.
    # The whole line, or the opening tag, to write in place of the name and arguments. Some
    # directives split their arguments by rules of their own. The rule vouches for this text.
    verbatim: str = ""


@dataclass(frozen=True)
class Added:
    """Apache directives that add to the configuration, rather than replace one value."""

    summary: str  # What the report shows as the recommended value.
    directives: tuple[NewDirective, ...]
    after: int = -1  # At server level: the `order` of a line that they must follow.
    replaces: Directive | None = None  # A section whose place they take.
    file: str = ""  # A file of tuner's own, of which they are the whole.
    needs: tuple[tuple[str, str], ...] = ()  # Paths that must exist, and what to do if not.


Constraint = Union[Exactly, AtLeast, AtMost, Removed, Added]


@dataclass(frozen=True)
class Change:
    """What a rule wants of one setting."""

    target: Target
    constraint: Constraint
    current: Setting
    reason: str  # One sentence, for the comment beside the value.
    activate: Activation
    section: Directive | None = None  # The Apache section that it belongs in.
    by_hand: str = ""  # Where to make it, when it belongs in no file that tuner writes.
    # In a conflict the highest wins outright: see MEMORY and PINNED. Equals cancel.
    priority: int = 0
    note: str = ""  # A comment line that a later run reads back.
    variable: str = ""  # The one that supplies the value, and is to be set by hand.

    @property
    def was(self) -> str | None:
        """The value as written, else the one in effect."""
        for value in (self.current.value, self.current.effective):
            if value is not None:
                return "unknown" if isinstance(value, Unknown) else value
        return None


MEMORY = 1
PINNED = 2
