"""The limits of mod_fcgid and Passenger: each has one for all its programs, and one for each."""

from __future__ import annotations

from typing import NamedTuple

from tuner.httpd.semantics.tunables import atoi, last_wins
from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts, obscured
from tuner.model.setting import Setting
from tuner.model.unknown import known


class ModuleLimit(NamedTuple):
    name: str
    default: int
    old_name: str = ""  # The module still takes it.

    def of(self, server: VirtualHost) -> Setting:
        """Its own line, and the value in effect there."""
        servers = server.servers
        lines = [*server.own(self.name), *server.own(self.old_name)]
        lines.sort(key=lambda line: line.order)
        if lines:
            own = last_wins(lines, self.name)
            text = known(own.effective)
            effective = own.effective if text is None else str(atoi(text))
            setting = Setting(self.name, own.value, effective, own.origin, own.shadows)
        elif server.section:
            setting = Setting(self.name, effective=self.of(servers.main).effective)
        else:
            setting = Setting(self.name, effective=str(self.default))
        gap = servers.last_gap(server.section)
        is_hidden = gap and (not lines or gap.order > lines[-1].order)
        return obscured(setting, gap) if gap and is_hidden else setting

    def anywhere(self, servers: VirtualHosts) -> tuple[VirtualHost, Setting]:
        """For Passenger's, of which the last line counts for all, even in a virtual host."""
        found = servers.find(self.name, self.old_name)
        server = found[-1].server if found else servers.main
        return server, self.of(server)


FCGID_TOTAL = ModuleLimit("FcgidMaxProcesses", 1000, "MaxProcessCount")
FCGID_EACH = ModuleLimit("FcgidMaxProcessesPerClass", 100, "DefaultMaxClassProcessCount")
FCGID_SPAWNS = ModuleLimit("FcgidSpawnScoreUpLimit", 10, "SpawnScoreUpLimit")
FCGID_SPAWN_SCORE = ModuleLimit("FcgidSpawnScore", 1, "SpawnScore")
PASSENGER_TOTAL = ModuleLimit("PassengerMaxPoolSize", 6, "RailsMaxPoolSize")
PASSENGER_EACH = ModuleLimit("PassengerMaxInstancesPerApp", 0, "RailsMaxInstancesPerApp")
PASSENGER_IDLE = ModuleLimit("PassengerPoolIdleTime", 300, "RailsPoolIdleTime")
PROCESS_LIMITS = (
    *(FCGID_TOTAL, FCGID_EACH, FCGID_SPAWNS),
    *(PASSENGER_TOTAL, PASSENGER_EACH),
)


def fcgid_sites(servers: VirtualHosts) -> tuple[VirtualHost, ...]:
    """The servers that run programs through mod_fcgid, each of which gets processes of its own.

    Not for a handler of `.fcgi` files in the main server: packages ship one.
    """
    handlers = (
        x
        for x in servers.find("SetHandler", "AddHandler")
        if x.directive.args[:1] == ("fcgid-script",)
        if x.server.section or x.sections or x.directive.args[1:] not in ((".fcgi",), _RED_HAT)
    )
    using = dict.fromkeys(
        x.server for x in (*servers.find("FcgidWrapper", "FCGIWrapper"), *handlers)
    )
    return (servers.vhosts or (servers.main,)) if servers.main in using else tuple(using)


_RED_HAT = ("fcg", "fcgi", "fpl")
