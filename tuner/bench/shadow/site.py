"""From the user's URLs to the listener and the virtual hosts that would answer them."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from tuner.bench.shadow.model import RequestedSite
from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts
from tuner.model.config import Directive
from tuner.model.errors import InputError

_ANY = "*"
_WILDCARDS = ("", "*", "_default_", "0.0.0.0", "::")
_PORTS = {"http": 80, "https": 443}
_PROXYING = ("proxypass", "proxypassmatch", "balancermember", "sethandler")
_PROXY_TARGET = re.compile(r"(?<!\|)\b(https?|wss?|h2c)://([^/\s$]+)")  # After `|`, it is a socket.
_SAFE_IN_A_PATH = "/?%:@!$&'()*+,;=[]|"


class AnsweringHosts(NamedTuple):
    protocol: str  # As its Listen line gives it, if at all.
    vhosts: tuple[VirtualHost, ...]  # All on that address and port.
    server: VirtualHost  # The one that answers to the name.


def site_of(urls: Sequence[str], servers: VirtualHosts) -> RequestedSite:
    """A bare path is on the site of the full URLs, or else on the first listener's default host."""
    origins, paths = set(), []
    for url in urls:
        try:
            parts = urlsplit("//" + url if url.startswith("/") else url)
            host = (parts.hostname or "").encode("idna").decode()
            if not url.startswith("/"):
                if parts.scheme not in _PORTS or not host or parts.username:
                    raise ValueError
                origins.add((parts.scheme, host, parts.port or _PORTS[parts.scheme]))
        except ValueError:
            raise InputError(f"{url!r} is neither a /path nor an http or https URL") from None
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        paths.append(quote(path, _SAFE_IN_A_PATH, errors="surrogateescape"))
    if len(origins) > 1:
        raise InputError("the URLs must share a scheme, a host and a port; test one site at a time")
    scheme, host, port = origins.pop() if origins else _default_origin(servers)
    return RequestedSite(scheme, host, port, tuple(paths))


def answering_hosts(site: RequestedSite, servers: VirtualHosts) -> AnsweringHosts:
    """No name is looked up: the virtual host that has the name says which address it means."""
    listeners = [x for x in _listeners(servers) if x[1] == str(site.port)]
    if not listeners:
        ports = ", ".join(dict.fromkeys(port for _, port, _ in _listeners(servers))) or "no port"
        raise InputError(f"this Apache does not listen on port {site.port}, but on {ports}")
    on_port = [
        (vhost, address, port)
        for vhost in servers.vhosts
        for address, port in map(_split, vhost.addresses)
        if port in (str(site.port), _ANY)
    ]
    literal = "127.0.0.1" if site.host == "localhost" else site.host
    addresses = [address for _, address, _ in on_port if address == literal]
    addresses += [address for vhost, address, _ in on_port if _answers(vhost, site.host)]
    own = (*addresses, listeners[0][0])[0]
    # In httpd's order of preference.
    for wanted in ((own, str(site.port)), (own, _ANY), (_ANY, str(site.port)), (_ANY, _ANY)):
        if vhosts := tuple(dict.fromkeys(x[0] for x in on_port if x[1:] == wanted)):
            named = (vhost for vhost in vhosts if _answers(vhost, site.host))
            return AnsweringHosts(listeners[0][2], vhosts, next(named, vhosts[0]))
    return AnsweringHosts(listeners[0][2], (), servers.main)


def is_served(site: RequestedSite, servers: VirtualHosts, *, same_name: bool) -> bool:
    """Whether this Apache is the site's. `same_name` says that its name is known to lead here."""
    if not any(port == str(site.port) for _, port, _ in _listeners(servers)):
        return False
    server = answering_hosts(site, servers).server
    named = same_name or _answers(server, site.host)
    return named and server.serves_tls == (site.scheme == "https")


def leads_to_real_server(line: Directive, servers: VirtualHosts) -> bool:
    """Whether it proxies to one of this Apache's own listeners."""
    flags = line.args[-1].strip("[]").lower().split(",") if line.args else []
    if line.name not in _PROXYING and not (
        line.name == "rewriterule" and {"p", "proxy"} & {*flags}
    ):
        return False
    listeners = _listeners(servers)
    for scheme, authority in _PROXY_TARGET.findall(line.text):
        address, port = _split(authority)
        address = "127.0.0.1" if address == "localhost" else address
        port = str(_PORTS["https" if scheme.endswith("s") else "http"]) if port == _ANY else port
        local = address.startswith("127.") or address == "::1"
        if any(x[1] == port and (x[0] == address or (x[0] == _ANY and local)) for x in listeners):
            return True
    return False


def on_one_of(
    site: RequestedSite, wanted: Container[VirtualHost], servers: VirtualHosts
) -> RequestedSite:
    """The same paths on one of these virtual hosts, if its port has any and it is none itself."""
    answering = answering_hosts(site, servers)
    if answering.server in wanted:
        return site
    names = (_name(vhost) for vhost in answering.vhosts if vhost in wanted)
    return replace(site, host=next(filter(None, names), site.host))


def _default_origin(servers: VirtualHosts) -> tuple[str, str, int]:
    for _, port, _ in _listeners(servers):
        if port.isdecimal():
            server = answering_hosts(RequestedSite("http", "", int(port), ()), servers).server
            return "https" if server.serves_tls else "http", _name(server) or "localhost", int(port)
    raise InputError("the configuration has no Listen line")


def _listeners(servers: VirtualHosts) -> list[tuple[str, str, str]]:
    lines = (line.args for line in servers.main.own("Listen") if line.args)
    return [(*_split(x[0] if ":" in x[0] else f":{x[0]}"), "".join(x[1:2])) for x in lines]


def _split(text: str) -> tuple[str, str]:
    address, colon, port = text.lower().rpartition(":")
    if not colon or port.endswith("]"):
        address, port = text.lower(), _ANY
    address = address.strip("[]")
    return _ANY if address in _WILDCARDS else address, port


def _name(server: VirtualHost) -> str:
    lines = server.own("ServerName")
    return _split(lines[-1].text.rpartition("://")[2])[0].strip(_ANY) if lines else ""


def _answers(server: VirtualHost, host: str) -> bool:
    aliases = (alias.lower() for line in server.own("ServerAlias") for alias in line.args)
    return bool(host) and (_name(server) == host or any(fnmatchcase(host, x) for x in aliases))
