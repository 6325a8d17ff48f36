"""The per-directory files found under the document roots."""

from __future__ import annotations

from dataclasses import dataclass

from tuner.model.config import Directive
from tuner.model.unknown import Fact, Unknown


@dataclass(frozen=True)
class AccessFile:
    path: str
    # As written: conditionals stay as sections, since httpd decides them on each request.
    directives: Fact[tuple[Directive, ...]]
    writable_by_app: bool = False  # The run user or a tenant can replace it.


@dataclass(frozen=True)
class AccessScan:
    """One directory tree that Apache serves, and the directories above it."""

    root: str
    files: tuple[AccessFile, ...] = ()
    # Why there may be more: a bound was hit, a directory is unreadable or absent, a link leads on.
    incomplete: tuple[Unknown, ...] = ()
    writable_by_app: bool = False  # The run user or a tenant could add a file somewhere in it.
