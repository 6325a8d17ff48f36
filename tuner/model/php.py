"""PHP-FPM and the php.ini values that matter for memory."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

from tuner.model.config import Problem
from tuner.model.process import ProcessMemory, Service, Unit
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import Fact, Unknown, known

# With these, Apache's files set a value of mod_php's. An .htaccess file may have the first two.
VALUE_DIRECTIVES = ("php_value", "php_flag", "php_admin_value", "php_admin_flag")


@dataclass(frozen=True)
class LooseIni:
    """A copy's php.ini and the files that go with it. Nothing shows which PHP reads them."""

    settings: dict[str, Setting]  # Only those that a line sets.
    xdebug_mode: Optional[Setting] = None  # Where none of them loads Xdebug.


@dataclass(frozen=True)
class Pool:
    """One pool of PHP-FPM."""

    name: str
    origin: Origin  # Its first `[name]` line.
    # By lower-case key, with PHP-FPM's defaults as `effective`: pm, pm.*, listen, listen.backlog,
    # user, request_*_timeout, rlimit_files. Under "memory_limit" stands the value that wins
    # between php_admin_value, php_value and php.ini, with `effective` in bytes or "-1".
    settings: dict[str, Setting]
    workers: tuple[ProcessMemory, ...] = ()
    sections: tuple[Origin, ...] = ()  # Every `[name]` line.
    unlike_source: tuple[Origin, ...] = ()  # Of a slow lane: lines that only it or its source has.

    def setting(self, key: str) -> Setting:
        return self.settings.get(key) or Setting(key)


@dataclass(frozen=True)
class Fpm:
    """One PHP-FPM master: a host has one for each PHP version."""

    name: str  # Unique on the host, and the name of its service: "php8.2-fpm".
    main_file: str
    pools: Fact[tuple[Pool, ...]]
    version: Optional[str] = None
    binary: Optional[str] = None
    files: tuple[str, ...] = ()  # In reading order.
    include_patterns: tuple[str, ...] = ()  # Absolute, in reading order.
    settings: dict[str, Setting] = field(default_factory=dict)  # [global]: pid, error_log, ...
    ini: dict[str, Setting] = field(default_factory=dict)  # memory_limit, opcache.*, ...
    service: Fact[Optional[Service]] = None  # None if stopped; unknown in a copied tree.
    unit: Optional[Unit] = None
    problems: tuple[Problem, ...] = ()
    unread: tuple[Unknown, ...] = ()
    changed_since_start: tuple[str, ...] = ()  # Files newer than the running configuration.
    ini_directory: Optional[str] = None  # Where PHP scans for further *.ini files.

    @property
    def process_max(self) -> int | None:
        """Its limit on the children of all its pools together."""
        setting = self.settings.get("process.max")
        most = known(setting.number) if setting else None
        return most if most and most > 0 else None
