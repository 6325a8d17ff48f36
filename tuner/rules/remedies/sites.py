"""The sites that a remedy covers."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts
from tuner.model.errors import InputError, suggestion
from tuner.rules.base import Context

_MOST_NAMED = 8


def chosen_sites(ctx: Context) -> tuple[VirtualHost, ...]:
    """Those that `--site` names, else all. One name picks a site's HTTP and HTTPS hosts alike."""
    wanted = {name.lower() for name in ctx.options.sites}
    return tuple(x for x in ctx.servers.sites if not wanted or wanted & _names(x))


def check_sites(servers: VirtualHosts, wanted: Sequence[str]) -> None:
    names = sorted({name for site in servers.sites for name in _names(site)}) if wanted else []
    for name in wanted:
        if name.lower() not in names:
            listed = ", ".join(names[:_MOST_NAMED]) + ", ..." * bool(names[_MOST_NAMED:])
            hint = suggestion(name.lower(), names) or f"; this server has {listed}"
            raise InputError(f"no site is called {name!r}{hint}")


def _names(site: VirtualHost) -> set[str]:
    """As the report gives it, without its scheme and port, and its aliases."""
    names = {site.name, *(alias for line in site.own("ServerAlias") for alias in line.args)}
    if site.own("ServerName"):
        names.add(re.sub(r"^\w+://|:[0-9]+$", "", site.name))
    return {name.lower() for name in names}
