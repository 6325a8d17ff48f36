"""How to know tuner's own page cache in a configuration."""

from __future__ import annotations

import posixpath

from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts
from tuner.model.config import Directive
from tuner.model.units import MIB

RULE = "page-cache"
FILE = "tuner-page-cache.inc"  # No `Include *.conf` reads it.
STORE = "tuner-pages"  # The last part of its CacheRoot.
MOST_PAGE_BYTES = MIB
KEY_HEADER = "X-Tuner-Page"
CHECK_HEADER = "X-Tuner-Check"
SITE_VARIABLE = "tuner-site"
# The sweeper is a piped log, which httpd starts and keeps alive. No request meets its condition.
SWEEPER_CONDITION = "env=tuner-sweeper"


def is_own(line: Directive) -> bool:
    return posixpath.basename(line.file) == FILE


def is_sweeper(line: Directive) -> bool:
    return line.name == "globallog" and line.args[2:] == (SWEEPER_CONDITION,)


def cached_sites(servers: VirtualHosts) -> list[VirtualHost]:
    """With the hosts that inherit it from the main server."""
    owners = [x.server for x in servers.find("CacheEnable") if is_own(x.directive)]
    return list(servers.sites) if servers.main in owners else owners
