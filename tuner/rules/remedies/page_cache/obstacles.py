"""Why a server or a site cannot have the cache."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tuner.httpd.semantics.page_cache import is_own
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.config import Directive, at_least, flattened
from tuner.model.unknown import known
from tuner.rules.apache.serving import runs_an_application, switch_of
from tuner.rules.base import Context
from tuner.rules.remedies.page_cache.visitors import CONDITIONS
from tuner.subsystems.entries import not_editable

NESTED_IF_SINCE = (2, 4, 26)

# Debian's mod_cache_disk sets the first three whether or not anything is cached.
_HARMLESS = ("cacheroot", "cachedirlevels", "cachedirlength", "cachenegotiateddocs", "cachedisable")
_REPLACING = ("set", "unset", "edit", "edit*")
_BY_ADDRESS = r"(?i)(?:^|[^\w-])-R\b|REMOTE_(?:ADDR|HOST)|-ipmatch"
_SHAPING = r"php_\w+|substitute|(?:set|add)outputfilter\w*|proxyfcgisetenvif"


def of_the_server(ctx: Context) -> Iterator[str]:
    config = ctx.config
    if ctx.facts.system.os != "linux":
        yield "its sweeper needs Linux"
    if not at_least(config.version, NESTED_IF_SINCE):
        yield "it needs Apache 2.4.26 or later"
    for gap in config.gaps:
        yield f"what {gap.origin} reads could hold another cache: {gap.reason}"
    content = known(ctx.facts.content)
    tested = (known(content.tested_modules) if content else None) or ()
    for name in ("cache", "cache_disk"):
        if name in tested and not config.has_module(name):
            yield f"loading mod_{name} would switch on the lines in an <IfModule> that waits for it"


def of_a_site(ctx: Context, site: VirtualHost) -> Iterator[str]:
    if site.section is None and ctx.servers.vhosts:
        yield "every virtual host would inherit it, so give this site a VirtualHost of its own"
    if site.section and (reason := not_editable(site.section.origin, ctx.facts)):
        yield reason
    if not runs_an_application(site):
        yield "it runs no application"
    if switch_of(site, "ProxyRequests") == "on":
        yield "it is a forward proxy"
    for line in site.own("AssignUserID"):
        yield f"{line.origin} makes it run as a user who cannot write the store"
    yield from (f"{line.origin} {harm}" for line, harm in weakening_lines(ctx, site))


def weakening_lines(ctx: Context, site: VirtualHost) -> Iterator[tuple[Directive, str]]:
    """Those that would get past the cache's guards, each with what it does."""
    lines = [x for server in dict.fromkeys((ctx.servers.main, site)) for x in server.directives]
    lines = [x for x in lines if x.name != "virtualhost" and not is_own(x)]
    for line in flattened(lines):
        if line.name.startswith("cache") and line.name not in _HARMLESS:
            yield line, "belongs to another cache"
    for line in lines:
        if line.text.lower().startswith("always ") and _replaces(line, "cache-control"):
            yield line, "hides whether the application calls a page private"
    scans = (x for x in known(ctx.facts.access_scans) or () if x.root == site.document_root)
    lines += (x for scan in scans for file in scan.files for x in known(file.directives) or ())
    for line in _late_header_lines(tuple(lines)):
        yield line, "changes a header after the cache's guards have set it"
    for line in _shaping_by_address(lines):
        yield line, "changes pages for some addresses only"


def _shaping_by_address(lines: Sequence[Directive], is_inside: bool = False) -> Iterator[Directive]:
    """It sets no variable or header that the cache's key could hold."""
    tests_address = False
    for line in lines:
        is_own_test = line.name in ("if", "elseif", "proxyfcgisetenvif")
        tests_address &= line.name in ("elseif", "else")
        tests_address |= is_own_test and bool(re.search(_BY_ADDRESS, "".join(line.args[:1])))
        if (is_inside or tests_address) and re.fullmatch(_SHAPING, line.name):
            yield line
        yield from _shaping_by_address(line.children or (), is_inside or tests_address)


def _late_header_lines(lines: tuple[Directive, ...], depth: int = 0) -> Iterator[Directive]:
    """Only what is in an If inside an If can be merged after the cache's own lines."""
    for line in lines:
        if depth > 1 and _replaces(line, "cache-control", "vary"):
            yield line
        yield from _late_header_lines(line.children or (), depth + (line.name in CONDITIONS))


def _replaces(line: Directive, *headers: str) -> bool:
    if line.name not in ("header", "requestheader"):
        return False
    words = [x.lower().rstrip(":") for x in line.args if x.lower() not in ("always", "onsuccess")]
    return len(words) > 1 and words[0] in _REPLACING and words[1] in headers
