"""The per-directory files found under the document roots."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote, unquote

from tuner.model.config import Directive
from tuner.model.unknown import Fact, Unknown

CONDITIONALS = ("ifmodule", "ifversion")
# The comment on each line that turns overrides off. Later runs know a moved tree by it.
SWITCHED_OFF = "Apache looked for .htaccess files on every request. It now ignores them here."
# Not the usual "tuner:", which marks a comment that goes when the line below it is edited.
_NOTE = r"(?a)\s*# tuner-copy (\S+) ([0-9a-f]{16}) under ([\w=,< -]+?)\s*"


@dataclass(frozen=True)
class Copy:
    """A Directory section that tuner made from a file."""

    order: int  # The section's.
    current: bool  # The file has not changed since.
    permit: str  # What AllowOverride and AllowOverrideList let the file do at the time.
    public: bool = False  # Everybody may read the configuration file that holds it.


@dataclass(frozen=True)
class Orphan:
    """A copy whose file is gone."""

    path: str  # The file's.
    order: int  # The section's.


@dataclass(frozen=True)
class AccessFile:
    """One .htaccess file."""

    path: str
    # As written: conditionals stay as sections, since httpd decides them on each request.
    directives: Fact[tuple[Directive, ...]]
    writable_by_app: bool = False  # The run user or a tenant can replace it.
    private: bool = False  # Not everybody may read it, or enter each directory above it.
    # Each of these is the `order` of some of its directives.
    inactive: tuple[int, ...] = ()  # Conditionals that are false on this server.
    refusing: tuple[int, ...] = ()  # Rewrites and redirects that turn a request away.
    copies: tuple[Copy, ...] = ()

    @cached_property
    def written(self) -> tuple[str, ...]:
        """Each directive's line, by `order`. It is no field, so that no snapshot can hold it."""
        return ()

    def with_text(self, written: tuple[str, ...]) -> AccessFile:
        vars(self)["written"] = written
        return self


@dataclass(frozen=True)
class AccessScan:
    """One directory tree that Apache serves, and the directories above it."""

    root: str
    files: tuple[AccessFile, ...] = ()
    # Why there may be more: a bound was hit, a directory is unreadable or absent, a link leads on.
    incomplete: tuple[Unknown, ...] = ()
    writable_by_app: bool = False  # The run user or a tenant could add a file somewhere in it.
    # What may hide a rule that exists today. An absent directory or a followed link does not.
    unsearched: tuple[Unknown, ...] = ()
    unsearched_after_move: bool = False  # There is such a part, and tuner turned overrides off.
    closed: tuple[str, ...] = ()  # The first few directories that Apache's user cannot enter.
    orphans: tuple[Orphan, ...] = ()


def copy_note(file: AccessFile, permit: str) -> str:
    """The comment that begins a copy."""
    return f"tuner-copy {_name(file)} {_digest(file)} under {permit}"


def read_copy_note(text: str, file: AccessFile, order: int) -> Copy | None:
    found = re.fullmatch(_NOTE, text)
    if not found or found[1] != _name(file):
        return None
    return Copy(order, found[2] == _digest(file), found[3])


def copied_name(text: str) -> str | None:
    """The name of the file, if this line is a copy's note."""
    found = re.fullmatch(_NOTE, text)
    return unquote(found[1]) if found else None


def _name(file: AccessFile) -> str:
    return quote(file.path.rpartition("/")[2], errors="replace")


def _digest(file: AccessFile) -> str:
    """Of the directives and their nesting, so that comments and line ends do not count."""
    from hashlib import sha256

    def shape(lines: tuple[Directive, ...]) -> list[object]:
        return [(file.written[x.order], x.children and shape(x.children)) for x in lines]

    if isinstance(file.directives, Unknown):
        return ""
    return sha256(json.dumps(shape(file.directives)).encode()).hexdigest()[:16]
