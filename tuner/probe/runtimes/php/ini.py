"""The php.ini values that bear on memory, time and logging, for PHP-FPM and mod_php."""

from __future__ import annotations

import math
import posixpath
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Optional

from tuner.host.base import Host
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.config import Directive, Problem
from tuner.model.php import VALUE_DIRECTIVES
from tuner.model.setting import Origin, Setting, Shadowed
from tuner.model.units import GIB, KIB, MIB
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.programs import text_in_program
from tuner.probe.runtimes.php.layouts import mod_php_directories
from tuner.probe.runtimes.php.syntax import IniSection, IniSyntaxError, leading_number, scan
from tuner.probe.textfiles import last_wins, names_in, read_config

OPCACHE_LOADED, XDEBUG_LOADED = "zend_extension.opcache", "zend_extension.xdebug"
_CEILING, _XDEBUG_MODE = "max_memory_limit", "xdebug.mode"
_OLDER_CACHES = r"\b(?:apc|xcache|eaccelerator)\.so$"  # They did OPcache's work before PHP 5.5.
_BUILT_IN_SINCE = (8, 5)  # OPcache, and the ceiling.

_LEAST_MEMORY_BYTES = 2 * MIB  # PHP's first chunk of heap: it refuses a lower limit.
_QUANTITY = re.compile(r"(-?)(?:0x([0-9a-f]{1,16})|0o?([0-7]{1,20})|([0-9]{1,20}))", re.I)
_FACTORS = {"k": KIB, "m": MIB, "g": GIB}
# OPcache sizes its shared memory before Apache's own directives apply.
_STARTUP_ONLY = ("opcache.memory_consumption", "opcache.max_accelerated_files")


class IniLine(NamedTuple):
    value: Fact[str]
    origin: Origin


@dataclass
class Ini:
    """The assignments in PHP's ini files, in reading order."""

    lines: dict[str, list[IniLine]] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    unread: list[Unknown] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    loads_extensions: bool = False  # Whether a file of the scan directory does.
    lacks: str = ""  # The scan directory, where a copy has none of the files that packages add.
    is_recent: bool = False  # PHP 8.5 or later. Found out only where it matters.
    xdebug_mode: str = ""  # From the environment, which beats the files.

    def learn_version(self, host: Host, program: str, version: str | None) -> None:
        if self.files and (_CEILING in self.lines or OPCACHE_LOADED not in self.lines):
            version = version or text_in_program(host, program, rb"By: PHP/(\d{1,2}\.\d{1,2})\.")
            self.is_recent = tuple(map(int, re.findall(r"\d+", version))) >= _BUILT_IN_SINCE

    def capped(self, memory_limit: Setting) -> Setting:
        """No pool, site or script gets more than max_memory_limit."""
        lines = self.lines.get(_CEILING, ()) if self.is_recent else ()
        most = known(ini_setting("memory_limit", lines).number) if lines else None
        asked = known(memory_limit.number)
        if most is None or most < 0 or asked is None or 0 <= asked <= most:
            return memory_limit
        return replace(memory_limit, effective=str(most))

    def xdebug_without_its_line(self) -> Setting | None:
        """The mode that these files give an Xdebug which some other file would have to load."""
        modes = () if XDEBUG_LOADED in self.lines else self.lines.get(_XDEBUG_MODE, ())
        return setting_of(_XDEBUG_MODE, modes, _xdebug_mode(modes[-1].value)) if modes else None

    def settings(self) -> dict[str, Setting]:
        settings = {key: ini_setting(key, self.lines.get(key, ())) for key in _KEYS}
        if self.files:
            loads = self.lines.get(OPCACHE_LOADED, [])
            unloaded = Unknown(f"this copy lacks the files in {self.lacks}")
            state = "On" if loads or self.is_recent else unloaded if self.lacks else "Off"
            settings[OPCACHE_LOADED] = setting_of(OPCACHE_LOADED, loads, state)
        if loads := self.lines.get(XDEBUG_LOADED, []):
            modes = self.lines.get(_XDEBUG_MODE, ())
            mode = modes[-1].value if modes else "develop"
            mode = _xdebug_mode(self.xdebug_mode or mode)
            settings[_XDEBUG_MODE] = setting_of(_XDEBUG_MODE, modes or loads[-1:], mode)
            settings[_XDEBUG_MODE] = replace(settings[_XDEBUG_MODE], value=mode, shadows=())
        settings["memory_limit"] = self.capped(settings["memory_limit"])
        if self.unread:
            return {key: replace(s, effective=self.unread[0]) for key, s in settings.items()}
        return settings


def read_ini(
    host: Host, places: Sequence[str], sapi: str, scanned: str, environment: Mapping[str, str]
) -> Ini:
    """The first php.ini in `places`, each a file or a directory, then the scan directories."""
    ini = Ini(xdebug_mode=environment.get("XDEBUG_MODE", ""))
    names = (f"/php-{sapi}.ini", "/php.ini")
    candidates = [*places[:1], *(place + name for name in names for place in places if place)]
    paths = [path for path in candidates if path and host.is_file(path)][:1]
    for directory in filter(None, scanned.split(":")):
        inside = (f"{directory}/{name}" for name in names_in(host, directory, ini.unread))
        paths += (path for path in inside if path.endswith(".ini") and not host.is_dir(path))
    _read_files(host, paths, environment, ini)
    is_whole = host.live or ini.loads_extensions or host.is_file("/bin/sh")
    if not (is_whole or (scanned and host.list_dir(scanned) == ())):
        ini.lacks = scanned or "PHP's scan directory"
    return ini


def read_ini_files(host: Host, paths: Sequence[str]) -> Ini:
    """Just these, of a PHP whose other files are not known."""
    ini = Ini(lacks="PHP's scan directory")
    _read_files(host, paths, {}, ini)
    return ini


def _read_files(host: Host, paths: Sequence[str], environment: Mapping[str, str], ini: Ini) -> None:
    for path in paths:
        if (text := read_config(host, path, ini.unread)) is not None:
            ini.files.append(path)
            _read_file(text, path, environment, ini)


def read_mod_php_files(host: Host, servers: VirtualHosts) -> Ini:
    config = servers.config
    library, chosen = "", []
    for directive in config.directives:
        args = directive.args
        if directive.name == "loadmodule" and len(args) == 2 and args[0].startswith("php"):
            library = library or posixpath.join(config.server_root, args[1])
        elif directive.name == "phpinidir" and args:
            chosen.append(posixpath.join(config.server_root, args[0]).rstrip("/"))
    home, scanned = mod_php_directories(host, library)
    ini = read_ini(host, chosen[:1] or [home], "apache2handler", scanned, {})
    ini.learn_version(host, library, "".join(re.findall(r"php(\d\.\d+)", library)[:1]))
    return ini


def read_mod_php_ini(host: Host, servers: VirtualHosts) -> dict[str, Setting]:
    """Nothing unless mod_php is loaded."""
    config = servers.config
    if not config.has_mod_php:
        return {}
    ini = read_mod_php_files(host, servers)
    for directive in config.directives:
        if directive.name in VALUE_DIRECTIVES and len(directive.args) == 2:
            key = directive.args[0]
            if key in _KEYS and key not in _STARTUP_ONLY:
                ini.lines.setdefault(key, []).append(_line(directive))
    settings = ini.settings()
    # Any child can serve any site, so each must have room for the largest.
    limits = (settings["memory_limit"], *_inner_memory_limits(servers))
    return {**settings, "memory_limit": ini.capped(max(limits, key=_allowed_bytes))}


def _line(directive: Directive) -> IniLine:
    value = Unknown(directive.doubt) if directive.doubt else directive.args[1]
    return IniLine(value, directive.origin)


def _inner_memory_limits(servers: VirtualHosts) -> list[Setting]:
    """Of each virtual host and section that sets one. No php_value overrides an admin's."""
    scopes: dict[int, list[Directive]] = {}
    for line, server, sections in servers.find("php_value", "php_admin_value"):
        if len(line.args) == 2 and line.args[0] == "memory_limit":
            section = sections[-1] if sections else server.section
            scopes.setdefault(section.order if section else -1, []).append(line)
    locked = any(line.name == "php_admin_value" for line in scopes.pop(-1, ()))
    last = (lines[-1] for lines in scopes.values())
    winners = (line for line in last if line.name == "php_admin_value" or not locked)
    return [ini_setting("memory_limit", [_line(line)]) for line in winners]


def _allowed_bytes(limit: Setting) -> float:
    """One that is not known may be the largest."""
    size_bytes = known(limit.number)
    return sys.maxsize if size_bytes is None else math.inf if size_bytes < 0 else size_bytes


def ini_setting(key: str, lines: Sequence[IniLine]) -> Setting:
    default, meaning = _KEYS[key]
    value = lines[-1].value if lines else default
    return setting_of(key, lines, value if isinstance(value, Unknown) else meaning(value))


def setting_of(key: str, lines: Sequence[IniLine], effective: Fact[Optional[str]]) -> Setting:
    """The setting that the last of these lines wins."""
    written = [Shadowed("?" if isinstance(v, Unknown) else v, origin) for v, origin in lines]
    return replace(last_wins(key, written, effective), value=lines[-1].value if lines else None)


def _read_file(text: str, path: str, environment: Mapping[str, str], ini: Ini) -> None:
    try:
        for item in scan(text, environment):
            if isinstance(item, IniSection):
                if item.name.upper().startswith(("PATH=", "HOST=")):
                    return  # The rest of the file is for one directory or site.
            elif item.value is not None and item.key is None:
                key = item.name
                is_scanned = not posixpath.basename(path).startswith(("php.", "php-"))
                ini.loads_extensions |= is_scanned and key.lower().endswith("extension")
                if key.lower() == "zend_extension":
                    name = re.search("opcache|xdebug", str(item.value))
                    key = f"zend_extension.{name[0]}" if name else key
                if key.lower().endswith("extension") and re.search(_OLDER_CACHES, str(item.value)):
                    key = OPCACHE_LOADED
                if key in (*_KEYS, OPCACHE_LOADED, XDEBUG_LOADED, _CEILING, _XDEBUG_MODE):
                    ini.lines.setdefault(key, []).append(
                        IniLine(item.value, Origin(path, item.line))
                    )
    except IniSyntaxError as error:
        cause = "syntax error: PHP ignores the rest of this file"
        ini.problems.append(Problem(cause, Origin(path, error.line), fatal=False))


def _bytes(text: str) -> str:
    """Only the last letter counts, so `1.5G` is 1 GiB and `128MB` is 128 bytes."""
    text = text.strip()
    match = _QUANTITY.match(text)
    if match is None:
        return "0"
    sign, hexadecimal, octal, decimal = match.groups()
    number = int(hexadecimal, 16) if hexadecimal else int(octal, 8) if octal else int(decimal)
    return str((-number if sign else number) * _FACTORS.get(text[-1].lower(), 1))


def _memory_limit(text: str) -> Fact[str]:
    if re.search(r"\$\w|\{\{|<%", text):
        return Unknown("memory_limit is a placeholder that something else must fill in")
    size_bytes = int(_bytes(text))
    if 0 <= size_bytes < _LEAST_MEMORY_BYTES:
        return Unknown(f"PHP reads memory_limit as {size_bytes} bytes", "write it like 128M")
    return str(max(size_bytes, -1))


def _xdebug_mode(text: Fact[str]) -> Fact[str]:
    """PHP reads a bare `off` as nothing."""
    if isinstance(text, Unknown):
        return text
    return ",".join(re.findall("develop|coverage|debug|gcstats|profile|trace", text)) or "off"


def _number(text: str) -> str:
    return str(leading_number(text))


def _switch(text: str) -> str:
    return "1" if text.lower() in ("on", "yes", "true") or leading_number(text) else "0"


_KEYS: dict[str, tuple[str, Callable[[str], Fact[str]]]] = {
    "memory_limit": ("128M", _memory_limit),
    "max_execution_time": ("30", _number),
    "error_log": ("", str),
    "upload_max_filesize": ("2M", _bytes),
    "post_max_size": ("8M", _bytes),
    "opcache.enable": ("1", _switch),
    "opcache.memory_consumption": ("128", _number),
    "opcache.max_accelerated_files": ("10000", _number),
    "opcache.validate_timestamps": ("1", _switch),
}
