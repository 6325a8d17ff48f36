"""Worker and three stock pools in 256 MiB; 4 clients on a page that waits 500 ms.

Little is logged and no worker grows, so there is only a guess at their size to go by.
"""

from __future__ import annotations

from dataclasses import replace

from benchmarks.random_hosts import Host, scenario_of

HOST = Host(
    mpm="worker",
    pools=3,
    busy_pools=1,
    manager="stock",
    memory_mib=256,
    held_mib=2,
    wait_ms=500,
    hashes=2000,
    clients=4,
)
SCENARIO = replace(
    scenario_of(HOST),
    title="A small host that copes",
    by_hand_means="no change, since nothing ran out",
    shares=(1.0,),
    side_by_side=True,
)
