"""Which advice to give: the options that every advising command shares."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """What the user asks of the advice."""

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
    remedies: tuple[str, ...] = ()  # Named with --with.
    sites: tuple[str, ...] = ()  # Those that the remedies cover; none means all that qualify.

    @property
    def is_thorough(self) -> bool:
        """Whether the plan may rest on every .htaccess file having been found."""
        return self.risky or bool(self.remedies)

    def runs(self, rule_id: str, skipped_by_profile: Container[str]) -> bool:
        if rule_id in self.remedies:
            return True
        chosen = rule_id in self.only if self.only else rule_id not in skipped_by_profile
        return chosen and rule_id not in self.skip
