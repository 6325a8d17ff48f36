"""A forward proxy that anybody may use."""

from __future__ import annotations

from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.config import flattened
from tuner.model.finding import Finding, Severity
from tuner.rules.apache.serving import switch_of, unread_parts, winning_lines
from tuner.rules.base import HTTPD, Context, Results, rule

_ADMITS_ALL = (("require", "all granted"), ("allow", "from all"))
_LOOPBACK = ("127.", "localhost:", "[::1]:")


@rule(
    "open-proxy",
    Severity.WARNING,
    risk="Clients that use this server as their forward proxy lose it.",
    activation="By hand, then a reload.",
    sources=(HTTPD,),
)
def open_proxy(ctx: Context) -> Results:
    """Do not lend the workers to anybody who wants a proxy.

    `ProxyRequests On` is often written beside ProxyPass, which does not need it. It makes Apache
    fetch any address for any client. Scanners find such a server, and fill its workers and its
    link. The rule is quiet where a Proxy or Location section limits access, or where Apache
    listens only on loopback.
    """
    listeners = [x.args[0] for x in ctx.servers.main.own("Listen") if x.args]
    if listeners and all(x.startswith(_LOOPBACK) for x in listeners):
        return
    for found, _ in winning_lines(ctx, "ProxyRequests"):
        line = found.directive
        if line.text.lower() != "on" or line.doubt or _is_guarded(ctx, found.server):
            continue
        if all(switch_of(site, "ProxyRequests") == "off" for site in ctx.servers.sites):
            continue
        if ctx.config.has_module("proxy_http", "proxy_connect") or ctx.config.may_load_more:
            who = "Anybody"
            if unread_parts(ctx):
                who = "Unless a file that is not here limits it, anybody"
            yield Finding(
                "Apache is an open proxy",
                f"ProxyPass does not need ProxyRequests On. {who} who reaches the server"
                " can fetch any address through it, with its workers and its link.",
                evidence=(line.origin,),
                steps=("Set ProxyRequests Off, or limit it with Require ip in <Proxy *>.",),
                risky=True,
            )


def _is_guarded(ctx: Context, server: VirtualHost) -> bool:
    """Any limit counts. `Deny from all` does not where `Allow from all` stands beside it."""
    for found in ctx.servers.find("Proxy", "ProxyMatch", "Location", "LocationMatch"):
        section = found.directive
        is_narrow = section.name == "location" and section.args != ("/",)
        if is_narrow or (server.section and found.server not in (server, ctx.servers.main)):
            continue
        lines = {(x.name, x.text.lower()) for x in flattened(section.children or ())}
        if _ADMITS_ALL[1] in lines:
            lines.discard(("deny", "from all"))
        if any(name in ("require", "allow", "deny") for name, _ in lines.difference(_ADMITS_ALL)):
            return True
    return False
