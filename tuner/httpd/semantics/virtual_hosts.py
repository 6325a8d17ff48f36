"""The main server and the virtual hosts, with what each one ends up using."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain
from operator import attrgetter
from typing import NamedTuple, Optional

from tuner.httpd.semantics.mpm import DEPENDS_ON, MPM_DIRECTIVES, Clamp, clamp_lines
from tuner.httpd.semantics.patterns import resolve_path
from tuner.httpd.semantics.sections import DirectorySections
from tuner.httpd.semantics.tunables import (
    SIZING,
    atoi,
    canonical,
    default_of,
    key_of,
    last_wins,
)
from tuner.model.config import Config, Directive, Gap, at_least
from tuner.model.secrecy import without_login
from tuner.model.setting import Setting
from tuner.model.unknown import Fact, Unknown

_ALWAYS_TUNABLE = (
    "MaxConnectionsPerChild",
    "ListenBacklog",
    "KeepAlive",
    "KeepAliveTimeout",
    "MaxKeepAliveRequests",
    "Timeout",
    "HostnameLookups",
    "EnableSendfile",
    "EnableMMAP",
)
GLOBAL_ONLY = SIZING | {"MaxConnectionsPerChild", "ListenBacklog", "AsyncRequestWorkerFactor"}
# httpd marks these as unset with a value that a virtual host can also write.
_MEANS_INHERIT = {"Timeout": "0", "KeepAliveTimeout": "0", "MaxKeepAliveRequests": "-1"}
_WORKER_LIMITS = ("MaxRequestWorkers", "ThreadsPerChild", "ServerLimit")
_ANY_ADDRESS = ("*", "_default_", "0.0.0.0", "[::]")


class FoundDirective(NamedTuple):
    directive: Directive
    server: VirtualHost
    sections: tuple[Directive, ...]  # Those around it, outermost first, without the VirtualHost.


class VirtualHost:
    """The main server, or one virtual host."""

    def __init__(self, servers: VirtualHosts, section: Optional[Directive]) -> None:
        self.servers = servers
        self.section = section
        self.addresses = section.args if section else ()
        self.directives = (section.children or ()) if section else servers.config.directives
        self._settings: dict[str, Setting] = {}
        self._own: dict[str, list[Directive]] | None = None
        self._document_root: str | None = None
        self._directories: DirectorySections | None = None

    def __repr__(self) -> str:
        return f"<Server {self.name}>"

    @property
    def name(self) -> str:
        named = self.own("servername")
        if named and named[-1].args:
            return without_login(named[-1].args[0])
        return " ".join(self.addresses) if self.section else "the main server"

    @property
    def names(self) -> set[str]:
        """In lower case: its name, that without a scheme and a port, and its aliases."""
        names = {self.name, *(alias for line in self.own("serveralias") for alias in line.args)}
        if self.own("servername"):
            names.add(re.sub(r"^\w+://|:[0-9]+$", "", self.name))
        return {name.lower() for name in names}

    @property
    def document_root(self) -> str | None:
        """Its own or the inherited one; None if no line gives a path that can be known."""
        if self._document_root is None:
            self._document_root = self._find_document_root()
        return self._document_root

    def _find_document_root(self) -> str | None:
        lines = self.own("documentroot")
        if not lines and not self.servers.last_gap(self.section):
            lines = self.servers.main.own("documentroot")
        if not lines or not lines[-1].args or "${" in lines[-1].args[0]:
            return None
        return self.servers.path(lines[-1].args[0])

    @property
    def directories(self) -> DirectorySections:
        """Its own Directory and DirectoryMatch sections."""
        if self._directories is None:
            sections = (*self.own("directory"), *self.own("directorymatch"))
            self._directories = DirectorySections(sections, self.servers.config.windows)
        return self._directories

    @property
    def serves_tls(self) -> bool:
        """By SSLEngine, which is inherited. Without one, by a certificate on an https listener."""
        main = self.servers.main
        if engine := self.own("sslengine") or main.own("sslengine"):
            return engine[-1].text.lower() == "on"
        if not (self.own("sslcertificatefile") or main.own("sslcertificatefile")):
            return False
        return not self.servers._https.isdisjoint(map(_address_key, self.addresses))

    def own(self, name: str) -> tuple[Directive, ...]:
        """The lines directly in this server, outside any inner section."""
        if self._own is None:
            self._own = defaultdict(list)
            for directive in self.directives:
                self._own[directive.name].append(directive)
        return tuple(self._own.get(key_of(name), ()))

    def setting(self, name: str) -> Setting:
        """This server's own lines, and the value in effect for it."""
        found = self._settings.get(name)
        if found is None:
            found = self._settings[name] = self._shared_setting(name)
        return found

    def _shared_setting(self, name: str) -> Setting:
        """Hosts on the same addresses that write nothing all get the same."""
        servers = self.servers
        if self.section is None or servers.config.gaps or self.own(name):
            return self._setting(canonical(name))
        setting = servers._unwritten.get((name, self.addresses))
        if setting is None:
            setting = self._setting(canonical(name))
            if not isinstance(setting.effective, Unknown):  # Its reason may name this host.
                servers._unwritten[name, self.addresses] = setting
        return setting

    def _setting(self, name: str) -> Setting:
        if self.section is None:
            return self.servers._sized(name) if name in SIZING else self._inherited(name)
        if name in GLOBAL_ONLY:
            return Setting(name, effective=self.servers.main.setting(name).effective)
        setting = self._inherited(name)
        return self._keep_alive_timeout(setting) if name == "KeepAliveTimeout" else setting

    def _written(self, name: str) -> Setting:
        lines = self.own(name)
        setting = last_wins(lines, name) if lines else Setting(name)
        gap = self.servers.last_gap(self.section)
        if gap and gap.is_absent:
            # An MPM is sized in one place, so the rest of its numbers are then the defaults.
            is_sized = name in SIZING and any(map(self.own, _WORKER_LIMITS))
            return setting if lines or is_sized else obscured(setting, gap)
        if gap and (not lines or gap.order > lines[-1].order):
            return obscured(setting, gap)
        return setting

    def _inherited(self, name: str) -> Setting:
        own = self._written(name)
        if self.section and own.effective in (None, _MEANS_INHERIT.get(name)):
            effective = self.servers.main.setting(name).effective
        elif own.effective is None:
            effective = default_of(name, self.servers.config)
        else:
            return own
        return Setting(name, own.value, effective, own.origin, own.shadows)

    def _keep_alive_timeout(self, own: Setting) -> Setting:
        """Between requests a connection belongs to the first host on its address.

        2.4 lets a host's own line overrule that; 2.2 does not.
        """
        if own.value is not None and at_least(self.servers.config.version, (2, 4)):
            return own
        firsts = {self.servers.first_on(address) for address in self.addresses}
        values = {first._inherited(own.name).effective for first in firsts}
        if len(values) > 1:
            reason = f"{own.name} of {self.name} differs between its addresses"
            return replace(own, effective=Unknown(reason, "set it in the virtual host"))
        return replace(own, effective=values.pop()) if values else own


def obscured(setting: Setting, gap: Gap) -> Setting:
    """A setting that configuration which could not be read may have changed."""
    where = f"{setting.name} may be set in what {gap.origin} reads: "
    unknown = Unknown(gap.reason if gap.is_absent else where + gap.reason)
    return replace(setting, value=unknown, effective=unknown)


class VirtualHosts:
    """A read-only view of a configuration, indexed on first use."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.main = VirtualHost(self, None)
        self._gaps = {gap.section: gap for gap in config.gaps if gap.hides_settings}
        self._gaps.update((gap.section, gap) for gap in config.gaps if not gap.is_absent)
        self._found: dict[frozenset[str], tuple[FoundDirective, ...]] = {}
        self._unwritten: dict[tuple[str, tuple[str, ...]], Setting] = {}

    @cached_property
    def vhosts(self) -> tuple[VirtualHost, ...]:
        return tuple(VirtualHost(self, section) for section in self.main.own("virtualhost"))

    @cached_property
    def all(self) -> tuple[VirtualHost, ...]:
        return (self.main, *self.vhosts)

    @cached_property
    def sites(self) -> tuple[VirtualHost, ...]:
        """Those that answer requests: the main server only on a port that no host takes whole."""
        taken = {port for host, port in self._firsts if host == "*"}
        ports = {x.args[0].rpartition(":")[2] for x in self.main.own("listen") if x.args}
        return self.vhosts if self.vhosts and ("*" in taken or ports <= taken) else self.all

    def sites_named(self, names: Sequence[str]) -> tuple[VirtualHost, ...]:
        """All, if no name is given."""
        wanted = {name.lower() for name in names}
        return tuple(x for x in self.sites if not wanted or wanted & x.names)

    def find(self, *names: str) -> tuple[FoundDirective, ...]:
        """Every occurrence of these directives or sections, in reading order."""
        keys = frozenset(map(key_of, names))
        if keys not in self._found:
            self._found[keys] = self._find(keys)
        return self._found[keys]

    def _find(self, keys: frozenset[str]) -> tuple[FoundDirective, ...]:
        if len(keys) == 1:
            (key,) = keys
            new = tuple.__new__  # Twice as fast as calling Found.
            lines = zip(*self._index.get(key, ((), ())))
            found = [
                new(FoundDirective, (line, server, sections)) for line, (server, sections) in lines
            ]
        else:
            parts = list(filter(None, map(self.find, keys)))
            if len(parts) == 1:
                return parts[0]
            found = list(chain(*parts))
        return tuple(sorted(found, key=attrgetter("directive.order")))

    def path(self, text: str) -> str:
        """A path as httpd resolves it, against ServerRoot."""
        return resolve_path(self.config.server_root, text, self.config.windows)

    def tunables(self) -> dict[str, Setting]:
        """The main server's tunables, under their 2.4 names."""
        mpm = self.config.mpm
        written = tuple(name for name in sorted(SIZING) if self.main.own(name))
        sizing = written if isinstance(mpm, Unknown) else MPM_DIRECTIVES.get(mpm, written)
        event = ("AsyncRequestWorkerFactor",) if mpm == "event" else ()
        return {name: self.main.setting(name) for name in (*sizing, *event, *_ALWAYS_TUNABLE)}

    def clamps(self) -> Fact[tuple[Clamp, ...]]:
        """The corrections that httpd makes to the MPM's numbers."""
        if isinstance(self._sizing, Unknown):
            return self._sizing
        values, clamps = self._sizing
        unknown = self._first_unknown(tuple(values))
        return clamps if unknown is None else unknown

    def log_files(self) -> tuple[str, ...]:
        """The distinct files that httpd itself logs to."""
        logs = self.find("errorlog", "customlog", "transferlog", "globallog")
        targets = dict.fromkeys(log.directive.args[0] for log in logs if log.directive.args)
        return tuple(dict.fromkeys(self.path(target) for target in targets if _is_file(target)))

    def first_on(self, address: str) -> VirtualHost:
        """The default virtual host of an address that some virtual host has."""
        return self._firsts[_address_key(address)]

    def last_gap(self, section: Directive | None) -> Gap | None:
        """The last gap directly in a section, or at server level."""
        return self._gaps.get(section.order if section else None)

    @cached_property
    def _https(self) -> frozenset[tuple[str, str]]:
        """The listeners whose protocol is https, which is the default on port 443 alone."""
        found = set()
        for address, *protocol in (x.args for x in self.main.own("listen") if x.args):
            key = _address_key(address if ":" in address else f"*:{address}")
            if protocol[0].lower() == "https" if protocol else key[1] == "443":
                found.add(key)
        return frozenset(found)

    @cached_property
    def _firsts(self) -> dict[tuple[str, str], VirtualHost]:
        return {_address_key(a): host for host in reversed(self.vhosts) for a in host.addresses}

    @cached_property
    def _index(self) -> dict[str, tuple[list[Directive], list[_Scope]]]:
        # Two parallel lists, so that only the lines that somebody asks for cost an object.
        index: dict[str, tuple[list[Directive], list[_Scope]]] = defaultdict(lambda: ([], []))
        pending: list[tuple[Sequence[Directive], _Scope]]
        pending = [(server.directives, (server, ())) for server in self.all]
        for directives, scope in pending:
            server, sections = scope
            for directive in directives:
                lines, scopes = index[directive.name]
                lines.append(directive)
                scopes.append(scope)
                if directive.children and directive.name != "virtualhost":
                    pending.append((directive.children, (server, (*sections, directive))))
        return index

    @cached_property
    def _sizing(self) -> Fact[tuple[dict[str, int], tuple[Clamp, ...]]]:
        mpm = self.config.mpm
        if isinstance(mpm, Unknown):
            return mpm
        if mpm not in MPM_DIRECTIVES:
            return Unknown(f"tuner does not know how the {mpm} MPM is sized")
        lines = sorted(
            (line.order, name, atoi(line.text))
            for name in MPM_DIRECTIVES[mpm]
            for line in self.main.own(name)
        )
        return clamp_lines(mpm, [line[1:] for line in lines], self.config.version)

    def _sized(self, name: str) -> Setting:
        own = self.main._written(name)
        if isinstance(self._sizing, Unknown):
            return replace(own, effective=self._sizing)
        values = self._sizing[0]
        if name not in values:
            return replace(own, effective=None)
        inputs = [other for other in (name, *DEPENDS_ON.get(name, ())) if other in values]
        unknown = self._first_unknown(inputs)
        return replace(own, effective=str(values[name]) if unknown is None else unknown)

    def _first_unknown(self, names: Sequence[str]) -> Unknown | None:
        values = (self.main._written(name).effective for name in names)
        return next((value for value in values if isinstance(value, Unknown)), None)


_Scope = tuple[VirtualHost, tuple[Directive, ...]]


def _is_file(log_target: str) -> bool:
    provider = log_target.partition(":")[0].lower() in ("", "syslog", "journald")
    return not (provider or log_target.startswith("|") or "${" in log_target)


@lru_cache(maxsize=256)
def _address_key(address: str) -> tuple[str, str]:
    host, colon, port = address.lower().rpartition(":")
    if not colon or port.endswith("]"):
        host, port = address.lower(), "*"
    return "*" if host in _ANY_ADDRESS else host, port
