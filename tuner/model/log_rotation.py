"""How logrotate reloads Apache."""

from __future__ import annotations

from dataclasses import dataclass

from tuner.model.setting import Origin


@dataclass(frozen=True)
class RotationReload:
    """A block of logrotate's whose script reloads Apache."""

    origin: Origin
    logs: int  # The files that it names, or that match now.
    is_shared: bool  # With `sharedscripts`, the script runs once for all of them.
    has_pattern: bool = False

    @property
    def reloads(self) -> int:
        return 1 if self.is_shared else self.logs
