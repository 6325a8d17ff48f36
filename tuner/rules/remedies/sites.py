"""The sites that a remedy covers."""

from __future__ import annotations

from collections.abc import Sequence

from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts
from tuner.model.errors import InputError, suggestion
from tuner.rules.base import Context

_MOST_NAMED = 8


def chosen_sites(ctx: Context) -> tuple[VirtualHost, ...]:
    """Those that `--site` names, else all. One name picks a site's HTTP and HTTPS hosts alike."""
    return ctx.servers.sites_named(ctx.options.sites)


def check_sites(servers: VirtualHosts, wanted: Sequence[str]) -> None:
    names = sorted({name for site in servers.sites for name in site.names}) if wanted else []
    for name in wanted:
        if name.lower() not in names:
            listed = ", ".join(names[:_MOST_NAMED]) + ", ..." * bool(names[_MOST_NAMED:])
            hint = suggestion(name.lower(), names) or f"; this server has {listed}"
            raise InputError(f"no site is called {name!r}{hint}")
