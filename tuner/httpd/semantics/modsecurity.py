"""What ModSecurity 2 is set to inspect."""

from __future__ import annotations

from typing import NamedTuple

from tuner.httpd.semantics.virtual_hosts import FoundDirective, VirtualHosts
from tuner.model.config import Directive


class Inspection(NamedTuple):
    """Each line is the first that turns its part on somewhere. All are off by default."""

    engine: Directive
    rules: int  # In the server that has the most.
    request_bodies: Directive | None
    response_bodies: Directive | None


def inspection(servers: VirtualHosts) -> Inspection | None:
    """None unless rules run. DetectionOnly runs them too."""
    if not servers.config.has_module("security2"):
        return None
    engine = _turned_on(servers, "SecRuleEngine")
    if engine is None:
        return None
    counts = dict.fromkeys(servers.all, 0)
    for found in servers.find("SecRule", "SecAction", "SecRuleScript"):
        counts[found.server] += 1
    rules = counts.pop(servers.main) + max(counts.values(), default=0)
    bodies = (_turned_on(servers, f"Sec{side}BodyAccess") for side in ("Request", "Response"))
    return Inspection(engine, rules, *bodies)


def last_in_each_scope(servers: VirtualHosts, name: str) -> list[Directive]:
    def scope(found: FoundDirective) -> object:
        return found.sections[-1].order if found.sections else found.server

    return [x for x in {scope(x): x.directive for x in servers.find(name)}.values() if x.args]


def _turned_on(servers: VirtualHosts, name: str) -> Directive | None:
    return next((x for x in last_in_each_scope(servers, name) if x.text.lower() != "off"), None)
