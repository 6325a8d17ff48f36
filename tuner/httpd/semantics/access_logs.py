"""Which access logs each server writes, and in which format."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Optional

from tuner.httpd.semantics.log_format import COMMON
from tuner.httpd.semantics.page_cache import is_sweeper
from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts
from tuner.model.config import Directive, at_least

_OWN_NICKNAME_WINS_SINCE = (2, 4, 63)  # Before it, the main server's hid a virtual host's.


class AccessLog(NamedTuple):
    line: Directive  # The CustomLog, TransferLog or GlobalLog.
    format: str
    format_line: Optional[Directive]  # The line that spells the format; None for the built-in.
    format_server: VirtualHost  # The server that holds that line.
    condition: str  # "env=!quiet", "expr=...", or nothing.
    servers: tuple[VirtualHost, ...]  # Those whose requests it gets.

    @property
    def target(self) -> str:
        return self.line.args[0]


def access_logs(servers: VirtualHosts) -> Iterator[AccessLog]:
    found = [x for x in servers.find("CustomLog", "TransferLog", "GlobalLog") if x.directive.args]
    found = [x for x in found if not is_sweeper(x.directive)]
    with_their_own = {x.server for x in found}
    heirs = (servers.main, *(host for host in servers.vhosts if host not in with_their_own))
    formats: dict[tuple[VirtualHost, str], Directive] = {}
    for line, server, _ in servers.find("LogFormat"):
        if line.args:
            formats[server, "".join(line.args[1:2]).lower()] = line
    for line, server, _ in found:
        if line.name == "globallog":
            writers = servers.all
        else:
            writers = (server,) if server.section else heirs
        yield AccessLog(line, *_format(line, server, formats), "".join(line.args[2:3]), writers)


def nicknamed_format(servers: VirtualHosts, nickname: str) -> str | None:
    lines = (found.directive.args for found in reversed(servers.find("LogFormat")))
    return next((x[0] for x in lines if x[1:] and x[1].lower() == nickname.lower()), None)


def _format(
    line: Directive, server: VirtualHost, formats: dict[tuple[VirtualHost, str], Directive]
) -> tuple[str, Directive | None, VirtualHost]:
    main = server.servers.main
    holder = server
    if len(line.args) > 1:
        text = line.args[1]
    else:
        holder = server if (server, "") in formats else main
        if (holder, "") not in formats:
            return COMMON, None, server
        line = formats[holder, ""]
        text = line.args[0]
    own_first = at_least(server.servers.config.version, _OWN_NICKNAME_WINS_SINCE)
    for owner in (server, main) if own_first else (main, server):
        if named := formats.get((owner, text.lower())):
            return named.args[0], named, owner
    return text, line, holder
