"""mod_proxy's workers with their parameters, and the PHP-FPM pools behind them."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from tuner.httpd.semantics.tunables import atoi
from tuner.httpd.semantics.virtual_hosts import FoundDirective, VirtualHost, VirtualHosts
from tuner.model.change import Activation, Change, Exactly, Target
from tuner.model.config import Directive, at_least
from tuner.model.facts import Facts
from tuner.model.lane import both_lanes
from tuner.model.secrecy import without_login
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import known
from tuner.pools.fpm_routes import PoolUse, pool_uses, socket_name

_URL = re.compile(r"(?:proxy:)?(?:unix:([^|]+)\|)?([a-z][a-z0-9]*)://([^/?]*)([^?]*)", re.I)
_LOOPBACK = r"(?:localhost|127\.[\d.]+|\[::1\])(?::(\d+))?"
_DEFINING = ("ProxyPass", "ProxyPassMatch", "BalancerMember", "Proxy", "ProxySet")
_REUSE_SWITCHES = ("enablereuse", "disablereuse")
_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443, "ajp": 8009, "fcgi": 8000}
_MATCHES_SUBSTITUTIONS_SINCE = (2, 4, 47)


class BackendUrl(NamedTuple):
    socket: str  # Empty for TCP.
    scheme: str
    authority: str  # Without credentials.
    path: str

    @property
    def log_names(self) -> tuple[str, ...]:
        """What httpd's error messages may call it."""
        host = re.sub(r":\d+$", "", self.authority)
        port = self.authority[len(host) + 1 :] or _DEFAULT_PORTS.get(self.scheme, "")
        host = host.strip("[]")
        return (*filter(None, [self.socket]), f"{host}:{port}", host)

    @property
    def is_loopback(self) -> bool:
        return bool(re.fullmatch(_LOOPBACK, self.authority))


class Parameter(NamedTuple):
    name: str
    value: str
    line: Directive


@dataclass
class ProxyWorker:
    """One pool of connections in each Apache process."""

    url: BackendUrl
    server: VirtualHost
    line: Directive
    # enablereuse and disablereuse are one switch, kept under "reuse".
    parameters: dict[str, Parameter] = field(default_factory=dict)

    @property
    def reuses(self) -> bool:
        if switch := self.parameters.get("reuse"):
            return (switch.value.lower() == "on") == (switch.name == "enablereuse")
        return self.url.scheme not in ("fcgi", "scgi", "uwsgi") and "$" not in "".join(self.url)

    def number(self, name: str) -> int:
        """Zero where it is not set."""
        return atoi(self.parameters[name].value) if name in self.parameters else 0


class ProxyRoute(NamedTuple):
    """A line that sends requests to a backend."""

    url: BackendUrl
    server: VirtualHost
    line: Directive
    worker: (
        ProxyWorker | None
    )  # None for the generic one, which has no parameters and reuses nothing.


@lru_cache(maxsize=1)  # Four rules ask, and there may be 10,000 virtual hosts.
def proxy_routes(servers: VirtualHosts) -> tuple[ProxyRoute, ...]:
    may_proxy = servers.config.has_module("proxy") or servers.config.may_load_more
    return tuple(_Proxying(servers).routes) if may_proxy else ()


def fastcgi_routes(facts: Facts) -> Iterator[tuple[ProxyRoute, PoolUse | None]]:
    """Each with its pool, if that is on this host."""
    routes = [route for route in proxy_routes(facts.servers) if route.url.scheme == "fcgi"]
    pools = _by_address(pool_uses(facts)) if routes else {}
    for route in routes:
        socket = route.url.socket or (route.worker.url.socket if route.worker else "")
        port = None if socket else re.fullmatch(_LOOPBACK, route.url.authority)
        yield route, pools.get(socket_name(socket) if socket else port[1] if port else "")


class _Proxying:
    def __init__(self, servers: VirtualHosts) -> None:
        self._servers = servers
        self._by_host: dict[tuple[VirtualHost, str, str], list[ProxyWorker]] = defaultdict(list)
        self.routes: list[ProxyRoute] = []
        for found in servers.find(*_DEFINING):
            self._define(found)
        for found in servers.find("SetHandler", "AddHandler"):
            text = both_lanes("".join(found.directive.args[:1]))[0]
            if text.lower().startswith("proxy:") and (url := _url(text)):
                self.routes.extend(self._handler_routes(found, url))
        for found in servers.find("RewriteRule") if servers.config.has_module("rewrite") else ():
            if not found.directive.doubt and (url := rewrite_url(found.directive)):
                worker = self._worker(found.server, url) or self._worker(servers.main, url)
                self.routes.append(ProxyRoute(url, found.server, found.directive, worker))

    def _define(self, found: FoundDirective) -> None:
        line, args = found.directive, found.directive.args
        at = next((n for n, arg in enumerate(args[:2]) if _url(arg)), None)
        around = found.sections[-1].args[:1] if found.sections and line.name == "proxyset" else ()
        url = _url(args[at]) if at is not None else _url("".join(around))
        if url is None or line.doubt:
            return
        pairs = [arg.partition("=") for arg in args[0 if at is None else at + 1 :] if "=" in arg]
        sends = line.name not in ("proxy", "proxyset")
        if not sends and not pairs:
            return
        version = self._servers.config.version
        if "$" in url.path and not at_least(version, _MATCHES_SUBSTITUTIONS_SINCE):
            self.routes.append(ProxyRoute(url, found.server, line, None))
            return
        worker = self._worker(found.server, url)
        if worker is None:
            worker = ProxyWorker(url, found.server, line)
            self._by_host[found.server, url.scheme, url.authority].append(worker)
        elif sends:  # httpd shares the earlier worker, and ignores this line's parameters.
            pairs = []
        for name, _, value in pairs:
            key = "reuse" if name.lower() in _REUSE_SWITCHES else name.lower()
            # A section's own arguments are applied after the lines inside it.
            earlier = worker.parameters.get(key)
            if not (earlier and found.sections and earlier.line is found.sections[-1]):
                worker.parameters[key] = Parameter(name.lower(), value, line)
        if sends:
            self.routes.append(ProxyRoute(url, found.server, line, worker))

    def _handler_routes(self, found: FoundDirective, url: BackendUrl) -> Iterator[ProxyRoute]:
        """Virtual hosts inherit the main server's handlers, and its workers."""
        servers, line = self._servers, found.directive
        url = url._replace(path=url.path or "/")  # The script's path follows.
        shared = self._worker(servers.main, url)
        yield ProxyRoute(url, found.server, line, shared or self._worker(found.server, url))
        if found.server.section is None and shared is None:
            for server in servers.vhosts:
                if (worker := self._worker(server, url)) and not worker.url.socket:
                    yield ProxyRoute(url, server, line, worker)

    def _worker(self, server: VirtualHost, url: BackendUrl) -> ProxyWorker | None:
        workers = self._by_host.get((server, url.scheme, url.authority), ())
        matching = (each for each in workers if url.path.startswith(each.url.path))
        return max(matching, key=lambda each: len(each.url.path), default=None)


def rewrite_target(rule: Directive) -> str:
    """Where a RewriteRule proxies to, by its P flag or its handler. Empty if it does not."""
    for flag in "".join(rule.args[2:]).strip("[]").split(","):
        name, _, value = flag.partition("=")
        if name.lower() in ("p", "proxy"):
            return rule.args[1]
        if name.lower() in ("h", "handler") and value.lower().startswith("proxy:"):
            return value
    return ""


def rewrite_url(rule: Directive) -> BackendUrl | None:
    url = _url(rewrite_target(rule))
    # In `http://127.0.0.1:8000%{REQUEST_URI}`, the path follows the port without a slash.
    return url and url._replace(authority=re.sub(r"(:\d+)[$%].*", r"\1", url.authority))


def line_origin(line: Directive) -> Origin:
    """For a section, only its opening tag."""
    return Origin(line.file, line.first_line, line.line, line.via)


def parameter_change(parameter: Parameter, value: str, reason: str, by_hand: str = "") -> Change:
    """A parameter with an empty value is added to its line."""
    line, written = parameter.line, parameter.value or None
    current = Setting(parameter.name, written, written, line_origin(line))
    target = Target("apache", parameter.name, "mod_proxy", line.order)
    return Change(target, Exactly(value), current, reason, Activation.RELOAD, line, by_hand)


@lru_cache(maxsize=4096)
def _url(text: str) -> BackendUrl | None:
    match = _URL.match(without_login(text))
    if match is None or match[2].lower() == "balancer":
        return None
    return BackendUrl(match[1] or "", match[2].lower(), match[3].lower(), match[4])


def _by_address(uses: Sequence[PoolUse]) -> dict[str, PoolUse]:
    pools = {}
    for use in uses:
        listen = known(use.pool.setting("listen").effective)
        if listen and use.referenced and "/" in listen:
            pools[socket_name(listen)] = use
            if use.pool.name == "www":  # Debian links this name to the newest version's socket.
                pools[socket_name(f"{posixpath.dirname(listen)}/php-fpm.sock")] = use
        elif listen and use.referenced:
            pools[listen.rpartition(":")[2]] = use
    return pools
