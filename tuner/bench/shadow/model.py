"""What a shadow instance is made of."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

from tuner.model.errors import InputError

LOOPBACK = "127.0.0.1"
WHOLE = ""  # In `Blueprint.limits`: what Apache and PHP-FPM share.


class ShadowError(InputError):
    """A shadow that did not start, or did not answer."""


class NoRoomError(InputError):
    """A shadow that could take the real server's memory."""


@dataclass(frozen=True)
class RequestedSite:
    """What the URLs ask for, as a client of the real server would."""

    scheme: str
    host: str
    port: int
    paths: tuple[str, ...]

    @property
    def bracketed_host(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    @property
    def authority(self) -> str:
        usual = self.port == (443 if self.scheme == "https" else 80)
        return self.bracketed_host + ("" if usual else f":{self.port}")

    def url(self, path: str) -> str:
        return f"{self.scheme}://{self.authority}{path}"


@dataclass(frozen=True)
class GroupLimits:
    """None is unlimited."""

    memory_bytes: Optional[int] = None
    cpus: Optional[float] = None
    tasks: Optional[int] = None


@dataclass(frozen=True)
class Program:
    name: str
    argv: tuple[str, ...]
    env: dict[str, str] = field(repr=False)
    pid_file: str  # It appears once the program listens.
    error_log: str
    open_files: Optional[int] = None
    cpus_allowed: tuple[int, ...] = ()


@dataclass(frozen=True)
class Blueprint:
    directory: str  # It exists only while the shadow runs.
    port: int
    files: dict[str, str] = field(repr=False)  # By path. They can hold secrets.
    directories: dict[str, str]  # By path: the user who writes there.
    programs: tuple[Program, ...]  # In starting order.
    limits: dict[str, GroupLimits]  # By program, and WHOLE.
    # Changed files that the programs open by themselves, at their real paths.
    laid_over: dict[str, bytes] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]  # By lower-case name, without those that differ between any two.
    size_bytes: int
    digest: str
