"""What PHP-FPM makes of its settings: defaults, adjustments and the values that it refuses."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, Optional

from tuner.model.config import Problem
from tuner.model.lane import is_own_setting, source_of
from tuner.model.php import Pool
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.runtimes.fpm.config import (
    GLOBAL_KEYS,
    INTEGER,
    POOL_KEYS,
    SWITCH,
    TIME,
    Block,
    FpmConfig,
)
from tuner.probe.runtimes.php.ini import Ini, IniLine, ini_setting, setting_of
from tuner.probe.runtimes.php.syntax import leading_number

# The settings that are kept, with their defaults. Times are in seconds.
_GLOBAL_DEFAULTS: dict[str, Optional[str]] = {
    "pid": None,
    "error_log": "log/php-fpm.log",
    "daemonize": "1",
    "process.max": "0",
    "process_control_timeout": "0",
    "emergency_restart_threshold": "0",
    "emergency_restart_interval": "0",
    "rlimit_files": "0",
}
_POOL_DEFAULTS = {
    **dict.fromkeys(("pm", "listen", "listen.backlog", "user", "group", "slowlog", "access.log")),
    **dict.fromkeys(("pm.status_path", "pm.status_listen")),
    **dict.fromkeys(("pm.max_children", "pm.start_servers", "pm.max_requests"), "0"),
    **dict.fromkeys(("pm.min_spare_servers", "pm.max_spare_servers", "rlimit_files"), "0"),
    "process.priority": None,
    **dict.fromkeys(("request_slowlog_timeout", "request_terminate_timeout"), "0"),
    "pm.max_spawn_rate": "32",
    "pm.process_idle_timeout": "10",
}
_SPARES = ("pm.min_spare_servers", "pm.start_servers", "pm.max_spare_servers")
_SECONDS = {"m": 60, "h": 3600, "d": 86400}
_OLD_BACKLOG = 511  # From PHP 8.2 the default is -1, which is the kernel's maximum.
_TCP_ADDRESS = re.compile(r"[0-9]+|.*:.*")

_Settings = dict[str, Setting]


class FpmBuild(NamedTuple):
    """What the files do not say about the PHP-FPM that reads them."""

    version: Optional[str]
    prefix: str
    needs_user: bool  # Whether it runs as root, and may not leave its workers so.


def global_settings(config: FpmConfig, build: FpmBuild) -> _Settings:
    settings = _settings(config.top, _GLOBAL_DEFAULTS, GLOBAL_KEYS)
    state = "/var" if build.prefix == "/usr" else f"{build.prefix}/var"
    for key in ("pid", "error_log"):
        if settings[key].effective != "syslog":
            _make_absolute(settings, key, state)
    return settings


def build_pools(
    config: FpmConfig, ini: Ini, build: FpmBuild
) -> tuple[tuple[Pool, ...], list[Problem]]:
    pools, problems = [], []
    listeners: dict[str, str] = {}
    for block in config.pools.values():
        settings = _settings(block, _POOL_DEFAULTS, POOL_KEYS)
        _resolve_paths(block, settings, build)
        _adjust(settings, build)
        settings["memory_limit"] = ini.capped(_php_setting("memory_limit", block, ini))
        for key in ("max_execution_time", "error_log"):
            if _own_lines(key, block):
                settings[key] = _php_setting(key, block, ini)
        refusals = [*_size_refusals(settings), *_other_refusals(settings, build)]
        listen = known(settings["listen"].effective)
        if listen and (first := listeners.setdefault(listen, block.name)) != block.name:
            refusals.append(("listen", f"pool {first} already listens there"))
        problems += [
            Problem(f"pool {block.name}: {cause}", settings[key].origin or block.origin, fatal=True)
            for key, cause in refusals
        ]
        source = config.pools.get((source_of(block.name) or "").lower())
        unlike = tuple(_differences(block, source)) if source else ()
        pools.append(Pool(block.name, block.origin, settings, (), tuple(block.sections), unlike))
    if not pools:
        problems.append(Problem("no pool is defined", config.top.origin, fatal=True))
    return tuple(pools), problems


def refused_sizes(config: FpmConfig) -> Iterator[Problem]:
    """For pools whose other files are not known: only where these lines give every number."""
    for block in config.pools.values():
        settings = _settings(block, _POOL_DEFAULTS, POOL_KEYS)
        written = (str(settings[key].value) for key in (*_SPARES, "pm.max_children"))
        if all(value.isdigit() for value in written):
            _adjust(settings, FpmBuild(None, "", needs_user=False))
            for key, cause in _size_refusals(settings):
                origin = settings[key].origin or block.origin
                yield Problem(f"pool {block.name}: {cause}", origin, fatal=True)


def _differences(lane: Block, source: Block) -> Iterator[Origin]:
    for key in {**source.everything, **lane.everything}:
        theirs, own = (block.everything.get(key, []) for block in (source, lane))
        values = [[known(line.value) for line in lines] for lines in (theirs, own)]
        if values[0] != values[1] and not is_own_setting(key):
            yield (theirs or own)[-1].origin


def _settings(
    block: Block, defaults: Mapping[str, Optional[str]], kinds: dict[str, tuple[str, str]]
) -> _Settings:
    settings = {}
    for key, default in defaults.items():
        lines = block.lines.get(key, ())
        effective = _meaning(key, kinds[key], lines[-1].value) if lines else default
        settings[key] = setting_of(key, lines, effective)
    return settings


def _meaning(key: str, kind: tuple[str, str], value: Fact[str]) -> Fact[Optional[str]]:
    if isinstance(value, Unknown):
        return value
    if kind == TIME:
        return str(leading_number(value) * _SECONDS.get(value[-1], 1))
    if kind == SWITCH:
        return "1" if value in ("1", "yes", "on", "true") else "0"
    if kind == INTEGER:
        return str(leading_number(value))
    return value.lower() if key == "pm" else value or None


def effective_text(setting: Setting) -> str:
    """Empty where it is not set, or not known."""
    return setting.effective if isinstance(setting.effective, str) else ""


def _set(settings: _Settings, key: str, effective: Fact[Optional[str]]) -> None:
    settings[key] = replace(settings[key], effective=effective)


def _make_absolute(settings: _Settings, key: str, prefix: Fact[str]) -> None:
    path = known(settings[key].effective)
    if not path or path.startswith("/"):
        return
    if isinstance(prefix, Unknown):
        _set(settings, key, prefix)
    else:
        _set(settings, key, posixpath.join(prefix, path))


def _resolve_paths(block: Block, settings: _Settings, build: FpmBuild) -> None:
    own = block.lines["prefix"][-1].value if "prefix" in block.lines else ""
    prefix = own if isinstance(own, Unknown) else posixpath.join(build.prefix, own).rstrip("/")
    for key in ("listen", "pm.status_listen"):
        if not _TCP_ADDRESS.fullmatch(effective_text(settings[key])):
            _make_absolute(settings, key, prefix)
    for key in ("slowlog", "access.log"):
        _make_absolute(settings, key, prefix)


def _adjust(settings: _Settings, build: FpmBuild) -> None:
    mode = settings["pm"].effective
    low, start, high = (settings[key].number for key in _SPARES)
    if mode == "ondemand":
        for key in _SPARES:
            _set(settings, key, "0")
    elif mode == "dynamic" and isinstance(start, int) and start <= 0:
        if isinstance(low, int) and isinstance(high, int):
            _set(settings, "pm.start_servers", str(low + (high - low) // 2))
        else:
            _set(settings, "pm.start_servers", Unknown("it follows from unknown spare servers"))
    backlog = settings["listen.backlog"]
    if build.version is None:
        if backlog.origin is None:
            _set(settings, backlog.name, Unknown("the default backlog depends on PHP's version"))
        return
    recent = [int(part) for part in build.version.split(".")] >= [8, 2]
    default = -1 if recent else _OLD_BACKLOG
    written = known(backlog.number)
    if backlog.origin is None or (mode == "ondemand" and written is not None and written < default):
        _set(settings, backlog.name, str(default))


def _own_lines(key: str, block: Block) -> list[IniLine]:
    # PHP-FPM applies each list backwards, so a pool's first line wins, unlike its other settings.
    lists = (block.lines.get(f"{name}[{key}]", []) for name in ("php_value", "php_admin_value"))
    return [line for lines in lists for line in reversed(lines)]


def _php_setting(key: str, block: Block, ini: Ini) -> Setting:
    own = _own_lines(key, block)
    setting = ini_setting(key, [*ini.lines.get(key, ()), *own])
    return replace(setting, effective=ini.unread[0]) if ini.unread and not own else setting


def _size_refusals(settings: _Settings) -> Iterator[tuple[str, str]]:
    """Each refused setting with its cause. An unknown value is given the benefit of the doubt."""
    mode = known(settings["pm"].effective)
    ladder = [*_SPARES, "pm.max_children"] if mode == "dynamic" else ["pm.max_children"]
    extra = {"dynamic": ["pm.max_spawn_rate"], "ondemand": ["pm.process_idle_timeout"]}
    numbers = {key: known(settings[key].number) for key in (*ladder, *extra.get(mode or "", ()))}
    for key, number in numbers.items():
        if number is not None and number < 1 and key != "pm.start_servers":
            yield key, f"{key} must be at least 1"
            return
    if mode != "dynamic":
        return
    low, start, high, children = ladder
    for lesser, greater in ((high, children), (low, high), (low, start), (start, high)):
        first, second = numbers[lesser], numbers[greater]
        if first is not None and second is not None and first > second:
            blamed = start if greater == start else lesser
            yield blamed, f"{lesser} ({first}) must not be above {greater} ({second})"
            return


def _other_refusals(settings: _Settings, build: FpmBuild) -> Iterator[tuple[str, str]]:
    for key in ("pm", "listen", "user") if build.needs_user else ("pm", "listen"):
        if settings[key].effective is None:
            yield key, f"{key} is not set"
    for key in ("user", "group"):
        if re.search(r"\s#", effective_text(settings[key])):
            yield key, f"there is no such {key}: a comment starts with `;`, not `#`"
    status = known(settings["pm.status_path"].effective)
    if status and not re.fullmatch(r"/[\w/.~-]+", status, re.A):
        yield "pm.status_path", "pm.status_path must be a plain path that starts with /"
    slow = known(settings["request_slowlog_timeout"].number)
    terminate = known(settings["request_terminate_timeout"].number)
    if slow and settings["slowlog"].effective is None:
        yield "request_slowlog_timeout", "request_slowlog_timeout needs slowlog"
    if slow and terminate and slow > terminate:
        yield "request_slowlog_timeout", "request_slowlog_timeout exceeds request_terminate_timeout"
