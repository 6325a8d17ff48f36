"""Event and 60 dynamic pools of 5 in 4 GiB; 80 clients on two tenants' 13 MiB, 150 ms page.

Each entrant is warmed up for 6 s first.
"""

from __future__ import annotations

from benchmarks import sites
from benchmarks.load import ab_on_each
from benchmarks.scenario import Scenario, prestarted, setting
from tests.support.sandbox import Sandbox

TENANTS = 60
BUSY = (7, 31)


def by_hand(box: Sandbox) -> None:
    setting(prestarted(3, 64))(box)
    for number in range(TENANTS):
        manager, children = ("static", 52) if number in BUSY else ("ondemand", 5)
        sites.tenant_pool(box, number, f"pm = {manager}\npm.max_children = {children}\n")


SCENARIO = Scenario(
    title="Shared hosting: 60 pools, two of them busy",
    server=lambda: Sandbox("event", "fpm", memory_bytes=4 << 30),
    site=lambda box: sites.tenants(box, TENANTS, sites.page(held_mib=13, wait_ms=150)),
    load=lambda box, count, seconds: ab_on_each(
        box, [*map(sites.tenant_host, BUSY)], "/page.php", len(sites.BODY), count, seconds
    ),
    clients=80,
    peak_s=3,
    load_s=3,
    warm_up_s=6,
    by_hand=by_hand,
    by_hand_means="52 static children for each busy tenant, and the other pools ondemand",
)
