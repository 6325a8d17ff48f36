"""Balancers that give equal shares to members that are not equally quick."""

from __future__ import annotations

from typing import NamedTuple

from tuner.diagnosis.traffic import recent_traffic
from tuner.model.facts import Facts
from tuner.pools.balancers import ProxyBalancer, balancers

ENOUGH_REQUESTS = 60
# One slow member of n has 1/n of the requests. Times are whole seconds, so the log shows only
# some of those that were late by less than one.
LEAST_OF_ITS_SHARE = 1 / 3
FAILING_SHARE = 0.05


class UnevenBalancer(NamedTuple):
    balancer: ProxyBalancer
    share: float  # Of its requests: those that a later one for the same path overtook.
    late_s: float  # How much slower one member would have to be to cause it all.
    has_failures: bool  # Then the quick answers may be errors.

    @property
    def evidence(self) -> str:
        return (
            f"{self.share:.0%} of its requests ended after later ones for the same page, as they"
            f" would if one of its {len(self.balancer.active)} members took about"
            f" {self.late_s:.1f} s longer"
        )


def uneven_balancers(facts: Facts) -> list[UnevenBalancer]:
    """A queue keeps requests in order, and so does a page that is slow for everybody."""
    traffic, buffered = recent_traffic(facts), facts.servers.main.own("BufferedLogs")
    if traffic is None or (buffered and buffered[-1].text.lower() == "on"):
        return []
    logged, found = traffic.at_the_peak, []
    failed = sum(count for status, count in logged.statuses.items() if status.startswith("5"))
    for balancer in (x for x in balancers(facts.servers) if x.takes_turns):
        pages = [x for x in logged.busiest if x.dynamic and balancer.may_serve(x.path)]
        requests, members = sum(x.requests for x in pages), len(balancer.active)
        overtaken = sum(x.overtaken for x in pages)
        if requests >= ENOUGH_REQUESTS and overtaken >= requests / members * LEAST_OF_ITS_SHARE:
            late_s = sum(x.overtaken_s for x in pages) / requests * members
            has_failures = failed >= requests * FAILING_SHARE
            found.append(UnevenBalancer(balancer, overtaken / requests, late_s, has_failures))
    return found
