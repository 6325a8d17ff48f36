"""Which of PHP-FPM's pools can be given a slow lane, and how large it would be."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from tuner.httpd.semantics.virtual_hosts import FoundDirective, VirtualHost
from tuner.model.facts import Facts
from tuner.model.lane import SUFFIX, SWITCH, both_lanes
from tuner.model.php import Pool
from tuner.model.unknown import known
from tuner.pools.fpm_routes import PoolUse, socket_name
from tuner.pools.fpm_settings import CHILDREN
from tuner.pools.proxy_workers import ProxyRoute, fastcgi_routes

LEAST_CHILDREN = 2  # So that one slow request, or a page that calls its own site, blocks nothing.
CPU_SHARE = 0.5

_HANDLER = r"(?ai)(proxy:unix:(/[\w./@+-]+))(\|fcgi://[\w.-]+)(/?)"


class LaneHandler(NamedTuple):
    """A SetHandler line that leads to the pool."""

    found: FoundDirective
    route: ProxyRoute
    switched: str  # Its argument, once it can lead to the lane too.


class Lane(NamedTuple):
    """One that is there, or would be."""

    source: PoolUse
    socket: str
    handlers: tuple[LaneHandler, ...]
    pool: Pool | None  # None until it is made.

    @property
    def key(self) -> str:
        return self.source.key + SUFFIX

    def children(self, cpus: float | None) -> int:
        if self.pool and (kept := known(self.pool.setting(CHILDREN).number)):
            return kept
        limit = known(self.source.pool.setting(CHILDREN).number) or 0
        return max(LEAST_CHILDREN, min(int((cpus or 0) * CPU_SHARE), limit // 2))


def lane_sites(facts: Facts, names: Sequence[str]) -> dict[VirtualHost, list[Lane]]:
    """The sites that can have one, each with the lanes of the pools that run its pages."""
    by_server = facts.derived(_lanes_by_server)
    inherited = by_server.get(facts.servers.main, [])
    sites = (x for x in facts.servers.sites_named(names) if not _knows_certificates(x))
    return {site: lanes for site in sites if (lanes := by_server.get(site, inherited))}


def lanes_of(sites: dict[VirtualHost, list[Lane]]) -> list[Lane]:
    """One for each pool, with the handlers of all these sites."""
    joined: dict[str, Lane] = {}
    handlers: dict[str, dict[int, LaneHandler]] = {}
    for lane in (x for lanes in sites.values() for x in lanes):
        # Two names for one socket would need two lanes, so the second stays as it is.
        if socket_name(joined.setdefault(lane.key, lane).socket) == socket_name(lane.socket):
            own = handlers.setdefault(lane.key, {})
            own.update((x.found.directive.order, x) for x in lane.handlers)
    return [x._replace(handlers=tuple(handlers[key].values())) for key, x in joined.items()]


def _lanes_by_server(facts: Facts) -> dict[VirtualHost, list[Lane]]:
    lines = {x.directive.order: x for x in facts.servers.find("SetHandler")}
    pools = {(x.name, pool.name): pool for x in facts.fpms for pool in known(x.pools) or ()}
    lanes: dict[VirtualHost, list[Lane]] = {}
    for route, use in fastcgi_routes(facts):
        found = lines.get(route.line.order)
        if not (use and found and found.server is route.server) or route.line.doubt:
            continue
        if parts := re.fullmatch(_HANDLER, both_lanes(route.line.text)[0]):
            handler = LaneHandler(found, route, parts.expand(rf"\1{SWITCH}\3{SWITCH}\4"))
            pool = pools.get((use.fpm.name, use.pool.name + SUFFIX))
            lanes.setdefault(found.server, []).append(
                Lane(use, parts[2] + SUFFIX, (handler,), pool)
            )
    return lanes


def _knows_certificates(site: VirtualHost) -> bool:
    """Its users sign in without a cookie or a header, so they would look anonymous."""
    return any(
        x.server in (site, site.servers.main) and x.directive.text.lower() != "none"
        for x in site.servers.find("SSLVerifyClient")
    )
