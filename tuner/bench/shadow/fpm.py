"""PHP-FPM's configuration, with the shadow's own sockets, PID file and logs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from tuner.bench.shadow.apache import PHP_PATHS, is_php_path
from tuner.bench.shadow.model import LOOPBACK
from tuner.bench.shadow.paths import ShadowPaths
from tuner.host.base import Host
from tuner.model.errors import InputError
from tuner.model.lane import SUFFIX, SWITCH, both_lanes, source_of
from tuner.model.php import Fpm, Pool
from tuner.model.unknown import known

_FASTCGI = re.compile(
    r"unix:(?P<socket>[^|]+)\|fcgi:|fcgi://(?P<host>\[[^\]]+\]|[\w.-]+):(?P<port>\d+)", re.I
)
_LOCAL = re.compile(r"localhost|127\.[\d.]+|\[::1?\]|0\.0\.0\.0", re.I)
_SECTION = re.compile(r"""\s*\[["']?([^\]"']*)""")
_SETTING = re.compile(r"""\s*([\w.]+)\s*(?:\[["']?([^\]"']*)["']?\])?\s*=\s*["']?(.*)""")
_REPLACED = ("pid", "error_log", "daemonize", "listen", "pm.status_listen", "slowlog")
_NEED_ROOT = ("listen.owner", "listen.group", "listen.acl_users", "listen.acl_groups")
_DEBIAN_ALTERNATIVE = "php-fpm.sock"  # A link that exists only while PHP-FPM runs.


class Addresses:
    """Which pool each FastCGI address in Apache's configuration leads to."""

    def __init__(self, host: Host, fpms: Sequence[Fpm], place: ShadowPaths) -> None:
        self._host, self._place = host, place
        self._pools: dict[str, tuple[Fpm, Pool]] = {}
        # A running master comes last, and so wins an address that a stopped one also names.
        for fpm in sorted(fpms, key=lambda fpm: known(fpm.service) is not None):
            for pool in known(fpm.pools) or ():
                address = self._listen(pool)
                self._pools[address] = fpm, pool
                if pool.name == "www" and "/" in address:
                    link = os.path.join(os.path.dirname(address), _DEBIAN_ALTERNATIVE)
                    self._pools[link] = fpm, pool

    def named(self, text: str) -> Iterator[tuple[str, tuple[Fpm, Pool] | None]]:
        """Each address in a line, with its pool."""
        matches = (found for each in both_lanes(text) for found in _FASTCGI.finditer(each))
        return ((found[0], self._pool(found)) for found in matches)

    def repointed(self, text: str) -> str:
        return _FASTCGI.sub(self._own, text) if "fcgi:" in text.lower() else text

    def own_listen(self, pool: Pool) -> str:
        address = self._listen(pool)
        # A handler makes the name of a lane's socket from that of its source.
        if (source := self._host.real_path(source_of(address) or "/")) in self._pools:
            return self._place.stand_in("socket", self._listen(self._pools[source][1])) + SUFFIX
        if "/" in address:
            return self._place.stand_in("socket", address)
        return f"{LOOPBACK}:{self._place.port(f'fastcgi {address}')}"

    def _own(self, found: re.Match[str]) -> str:
        use = self._pool(found)
        if found["socket"]:  # An unknown one may still be a real pool's, so it leads nowhere.
            socket = self.own_listen(use[1]) if use else self._place.path("none")
            return f"unix:{socket}{SWITCH * (SWITCH in found['socket'])}|fcgi:"
        return f"fcgi://{self.own_listen(use[1])}" if use else found[0]

    def _pool(self, found: re.Match[str]) -> tuple[Fpm, Pool] | None:
        if found["socket"]:
            socket = both_lanes(found["socket"])[0]
            return self._pools.get(self._host.real_path("/" + socket.lstrip("/")))
        use = self._pools.get(found["port"])
        written = use and known(use[1].setting("listen").effective)
        local = _LOCAL.fullmatch(found["host"]) or written == f"{found['host']}:{found['port']}"
        return use if local else None

    def _listen(self, pool: Pool) -> str:
        listen = known(pool.setting("listen").effective) or ""
        return self._host.real_path(listen) if "/" in listen else listen.rpartition(":")[2]


@dataclass
class FpmCopy:
    """One master, with only those of its pools that the site uses."""

    host: Host
    fpm: Fpm
    pools: Sequence[Pool]
    addresses: Addresses
    place: ShadowPaths
    directories: dict[str, str] = field(default_factory=dict)  # With the user who writes there.

    def path(self, suffix: str) -> str:
        return f"{self.place.stand_in('php-fpm', self.fpm.name)}.{suffix}"

    def text(self) -> str:
        kept = {pool.name.lower(): pool for pool in self.pools}
        sections: dict[str, list[str]] = {name: [] for name in ("global", *kept)}
        section = "global"
        for line in self._lines(self.fpm.main_file, iter(self.fpm.include_patterns)):
            if opened := _SECTION.match(line):
                section = opened[1].lower()
            elif section in sections and (setting := _SETTING.match(line)):
                sections[section] += self._turned(setting, kept.get(section))
        lines = ["[global]", *sections["global"]]
        lines += [f"pid = {self.path('pid')}", f"error_log = {self.path('log')}"]
        for name, pool in kept.items():
            lines += [
                f"[{pool.name}]",
                *sections[name],
                f"listen = {self.addresses.own_listen(pool)}",
                f"slowlog = {self.path('slow.log')}",
                f"php_admin_value[error_log] = {self._directory(pool)}/error_log",
            ]
        return "\n".join(lines) + "\n"

    def _lines(self, path: str, patterns: Iterator[str]) -> Iterator[str]:
        text = self.host.read_text(path)
        if not isinstance(text, str):
            raise InputError(f"a shadow cannot be made: {text or 'the file has gone'}", path)
        for line in text.removeprefix("\ufeff").split("\n"):
            setting = _SETTING.match(line)
            if setting and setting[1] == "include":
                pattern = next(patterns)
                for included in (x for x in self.fpm.files if PurePosixPath(x).match(pattern)):
                    yield from self._lines(included, patterns)
            else:
                yield line.rstrip("\r")

    def _turned(self, setting: re.Match[str], pool: Pool | None) -> list[str]:
        name, key = setting[1].lower(), setting[2]
        if name in _REPLACED or (name in _NEED_ROOT and os.geteuid()):
            return []
        if name == "access.log":
            return [f"access.log = {self.path('access.log')}"]
        if pool and name.startswith("php_") and key in PHP_PATHS and is_php_path(key, setting[3]):
            own = self._directory(pool) + (f"/{key}" if key.endswith("log") else "")
            return [f"{name}[{key}] = {own}"]
        return [setting[0]]

    def _directory(self, pool: Pool) -> str:
        path = self.place.stand_in("pool", f"{self.fpm.name}/{pool.name}")
        user = known(pool.setting("user").effective)
        self.directories[path] = user or ""
        return path
