"""PHP-FPM's configuration files, read a line at a time as it reads them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Optional

from tuner.host.base import Host
from tuner.httpd.semantics.patterns import has_wildcard
from tuner.model.config import Problem
from tuner.model.errors import suggestion
from tuner.model.setting import Origin
from tuner.model.unknown import Fact, Unknown
from tuner.probe.runtimes.php.ini import IniLine
from tuner.probe.runtimes.php.syntax import IniEntry, IniSection, IniSyntaxError, scan
from tuner.probe.textfiles import BOM, glob, read_config

MAX_DEPTH = 5  # PHP-FPM's own limit, the main file included.
MAX_FILES = 50_000  # A large shared host has a few thousand pools.

# What each kind of value must look like, and how to say so.
TEXT = (r"(?s).*", "text")
INTEGER = (r"-?[0-9]*", "a whole number")
TIME = (r"(?s).*[0-9smhd]", "a time, such as 30s or 5m")
SWITCH = (r"[01]?|yes|on|true|no|off|false|none", "yes or no")
_CORE_SIZE = (r"(?i)unlimited|[0-9]*", "a size or unlimited")
_LOG_LEVEL = (r"(?i)debug|notice|warn(?:ing)?|error|alert", "a log level")


def _keys(kind: tuple[str, str], names: str) -> dict[str, tuple[str, str]]:
    return dict.fromkeys(names.split(), kind)


GLOBAL_KEYS = {
    **_keys(TEXT, "pid error_log syslog.ident syslog.facility events.mechanism"),
    **_keys(INTEGER, "log_limit emergency_restart_threshold process.max process.priority"),
    **_keys(TIME, "emergency_restart_interval process_control_timeout systemd_interval"),
    **_keys(SWITCH, "log_buffering daemonize"),
    "log_level": _LOG_LEVEL,
    "rlimit_files": INTEGER,
    "rlimit_core": _CORE_SIZE,
}
POOL_KEYS = {
    **_keys(TEXT, "prefix user group listen listen.owner listen.group listen.mode chroot chdir"),
    **_keys(TEXT, "listen.acl_users listen.acl_groups listen.allowed_clients apparmor_hat"),
    **_keys(TEXT, "pm.status_path pm.status_listen ping.path ping.response slowlog"),
    **_keys(TEXT, "access.log access.format security.limit_extensions"),
    **_keys(INTEGER, "listen.backlog listen.setfib process.priority rlimit_files"),
    **_keys(INTEGER, "pm.max_children pm.start_servers pm.min_spare_servers pm.max_spare_servers"),
    **_keys(INTEGER, "pm.max_spawn_rate pm.max_requests request_slowlog_trace_depth"),
    **_keys(TIME, "pm.process_idle_timeout request_slowlog_timeout request_terminate_timeout"),
    **_keys(SWITCH, "process.dumpable request_terminate_timeout_track_finished clear_env"),
    **_keys(SWITCH, "catch_workers_output decorate_workers_output"),
    "pm": (r"(?i)static|dynamic|ondemand", "static, dynamic or ondemand"),
    "rlimit_core": _CORE_SIZE,
}
_SINCE = {
    "pm.status_listen": (8, 0),
    "pm.max_spawn_rate": (8, 1),
    "access.suppress_path": (8, 2),
    "listen.setfib": (8, 2),
}
_PHP_KEYS = ("memory_limit", "max_execution_time", "error_log")
_ARRAYS = {
    **_keys(TEXT, "php_value php_admin_value access.suppress_path"),
    **_keys(SWITCH, "php_flag php_admin_flag"),
    "env": (r"(?s).+", "some text"),
}


@dataclass
class Block:
    """The global section or a pool, over all the places that open it."""

    name: str
    origin: Origin
    # By lower-case key; of the arrays, only such as "php_value[memory_limit]", for `_PHP_KEYS`.
    lines: dict[str, list[IniLine]] = field(default_factory=dict)
    sections: list[Origin] = field(default_factory=list)
    # Every line, by its name with any key. These may hold secrets, so no fact keeps their values.
    everything: dict[str, list[IniLine]] = field(default_factory=dict)


@dataclass
class FpmConfig:
    """One master's files, as read so far."""

    top: Block
    pools: dict[str, Block] = field(default_factory=dict)  # By lower-case name.
    files: list[str] = field(default_factory=list)
    include_patterns: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    unread: list[Unknown] = field(default_factory=list)


def read_fpm_config(
    host: Host,
    main_file: str,
    prefix: str,
    environment: Mapping[str, str],
    pools: Sequence[str] = (),
    version: str | None = None,
) -> FpmConfig:
    """PHP-FPM stops at its first error; this notes each and reads on.

    `pools` are the files to read where a copy lacks the main one. An unknown `version` of PHP is
    taken to have every setting.
    """
    reader = _FpmReader(host, main_file, prefix, environment, version)
    if not reader.read(main_file, ()) and not reader.config.unread:
        for path in pools:
            reader.read(path, ())
    if not reader.config.files and not reader.config.unread:
        reader.config.unread.append(Unknown(f"{main_file} is not there"))
    return reader.config


class _FpmReader:
    def __init__(
        self,
        host: Host,
        main: str,
        prefix: str,
        environment: Mapping[str, str],
        version: str | None,
    ) -> None:
        self._host = host
        self._version = tuple(map(int, version.split("."))) if version else None
        self._prefix = prefix
        self._environment = environment
        self.config = FpmConfig(Block("global", Origin(main, 1)))
        self._block = self.config.top  # A section runs on past the end of its file.

    def read(self, path: str, outer: tuple[str, ...]) -> bool:
        text = read_config(self._host, path, self.config.unread)
        if text is None:
            return False
        self.config.files.append(path)
        for number, line in enumerate(text.split("\n"), 1):
            if line and line[0] != ";":
                self._read_line(line, Origin(path, number), (*outer, path))
        return True

    def _refuse(self, cause: str, origin: Origin) -> None:
        self.config.problems.append(Problem(cause, origin, fatal=True))

    def _read_line(self, line: str, origin: Origin, stack: tuple[str, ...]) -> None:
        if line.lstrip(f"{BOM} \t").startswith("#"):
            self._refuse("a comment starts with `;`, not `#`", origin)
            return
        try:
            items = list(scan(line, self._environment))
        except IniSyntaxError:
            self._refuse("syntax error: a value with any of =&|^~!()\"' needs quotes", origin)
            return
        for item in items:
            if isinstance(item, IniSection):
                self._open(item.name, origin)
            elif item.value is None:
                self._refuse("this line is not `name = value`", origin)
            elif self._version and self._version < (since := _SINCE.get(item.name.lower(), ())):
                self._refuse(f"{item.name} needs PHP {'.'.join(map(str, since))} or later", origin)
            elif item.key is not None:
                self._assign_array(item, item.value, origin)
            elif item.name == "include":
                self._include(item.value, origin, stack)
            else:
                self._assign(item.name.lower(), item.value, origin)

    def _open(self, name: str, origin: Origin) -> None:
        if name.lower() == "global":
            self._block = self.config.top
        else:
            self._block = self.config.pools.setdefault(name.lower(), Block(name, origin))
            self._block.sections.append(origin)

    def _include(self, written: Fact[str], origin: Origin, stack: tuple[str, ...]) -> None:
        if isinstance(written, Unknown):
            self.config.unread.append(Unknown(f"{origin}: cannot follow include: {written.reason}"))
            return
        pattern = posixpath.join(self._prefix, written)
        self.config.include_patterns.append(pattern)
        directory, name = posixpath.split(pattern)
        if (
            has_wildcard(name)
            and not has_wildcard(directory)
            and self._host.stat(directory) is None
        ):
            if self._host.live:
                self._refuse(f"there is no directory {directory}", origin)
            else:
                self.config.unread.append(Unknown(f"{origin}: {directory} is not in the copy"))
        for path in glob(self._host, pattern, self.config.unread):
            if len(self.config.files) >= MAX_FILES:
                self.config.unread.append(Unknown(f"PHP-FPM includes over {MAX_FILES} files"))
                return
            if len(stack) >= MAX_DEPTH or path in stack:
                self._refuse(f"includes nest more than {MAX_DEPTH} files deep", origin)
                return
            if not self.read(path, stack) and self._host.stat(path) is None:
                self._refuse(f"{path} is a link to nothing", origin)

    def _assign(self, key: str, value: Fact[str], origin: Origin) -> None:
        in_pool = self._block is not self.config.top
        keys, others = (POOL_KEYS, GLOBAL_KEYS) if in_pool else (GLOBAL_KEYS, POOL_KEYS)
        if key in keys:
            if (line := self._checked(key, keys[key], value, origin)) is not None:
                self._block.lines.setdefault(key, []).append(line)
                self._block.everything.setdefault(key, []).append(line)
        elif key in others:
            self._refuse(f"{key} belongs in {'[global]' if in_pool else 'a pool'}", origin)
        else:  # The name is not repeated, since a stray line could be part of a secret.
            self._refuse(f"unknown setting{suggestion(key, keys)}", origin)

    def _assign_array(self, entry: IniEntry, value: Fact[str], origin: Origin) -> None:
        if self._block is self.config.top:
            self._refuse("`name[key]` settings belong in a pool", origin)
        elif entry.name not in _ARRAYS:
            self._refuse(f"unknown setting{suggestion(entry.name, _ARRAYS)}", origin)
        elif bool(entry.key) == (entry.name == "access.suppress_path"):
            self._refuse(f"{entry.name} has the wrong key between its brackets", origin)
        else:
            line = self._checked(entry.name, _ARRAYS[entry.name], value, origin)
            if line:
                self._block.everything.setdefault(f"{entry.name}[{entry.key}]", []).append(line)
            if line and entry.key in _PHP_KEYS and entry.name.endswith("_value"):
                self._block.lines.setdefault(f"{entry.name}[{entry.key}]", []).append(line)

    def _checked(
        self, key: str, kind: tuple[str, str], value: Fact[str], origin: Origin
    ) -> Optional[IniLine]:
        if isinstance(value, Unknown):
            return IniLine(Unknown(f"{key} at {origin}: {value.reason}"), origin)
        if not re.fullmatch(kind[0], value):
            self._refuse(f"{key} must be {kind[1]}", origin)
            return None
        if "$pool" in value and self._block is self.config.top:
            self._refuse("$pool has no meaning outside a pool", origin)
            return None
        return IniLine(value.replace("$pool", self._block.name), origin)
