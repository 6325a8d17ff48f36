"""Hosts drawn at random, each under load before and after plain `tuner recommend`'s plan.

A host that looks worse runs twice more, both ways. It is worse if it is so all three times, or if
the plan brings failures or OOM kills in two of them.
"""

from __future__ import annotations

import random
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import sites
from benchmarks.load import Load, ab_on_each
from benchmarks.outcome import SEEN
from benchmarks.peak import advise
from benchmarks.results import Result, Target, progress, spread
from benchmarks.scenario import Configure, Scenario, stock, trial
from benchmarks.targets import LEAST_OF_STOCK
from tests.support.sandbox import Sandbox

HOSTS = 30
WARM_UP_S = 5  # Without it, stock's slow start would hide a limit that is too low.
LOAD_S = 3
RERUNS = 2
MANAGERS = {
    "stock": sites.DYNAMIC,
    "ondemand": "pm = ondemand\npm.max_children = 10\n",
    "roomy": sites.DYNAMIC.replace("max_children = 5", "max_children = 50"),
}


@dataclass(frozen=True)
class Host:
    mpm: str
    pools: int  # 0 for mod_php.
    busy_pools: int
    manager: str
    memory_mib: int
    held_mib: int
    wait_ms: int
    hashes: int
    clients: int

    def __str__(self) -> str:
        pools = f"{self.busy_pools} of {self.pools} {self.manager} pools busy"
        return (
            f"{self.mpm}, {pools if self.pools else 'mod_php'}, {self.memory_mib} MiB; "
            f"{self.clients} clients on {self.held_mib} MiB, {self.wait_ms} ms, "
            f"{self.hashes} hashes"
        )


def draw(seed: int, number: int) -> Host:
    """Each host has a generator of its own, so that it can run again alone."""
    chance = random.Random(f"{seed}/{number}")
    pools = chance.choice((0, 0, 1, 1, 3, 20))
    return Host(
        mpm=chance.choice(("prefork", "worker", "event", "event")) if pools else "prefork",
        pools=pools,
        busy_pools=chance.randint(1, min(pools, 3) or 1),
        manager=chance.choice(("stock", *MANAGERS)),
        memory_mib=chance.choice((256, 512, 1024, 2048, 4096)),
        held_mib=chance.choice((0, 2, 8, 20, 48)),
        wait_ms=chance.choice((0, 20, 80, 200, 500)),
        hashes=chance.choice((0, 2000, 20_000, 100_000)),
        clients=chance.choice((4, 16, 50, 120, 300)),
    )


def scenario_of(host: Host) -> Scenario:
    php = sites.page(held_mib=host.held_mib, wait_ms=host.wait_ms, hashes=host.hashes)
    names = [sites.tenant_host(number) for number in range(host.busy_pools)]

    def site(box: Sandbox) -> None:
        if host.pools:
            sites.tenants(box, host.pools, php, MANAGERS[host.manager])
        else:
            box.write("/var/www/html/page.php", php)

    return Scenario(
        title=str(host),
        server=lambda: Sandbox(
            host.mpm, "fpm" if host.pools else "mod_php", memory_bytes=host.memory_mib << 20
        ),
        site=site,
        load=lambda box, count, seconds: ab_on_each(
            box, names, "/page.php", len(sites.BODY), count, seconds
        ),
        clients=host.clients,
        peak_s=LOAD_S,
        load_s=LOAD_S,
        warm_up_s=WARM_UP_S,
        by_hand=stock,
        by_hand_means="",
    )


def is_slower(before: Load, after: Load) -> bool:
    return after.rate < LEAST_OF_STOCK * before.rate


def breaks_more(before: Load, after: Load) -> bool:
    return after.failed > before.failed or after.oom_kills > before.oom_kills


def is_worse(pairs: Sequence[tuple[Load, Load]]) -> bool:
    broken = sum(breaks_more(*pair) for pair in pairs)
    return all(is_slower(*pair) for pair in pairs) or broken > len(pairs) / 2


def before_and_after(scenario: Scenario) -> tuple[list[str], list[tuple[Load, Load]]]:
    """The plan, and the loads. Each is on a newly started server."""

    def one(configure: Configure) -> Load:
        return trial(scenario, configure, [SEEN])[0]

    with tempfile.TemporaryDirectory() as directory:
        advice = advise(scenario, Path(directory))
        pairs = [(advice.peak, one(advice.install) if advice.effect() else advice.peak)]
        if is_worse(pairs):
            pairs += [(one(stock), one(advice.install)) for _ in range(RERUNS)]
        return advice.summary, pairs


def run_hosts(seed: int, numbers: Sequence[int]) -> Result:
    rows, worse = [], 0
    for number in numbers:
        host = draw(seed, number)
        plan, pairs = before_and_after(scenario_of(host))
        verdict = "WORSE" if is_worse(pairs) else "not worse" if plan else "no change"
        worse += is_worse(pairs)
        cells = [
            " to ".join(spread(getattr(load, measure) for load in side) for side in zip(*pairs))
            for measure in ("rate", "failed", "oom_kills")
        ]
        rows.append([str(number), str(host), *cells, verdict])
        progress(f"{'; '.join(rows[-1])}: {', '.join(dict.fromkeys(plan))}")
    header = ["Number", "Host", "Requests/s", "Failed", "OOM kills", "Verdict"]
    return Result(header, rows, [Target(f"hosts made worse, with seed {seed}", worse, "==", 0)])
