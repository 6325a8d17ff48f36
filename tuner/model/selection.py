"""Which server to read: the options that every command shares."""

from __future__ import annotations

from dataclasses import dataclass, field

from tuner.model.config import Version


@dataclass(frozen=True)
class Selection:
    """Which server to read, and how."""

    pid: int | None = None
    config: str | None = None
    server_root: str | None = None
    defines: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    before: tuple[str, ...] = ()  # httpd's -C
    after: tuple[str, ...] = ()  # httpd's -c
    mpm: str | None = None
    version: Version | None = None
    root: str | None = None
    snapshot: str | None = None
    thorough: bool = False  # Search far larger trees for .htaccess files, as moving them needs.
    recording: str | None = None  # What `tuner watch --output` saved.
    no_logs: bool = False
    since: str | None = None  # The period of the logs, if not a week: "2d", "2026-03-01".
    logs: tuple[str, ...] = ()  # Read in place of the configured ones; "-" is standard input.
    log_format: str | None = None  # Their LogFormat, or its nickname.
    mappings: dict[str, str] = field(default_factory=dict)  # A path of the server, and one here.
