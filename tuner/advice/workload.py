"""Picks a profile from what the host shows."""

from __future__ import annotations

from tuner.model.budget import Capacity
from tuner.model.facts import Facts
from tuner.model.units import GIB, format_size
from tuner.model.unknown import known
from tuner.pools.fpm_routes import pool_uses, uses_fastcgi

MANY_TENANTS = 10
SMALL_BYTES = GIB

_TENANT_DIRECTIVES = ("SuexecUserGroup", "AssignUserID", "RUidGid", "suPHP_UserGroup")


def pick_profile(facts: Facts, capacity: Capacity) -> tuple[str, str]:
    """A shipped profile's name, and why."""
    config, servers = facts.apache.config, facts.servers
    if panel := facts.apache.layout.panel:
        return "shared-hosting", f"{panel} manages this host"
    users = {known(use.pool.setting("user").effective) for use in pool_uses(facts)}
    tenants = max(len(users), len({x.server.name for x in servers.find(*_TENANT_DIRECTIVES)}))
    if tenants >= MANY_TENANTS:
        return "shared-hosting", f"{tenants} sites run under their own users"
    if any(name.lower().startswith("csp_module") for name in config.modules):
        return "api-gateway", "the InterSystems Web Gateway is loaded"
    if config.has_mod_php:
        return "php-app", "mod_php is loaded"
    if uses_fastcgi(facts):
        return "php-app", "requests go to PHP-FPM"
    if servers.find("ProxyPass", "ProxyPassMatch"):
        return "reverse-proxy", "ProxyPass sends requests on"
    memory = known(capacity.memory_bytes)
    if memory and memory.value <= SMALL_BYTES:
        return "small-vm", f"Apache has {format_size(memory.value)}"
    return "general", "the default"
