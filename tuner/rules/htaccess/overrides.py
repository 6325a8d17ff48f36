"""Where the configuration turns overrides on and off."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple, Optional

from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.tunables import setting_of
from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts
from tuner.model.config import Directive
from tuner.model.setting import Setting
from tuner.model.unknown import need
from tuner.rules.htaccess.permits import permit_words
from tuner.rules.htaccess.sites import PathIndex, fixed_part, parent_of

NAMES = ("AllowOverride", "AllowOverrideList")


class Grant(NamedTuple):
    """An AllowOverride or AllowOverrideList line in a Directory section."""

    line: Directive
    server: VirtualHost
    section: Directive
    path: str  # For a section with wildcards, the directory that holds all that it matches.
    exact: bool


class OverrideState(NamedTuple):
    """What holds for one directory of one server."""

    allow_override: Setting
    allow_override_list: Optional[Setting]  # None where the configuration has no such line.

    @property
    def on(self) -> list[Setting]:
        """The settings that make httpd look for the files. It does where AllowOverride is unset."""
        settings = [self.allow_override] * (need(self.allow_override.effective) != "None")
        listed = self.allow_override_list
        if listed and need(listed.effective) not in (None, "", "None"):
            settings.append(listed)
        return settings

    @property
    def permit(self) -> str:
        listed = self.allow_override_list
        names = need(listed.effective) if listed and listed in self.on else None
        return permit_words(need(self.allow_override.effective), names)


class Overrides:
    def __init__(self, servers: VirtualHosts) -> None:
        self._any_list = bool(servers.find("allowoverridelist"))
        self._exact: dict[tuple[VirtualHost, str], list[Grant]] = {}
        self._inexact: dict[VirtualHost, list[Grant]] = {}
        self._plain = not (self._any_list or servers.config.gaps or servers.config.windows)
        self._states: dict[int, OverrideState] = {}
        self._uses: dict[tuple[str, int], int] = {}
        by_path: dict[str, list[Grant]] = {}
        for line, server, sections in servers.find(*NAMES):
            place = (line.file, line.line)
            self._uses[place] = self._uses.get(place, 0) + 1
            section = sections[0] if len(sections) == 1 else None
            if section and section.name == "directory" and len(section.args) == 1:
                fixed = fixed_part(section.args[0])
                grant = Grant(line, server, section, servers.path(fixed), fixed == section.args[0])
                by_path.setdefault(grant.path, []).append(grant)
                if grant.exact:
                    self._exact.setdefault((server, grant.path), []).append(grant)
                else:
                    self._inexact.setdefault(server, []).append(grant)
        self.grants = PathIndex(by_path)
        self.all_off = (
            self._plain
            and (servers.main, "/") in self._exact
            and all(x.line.args == ("None",) for grants in by_path.values() for x in grants)
        )

    def inexact(self, server: VirtualHost) -> list[Grant]:
        """The lines that bind this server from sections with wildcards."""
        own = self._inexact.get(server, [])
        return own + self._inexact.get(server.servers.main, []) if server.section else own

    def state(self, server: VirtualHost, path: str) -> OverrideState:
        if line := self._nearest_line(server, path):
            if line.order not in self._states:
                self._states[line.order] = OverrideState(setting_of(line, NAMES[0]), None)
            return self._states[line.order]
        config = directory_config(server, path)
        return OverrideState(
            config.allow_override, config.allow_override_list if self._any_list else None
        )

    def plainly_allows_all(self, server: VirtualHost, path: str) -> bool:
        line = self._nearest_line(server, path)
        return line is not None and line.args == ("All",)

    def _nearest_line(self, server: VirtualHost, path: str) -> Directive | None:
        """The line that wins, where that takes no merging. Thousands of hosts may ask."""
        main = server.servers.main
        if not self._plain or server in self._inexact or main in self._inexact:
            return None
        while not (grants := self._exact.get((server, path)) or self._exact.get((main, path))):
            if path == "/":
                return None
            path = parent_of(path)
        return grants[-1].line if grants[-1].line.args in (("All",), ("None",)) else None

    def own(self, server: VirtualHost, path: str) -> list[Grant]:
        """This server's lines for exactly this directory."""
        return self._exact.get((server, path), [])

    def is_shared(self, line: Directive) -> bool:
        """Whether several places include this one line."""
        return self._uses[line.file, line.line] > 1


@lru_cache(maxsize=1)  # Three rules ask.
def overrides_of(servers: VirtualHosts) -> Overrides:
    return Overrides(servers)
