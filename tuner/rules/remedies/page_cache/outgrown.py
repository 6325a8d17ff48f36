"""What has been added to the configuration since the cache, and would now share a page."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.httpd.semantics.page_cache import (
    KEY_HEADER,
    RULE,
    SITE_VARIABLE,
    cached_sites,
    is_own,
)
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.finding import Finding
from tuner.model.unknown import Unknown
from tuner.rules.base import Context, Results
from tuner.rules.remedies.page_cache.visitors import key_parts


def outgrown(ctx: Context) -> Results:
    if not (sites := cached_sites(ctx.servers)):
        return
    own = (x.directive for x in ctx.servers.find("RequestHeader") if is_own(x.directive))
    key = next((x.text for x in own if KEY_HEADER in x.args and "sha1" in x.text), None)
    if key is None:
        yield Unknown("a snapshot leaves out the page cache's key", "run tuner on the host")
        return
    if RULE not in ctx.options.remedies:
        yield from _unkeyed(ctx, key)
    yield from _shared_marks(ctx, sites)


def _unkeyed(ctx: Context, key: str) -> Iterator[Finding]:
    lines = [line for part, line in key_parts(ctx).items() if line and part not in key]
    if lines:
        yield Finding(
            "A line sorts visitors, and tuner's page cache does not know of it",
            "The application can tell them apart by it, but they are given the same cached page.",
            evidence=tuple(dict.fromkeys(line.origin for line in lines)),
            steps=(f"Run `tuner apply --with {RULE}` again.",),
        )


def _shared_marks(ctx: Context, sites: list[VirtualHost]) -> Iterator[Finding]:
    """Names and schemes are part of the key. The port is not: a client can name any."""
    first: dict[tuple[str, bool], VirtualHost] = {}
    for site in sites:
        lines = (x for server in (site, ctx.servers.main) for x in server.own("SetEnvIf")[::-1])
        marks = (y for x in lines for y in x.args if y.startswith(f"{SITE_VARIABLE}="))
        other = first.setdefault((next(marks, ""), site.serves_tls), site)
        if site.section and other.addresses != site.addresses:
            yield Finding(
                "Two sites share the entries of tuner's page cache",
                f"{site.name} has the same mark as {other.name}, on another address or port. A"
                " visitor of one could be given a page of the other.",
                evidence=(site.section.origin,),
                steps=(
                    f"Give it `SetEnvIf Request_Method . {SITE_VARIABLE}=MARK`, with a mark that"
                    " no other site has.",
                ),
            )
