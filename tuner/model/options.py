"""Which advice to give: the options that every advising command shares."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    profile: str | None = None  # A name or a file; None lets tuner pick.
    memory_bytes: int | None = None
    cpus: float | None = None
    concurrency: int | None = None
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    risky: bool = False
    instance: str | None = None  # An EC2 type to plan for, in place of this machine.
    # Directories whose .htaccess files may be moved although the application can write them.
    htaccess_dirs: tuple[str, ...] = ()
