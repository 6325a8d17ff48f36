"""Where mod_proxy sends requests, other than to PHP-FPM, and which of the logged pages go there."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tuner.httpd.semantics.patterns import leading_path
from tuner.httpd.semantics.virtual_hosts import FoundDirective, VirtualHost, VirtualHosts
from tuner.model.config import Directive, flattened
from tuner.model.facts import Facts
from tuner.model.unknown import known
from tuner.pools.proxy_workers import (
    BackendUrl,
    ProxyRoute,
    fastcgi_routes,
    proxy_routes,
    rewrite_target,
    rewrite_url,
)

_PORTS = {"http": 80, "https": 443, "h2c": 80, "h2": 443, "ajp": 8009, "fcgi": 8000, "uwsgi": 3031}
_BALANCER = r"(?i)(?:proxy:)?balancer://([^/$%]+)"


@dataclass
class Destination:
    """One address that takes requests."""

    address: str  # A socket's path, a port of this host, or another's `host:port`.
    is_local: bool
    scheme: str
    routes: list[ProxyRoute] = field(default_factory=list)
    paths: set[str] = field(default_factory=set)  # What its requests' paths begin with.
    balancer: str = ""

    @property
    def place(self) -> str:
        """For people."""
        return f"port {self.address}" if self.address.isdigit() else self.address


class _Claim(NamedTuple):
    path: str
    addresses: Sequence[str]  # None for `ProxyPass PATH !` and for PHP-FPM.
    is_certain: bool  # It takes every request under the path, and so hides the later lines.


def destinations(facts: Facts) -> dict[str, Destination]:
    """By address. Tunnels are left out."""
    return facts.derived(_read)[0]


def page_shares(facts: Facts) -> dict[str, float] | None:
    """By address, the share of the peak's busiest pages that may have gone there.

    A log does not say which virtual host answered, so a page can count for several.
    """
    logs = facts.evidence.logs
    traffic = logs and (logs.peak_traffic or logs.traffic)
    pages = [x for x in traffic.busiest if x.dynamic] if traffic else []
    total = sum(page.requests for page in pages)
    if not total:
        return None
    counts: Counter[str] = Counter()
    for page in pages:
        sites = facts.derived(_read)[1]
        counts.update(
            dict.fromkeys((x for site in sites for x in _takers(site, page.path)), page.requests)
        )
    return {address: count / total for address, count in counts.items()}


def _takers(claims: Sequence[_Claim], path: str) -> Iterator[str]:
    for claim in claims:
        # The log's paths have `*` for each part that could be private.
        if path.startswith(claim.path) or (
            "*" in path and claim.path.startswith(path.split("*")[0])
        ):
            yield from claim.addresses
            if claim.is_certain and path.startswith(claim.path):
                return


def _read(facts: Facts) -> tuple[dict[str, Destination], list[list[_Claim]]]:
    servers = facts.servers
    if not servers.config.has_module("proxy"):
        return {}, []
    found: dict[str, Destination] = {}
    by_line: dict[int, list[str]] = defaultdict(list)
    php = {route.line.order for route, use in fastcgi_routes(facts) if use}
    for route in proxy_routes(servers):
        if route.line.order not in php and (address := _add(found, route)):
            by_line[route.line.order].append(address)
    claims: dict[VirtualHost, list[_Claim]] = defaultdict(list)
    for rule in _access_file_rules(facts):
        url = rewrite_url(rule)
        # There, FastCGI is how a tenant picks a version of PHP.
        if url is None or url.scheme == "fcgi":
            continue
        if address := _add(found, ProxyRoute(url, servers.main, rule, None)):
            claims[servers.main].append(_Claim("/", (address,), False))
    if not found:
        return {}, []
    for server, claim in _claims(servers, found, by_line):
        claims[server].append(claim)
    for claim in (claim for site in claims.values() for claim in site):
        for address in claim.addresses:
            found[address].paths.add(claim.path)
    return {address: x for address, x in found.items() if x.paths}, list(claims.values())


def _claims(
    servers: VirtualHosts, found: Mapping[str, Destination], by_line: Mapping[int, list[str]]
) -> Iterator[tuple[VirtualHost, _Claim]]:
    """In the order that httpd tries them. `by_line` has each line's addresses, by its `order`."""
    members: dict[str, list[str]] = defaultdict(list)
    for each in servers.find("BalancerMember"):
        words = (*each.directive.args[:1], *(x for s in each.sections for x in s.args[:1]))
        is_spare = re.search(r"(?i)\bstatus=\+?\w*[HRDS]", each.directive.text)  # Or disabled.
        for address in () if is_spare else by_line.get(each.directive.order, ()):
            found[address].balancer = _balancer(words)
            members[found[address].balancer].append(address)
    for names in (("RewriteRule", "SetHandler", "AddHandler"), ("ProxyPass", "ProxyPassMatch")):
        # A Location's own ProxyPass comes before those of its server.
        for each in sorted(servers.find(*names), key=lambda x: not x.sections):
            line = each.directive
            words = (rewrite_target(line),) if line.name == "rewriterule" else line.args[:2]
            name = _balancer(words)
            addresses = members.get(name, ()) if name else by_line.get(line.order, ())
            if addresses or line.name == "proxypass":
                yield each.server, _Claim(_path(each), addresses, line.name == "proxypass")


def _add(found: dict[str, Destination], route: ProxyRoute) -> str | None:
    url = route.url
    if url.scheme not in _PORTS:
        return None
    address, is_local = _address(url, route.worker.url.socket if route.worker else "")
    found.setdefault(address, Destination(address, is_local, url.scheme)).routes.append(route)
    return address


def _address(url: BackendUrl, workers_socket: str) -> tuple[str, bool]:
    if socket := url.socket or workers_socket:
        return socket, True
    parts = re.fullmatch(r"(.*?)(?::(\d{1,5})(?:\$\d.*)?)?", url.authority, re.S)
    assert parts
    port = int(parts[2] or _PORTS[url.scheme])
    if parts[1] == "0.0.0.0" or url._replace(authority=parts[1]).is_loopback:
        return str(port), True
    return f"{parts[1]}:{port}", False


def _balancer(words: Sequence[str]) -> str:
    return next((found[1].lower() for word in words if (found := re.match(_BALANCER, word))), "")


def _path(found: FoundDirective) -> str:
    line, section = found.directive, found.sections[-1] if found.sections else None
    if section is None and line.name in ("proxypassmatch", "rewriterule"):
        return leading_path(line.args[0])
    if section and section.name == "locationmatch":
        return leading_path("".join(section.args[:1]))
    path = "".join(line.args[:1]) if section is None and line.name == "proxypass" else "/"
    if section and section.name == "location":
        path = "".join(section.args[:1])
    return re.split(r"[*?\[]", path)[0] if path.startswith("/") else "/"


def _access_file_rules(facts: Facts) -> Iterator[Directive]:
    for scan in known(facts.access_scans) or ():
        for file in scan.files:
            lines = flattened(known(file.directives) or ())
            yield from (
                x for x in lines if x.name == "rewriterule" and x.order not in file.inactive
            )
