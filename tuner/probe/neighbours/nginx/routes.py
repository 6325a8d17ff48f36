"""Which parts of an nginx configuration lead to this Apache, and how."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.config import Version
from tuner.model.nginx import REUSES_BY_DEFAULT_SINCE, Route, Upstream
from tuner.model.secrecy import without_login
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import Fact, Unknown
from tuner.probe.neighbours.nginx.syntax import Statement

_ANY = "*"
_LOOPBACK = ("127.0.0.1", "[::1]")
_TARGET = re.compile(r"(https?)://([^/$]+)", re.I)
_TIME_PART = re.compile(r"([0-9]{1,12})(ms|[smhd]?) *")
_MILLISECONDS = {"ms": 1, "": 1000, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_DEFAULT_KEEPALIVE = "32"  # Where there is a default.
_DEFAULT_KEEPALIVE_TIMEOUT = "60s"


class Address(NamedTuple):
    host: str
    port: str


class ServerBlock(NamedTuple):
    """A `server` block, and each `proxy_pass` to Apache in it, with the blocks around it."""

    server: Statement
    passes: list[tuple[Statement, tuple[Statement, ...]]]


class HttpBlock:
    """One `http` block, seen from Apache."""

    def __init__(self, http: Statement, servers: VirtualHosts) -> None:
        self._http = http
        self._apache = {_address(x.args[0]) for x in servers.main.own("Listen") if x.args}
        self._own = {_address(x.args[0]) for s in http.all("server") for x in _listens(s)}
        self._local = {address.host for address in self._own}
        self._blocks = {x.args[0].lower(): x for x in http.all("upstream") if x.args}
        self._upstreams = {
            name: block
            for name, block in self._blocks.items()
            if any(x.args and self._is_apache(x.args[0], "80") for x in block.all("server"))
        }
        found = (ServerBlock(x, list(self._passes((http, x)))) for x in http.all("server"))
        self.sites = [site for site in found if site.passes]

    def routes(self, version: Version | None) -> Iterator[Route]:
        for site in self.sites:
            for line, blocks in site.passes:
                name = _target(line)[1]
                headers = next(filter(None, (x.all("proxy_set_header") for x in blocks[::-1])), [])
                yield Route(
                    line.origin,
                    name if name in self._upstreams else None,
                    _is_persistent(_inherited(blocks, "proxy_http_version"), headers, version),
                    headers[-1].origin if headers else None,
                )

    def upstreams(self, version: Version | None) -> Iterator[Upstream]:
        default = _DEFAULT_KEEPALIVE if version and version >= REUSES_BY_DEFAULT_SINCE else "0"
        for name, block in self._upstreams.items():
            kept = setting(block, "keepalive", default)
            timeout = setting(block, "keepalive_timeout", _DEFAULT_KEEPALIVE_TIMEOUT)
            yield Upstream(name, block.origin, kept, timeout, _milliseconds(str(timeout.effective)))

    def without_http2(self) -> Iterator[Origin]:
        # A parameter of `listen` holds for every server on that address and port.
        lines = [x for server in self._http.all("server") for x in _listens(server)]
        secure, upgraded = (
            {_socket(x) for x in lines if flag in x.args[1:]} for flag in ("ssl", "http2")
        )
        plain = secure - upgraded
        for site in self.sites:
            if _inherited((self._http, site.server), "http2") is None:  # `off` is a decision.
                listens = (x for x in _listens(site.server) if "quic" not in x.args)
                yield from (x.origin for x in listens if _socket(x) in plain)

    def _passes(
        self, blocks: tuple[Statement, ...]
    ) -> Iterator[tuple[Statement, tuple[Statement, ...]]]:
        for child in blocks[-1].children or ():
            if child.children:
                yield from self._passes((*blocks, child))
            elif child.name == "proxy_pass":
                port, name = _target(child)
                direct = name not in self._blocks and self._is_apache(name, port)
                if name and (direct or name in self._upstreams):
                    yield child, blocks

    def _is_apache(self, text: str, default_port: str) -> bool:
        host, port = _address(text, default_port)
        hosts = _LOOPBACK if host == "localhost" else (host,)
        if any(Address(each, port) in self._apache for each in (host, *hosts)) and host != _ANY:
            return True
        # An address that nginx listens on is this machine's. Plesk passes requests to those.
        is_local = host.startswith("127.") or hosts[0] in _LOOPBACK or host in self._local
        is_nginx = not self._own.isdisjoint({Address(host, port), Address(_ANY, port)})
        return is_local and not is_nginx and Address(_ANY, port) in self._apache


def setting(block: Statement, name: str, default: str | None) -> Setting:
    line = block.last(name)
    if line is None:
        return Setting(name, effective=default)
    return Setting(name, line.args[0], line.args[0], line.origin)


def _listens(server: Statement) -> list[Statement]:
    return [line for line in server.all("listen") if line.args]


def _socket(listen: Statement) -> tuple[bool, Address]:
    return listen.args[0].startswith("["), _address(listen.args[0])


def _address(text: str, default_port: str = "80") -> Address:
    host, colon, port = text.lower().rpartition(":")
    if not port.isdigit():
        host, port = text.lower(), default_port
    elif not colon:
        host = _ANY
    return Address(_ANY if host in ("0.0.0.0", "[::]") else host, port)


def _target(proxy_pass: Statement) -> tuple[str, str]:
    """The scheme's port, and the upstream or address; empty where a variable gives it."""
    match = _TARGET.match(without_login("".join(proxy_pass.args[:1])))
    if match is None or match[2].endswith(":"):
        return "", ""
    return "443" if match[1].lower() == "https" else "80", match[2].lower()


def _inherited(blocks: Sequence[Statement], name: str) -> str | None:
    lines = (block.last(name) for block in reversed(blocks))
    return next((line.args[0] for line in lines if line), None)


def _is_persistent(
    http_version: str | None, headers: Sequence[Statement], version: Version | None
) -> bool | None:
    values = [
        x.args[1].lower() for x in headers if len(x.args) == 2 and x.args[0].lower() == "connection"
    ]
    by_default = None if version is None else version >= REUSES_BY_DEFAULT_SINCE
    if values and "$" in values[-1]:
        return None
    if values and values[-1] in ("close", "keep-alive"):
        return values[-1] == "keep-alive"
    needs = (http_version != "1.0" if http_version else by_default, True if values else by_default)
    return False if False in needs else None if None in needs else True


def _milliseconds(text: str) -> Fact[int]:
    if not text or _TIME_PART.sub("", text):
        return Unknown("nginx's keepalive_timeout is not a time")
    return sum(int(n) * _MILLISECONDS[unit] for n, unit in _TIME_PART.findall(text))
