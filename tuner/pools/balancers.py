"""mod_proxy_balancer's groups of backends, and the paths that lead to them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from tuner.httpd.semantics.virtual_hosts import FoundDirective, VirtualHost, VirtualHosts
from tuner.model.config import Directive
from tuner.pools.proxy_workers import Parameter

_NAME = re.compile(r"balancer://([^/?$*]+)", re.I)
_NOT_IN_TURN = set("DHRS")  # In `status`: disabled, standby, spare, stopped.


@dataclass
class ProxyBalancer:
    """One group, with its members' parameters in lower case."""

    name: str
    defined: FoundDirective  # Its first BalancerMember.
    members: list[dict[str, str]] = field(default_factory=list)
    method: Parameter | None = None
    # Each ProxyPass to it, with the paths that earlier lines take.
    prefixes: list[tuple[str, tuple[str, ...]]] = field(default_factory=list)

    @property
    def section(self) -> Directive | None:
        return self.defined.sections[-1] if self.defined.sections else None

    @property
    def active(self) -> list[dict[str, str]]:
        """The members that get requests while all are well."""
        ready = [x for x in self.members if not _NOT_IN_TURN & _flags(x.get("status", ""))]
        first = min((x.get("lbset", "0") for x in ready), default="")
        return [x for x in ready if x.get("lbset", "0") == first]

    @property
    def takes_turns(self) -> bool:
        """Whether several members get equal shares, however busy each is."""
        method = self.method.value.lower() if self.method else "byrequests"
        weights = {x.get("loadfactor", "1") for x in self.active}
        return method in ("byrequests", "bytraffic") and len(self.active) > 1 and len(weights) == 1

    def may_serve(self, path: str) -> bool:
        """A pattern, a RewriteRule or a handler may send it any path."""
        return not self.prefixes or any(
            path.startswith(prefix) and not path.startswith(taken)
            for prefix, taken in self.prefixes
        )


def balancers(servers: VirtualHosts) -> list[ProxyBalancer]:
    found: dict[tuple[VirtualHost, str], ProxyBalancer] = {}
    for member in servers.find("BalancerMember"):
        if (name := _name(member)) and not member.directive.doubt:
            balancer = found.setdefault((member.server, name), ProxyBalancer(name, member))
            balancer.members.append(_parameters(member.directive))
    earlier: dict[VirtualHost, tuple[str, ...]] = {}
    for each in servers.find("ProxyPass", "ProxyPassMatch", "ProxySet", "Proxy") if found else ():
        line, name = each.directive, _name(each)
        named = found.get((each.server, name)) or found.get((servers.main, name))
        if named and (method := _parameters(line).get("lbmethod")):
            named.method = Parameter("lbmethod", method, line)
        if line.name == "proxypass":
            prefix = "".join((each.sections[-1] if each.sections else line).args[:1])
            taken = earlier.get(each.server, ())
            if named and prefix.startswith("/"):
                named.prefixes.append((prefix, () if each.sections else taken))
            earlier[each.server] = (*taken, prefix)
    return list(found.values())


def _name(found: FoundDirective) -> str:
    around = found.sections[-1].args[:1] if found.sections else ()
    matches = map(_NAME.match, (*found.directive.args[:2], *around))
    return next((match[1].lower() for match in matches if match), "")


def _parameters(line: Directive) -> dict[str, str]:
    pairs = (arg.lower().partition("=") for arg in line.args)
    return {name: value for name, equals, value in pairs if equals}


def _flags(status: str) -> set[str]:
    return set(re.sub(r"-[A-Z]*", "", status.upper()))
