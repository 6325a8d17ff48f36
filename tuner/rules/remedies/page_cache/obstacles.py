"""Why a server or a site cannot have the cache."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.httpd.semantics.page_cache import is_own
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.config import Directive, at_least, flattened
from tuner.model.unknown import known
from tuner.rules.apache.serving import htaccess_lines, runs_an_application, switch_of
from tuner.rules.base import Context
from tuner.subsystems.entries import not_editable

NESTED_IF_SINCE = (2, 4, 26)

# Debian's mod_cache_disk sets these whether or not anything is cached.
_ONLY_A_PLACE = ("cacheroot", "cachedirlevels", "cachedirlength", "cachenegotiateddocs")
_REPLACING = ("set", "unset", "edit", "edit*")
_CONDITIONS = ("if", "elseif", "else")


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
    for line in _late_header_lines(tuple(htaccess_lines(ctx))):
        yield f"{line.origin} would change a header after the cache's guards have set it"


def of_a_site(ctx: Context, site: VirtualHost) -> Iterator[str]:
    main = ctx.servers.main
    own = [x for server in dict.fromkeys((main, site)) for x in server.directives]
    own = [x for x in own if x.name != "virtualhost" and not is_own(x)]
    lines = list(flattened(own))
    if site.section is None and ctx.servers.vhosts:
        yield "every virtual host would inherit it, so give this site a VirtualHost of its own"
    if site.section and (reason := not_editable(site.section.origin, ctx.facts)):
        yield reason
    if not runs_an_application(site):
        yield "it runs no application"
    if switch_of(site, "ProxyRequests") == "on":
        yield "it is a forward proxy"
    for line in lines:
        if line.name.startswith("cache") and line.name not in _ONLY_A_PLACE:
            yield f"{line.origin} belongs to another cache"
        elif line.name == "assignuserid":
            yield f"{line.origin} makes it run as a user who cannot write the store"
    for line in own:
        if line.text.lower().startswith("always ") and _replaces(line, "cache-control"):
            yield f"{line.origin} hides whether the application calls a page private"
    for line in _late_header_lines(tuple(own)):
        yield f"{line.origin} would change a header after the cache's guards have set it"


def _late_header_lines(lines: tuple[Directive, ...], depth: int = 0) -> Iterator[Directive]:
    """Only what is in an If inside an If can be merged after the cache's own lines."""
    for line in lines:
        if depth > 1 and _replaces(line, "cache-control", "vary"):
            yield line
        yield from _late_header_lines(line.children or (), depth + (line.name in _CONDITIONS))


def _replaces(line: Directive, *headers: str) -> bool:
    if line.name not in ("header", "requestheader"):
        return False
    words = [x.lower().rstrip(":") for x in line.args if x.lower() not in ("always", "onsuccess")]
    return len(words) > 1 and words[0] in _REPLACING and words[1] in headers
