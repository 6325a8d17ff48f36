"""mod_wsgi's daemon groups, and which of them runs each script. As in mod_wsgi 4.9."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Optional

from tuner.httpd.semantics.tunables import atoi
from tuner.httpd.semantics.virtual_hosts import FoundDirective, VirtualHost, VirtualHosts
from tuner.model.config import Directive
from tuner.model.setting import Setting
from tuner.model.unknown import Fact, Unknown

DIRECTIVE = "WSGIDaemonProcess"
GLOBAL = "%{GLOBAL}"  # As a process group, Apache's own children; else the main interpreter.
OWN_THREADS = 3  # A daemon's main thread, and two that watch for deadlocks and timeouts.
DEFAULTS = {"processes": "1", "threads": "15", "listen-backlog": "100", "connect-timeout": "15"}


class DaemonGroup(NamedTuple):
    number: int  # From 1, in reading order. Its socket's name ends with it.
    line: Directive
    server: VirtualHost

    @property
    def name(self) -> str:
        return self.line.args[0]

    @property
    def key(self) -> str:
        return f"wsgi/{self.name}"

    @property
    def scope(self) -> str:
        """As in the target of a change to one of its options."""
        return f"{DIRECTIVE} {self.name}"

    def option(self, name: str) -> Setting:
        origin = self.line.origin
        if self.line.doubt:
            unknown = Unknown(f"{DIRECTIVE} at {origin} is uncertain: {self.line.doubt}")
            return Setting(name, unknown, unknown, origin)
        value = _options(self.line.args[1:]).get(name)
        effective = DEFAULTS.get(name) if value is None else value
        if effective is not None and name in DEFAULTS:
            effective = str(atoi(effective))
        return Setting(name, value, effective, origin)

    @property
    def shape(self) -> Fact[tuple[int, int]]:
        """Its processes, and the threads in each."""
        processes, threads = self.option("processes").number, self.option("threads").number
        if isinstance(processes, Unknown):
            return processes
        return threads if isinstance(threads, Unknown) else (max(1, processes), max(0, threads))


class Script(NamedTuple):
    """A line that makes mod_wsgi run something."""

    found: FoundDirective
    process_group: Optional[str]  # Empty if embedded; None if each request decides.
    application_group: Optional[str]  # None where no line sets one.


def daemon_groups(servers: VirtualHosts) -> tuple[DaemonGroup, ...]:
    lines = (x for x in servers.find(DIRECTIVE) if x.directive.args)
    return tuple(DaemonGroup(n, x.directive, x.server) for n, x in enumerate(lines, 1))


def scripts(servers: VirtualHosts) -> Iterator[Script]:
    names = ("WSGIProcessGroup", "WSGIApplicationGroup")
    by_server: dict[tuple[str, VirtualHost], list[FoundDirective]] = {}
    for name in names:
        for found in (x for x in servers.find(name) if x.directive.args):
            by_server.setdefault((name, found.server), []).append(found)

    def values(found: FoundDirective, name: str, option: str) -> list[Optional[str]]:
        """One for the script's own server; a script of the main server is every host's too."""
        if given := _options(found.directive.args[2:]).get(option):
            return [given]
        main = by_server.get((name, servers.main), [])
        hosts = [found.server] if found.server.section else servers.vhosts or [servers.main]
        lines = ([*main, *by_server.get((name, x), [])] for x in hosts)
        return list(dict.fromkeys(_winner(found, each) for each in lines))

    handlers = servers.find("SetHandler", "AddHandler")
    for found in (
        *servers.find("WSGIScriptAlias", "WSGIScriptAliasMatch"),
        *(x for x in handlers if x.directive.args[:1] == ("wsgi-script",)),
    ):
        interpreter = next(filter(None, values(found, names[1], "application-group")), None)
        groups = values(found, names[0], "process-group")
        # The other hosts only inherit a script that some send to a group, and seldom serve it.
        for group in [x for x in groups if x] or [GLOBAL]:
            chosen = "" if group == GLOBAL else None if group.startswith("%{") else group
            yield Script(found, chosen, interpreter)


def is_embedded(servers: VirtualHosts) -> bool:
    """Whether Apache's own children run a Python application."""
    if not servers.config.has_module("wsgi"):
        return False
    is_refused = servers.main.setting("WSGIRestrictEmbedded").effective == "On"
    return not is_refused and any(x.process_group == "" for x in scripts(servers))


def _winner(script: FoundDirective, lines: list[FoundDirective]) -> Optional[str]:
    """A section that holds the script beats its server, which beats the main server."""
    holding = [x for x in lines if all(_may_hold(each, script) for each in x.sections)]
    ranked = sorted(holding, key=lambda x: bool(x.sections))
    return ranked[-1].directive.args[0] if ranked else None


def _may_hold(section: Directive, script: FoundDirective) -> bool:
    """False only for a plain path that the script's own does not begin with."""
    args = script.directive.args
    paths = dict(zip(("location", "directory"), args))
    if script.directive.name != "wsgiscriptalias" or section.name not in paths:
        return True
    prefix = section.text.rstrip("/") + "/"
    return bool(set(prefix) & set("*?[~")) or f"{paths[section.name]}/".startswith(prefix)


def _options(words: tuple[str, ...]) -> dict[str, str]:
    pairs = (word.partition("=") for word in words)
    return {name: value.strip("\"'") for name, equals, value in pairs if equals}
