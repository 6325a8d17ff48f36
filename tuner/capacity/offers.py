"""The cheapest number of machines of each type that carries a steady load."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tuner.capacity.model import Estimate, Offer
from tuner.model.machine_types import HOURS_A_MONTH, X86, InstanceType, Price, PriceTable

PLANNED_CPU_SHARE = 0.7  # Above this, requests queue and the slowest answers grow quickly.
# Assumed: how much faster or slower than this host's another family's vCPU may be.
OTHER_FAMILY = 1.5
OTHER_ARCHITECTURE = 2.0
# Swarms of the smallest type are cheapest on paper, until each one's disk and upkeep are paid.
FEW_MACHINES = 4


@dataclass(frozen=True)
class MachineNeed:
    cpus: Estimate | None  # Of this host's kind. None if it is not known.
    worker_bytes: Estimate
    room_bytes: Callable[[InstanceType], int]  # For workers, on one machine.


class _Choice(NamedTuple):
    hourly: float
    machines: int
    credits_hourly: float
    sized_by: str


def surplus_hourly(found: InstanceType, price: Price, cpus: float, count: int = 1) -> float | None:
    """What a steady load pays for credits; None if it needs some and their price is unknown."""
    excess = cpus - count * found.steady_cpus
    if not found.burstable or excess <= 0:
        return 0.0
    return excess * price.surplus_hourly if price.surplus_hourly else None


def make_offers(
    table: PriceTable,
    types: Iterable[InstanceType],
    need: MachineNeed,
    current: InstanceType | None = None,
    max_machines: int | None = None,
) -> tuple[Offer, ...]:
    """Cheapest first. A burstable type cannot be judged without the CPU, and is then left out."""
    usable = [
        each
        for each in types
        if each.name in table.prices and need.room_bytes(each) > 0
        if need.cpus or not each.burstable
    ]
    if not usable:
        return ()
    if max_machines is None:
        fewest = min(_offer(x, table.prices[x.name], need, current, 1).count.value for x in usable)
        max_machines = max(FEW_MACHINES, 2 * int(fewest))
    offers = (_offer(x, table.prices[x.name], need, current, max_machines) for x in usable)
    allowed = (offer for offer in offers if offer.count.value <= max_machines)
    return tuple(sorted(allowed, key=lambda x: (x.monthly.value, x.count.value, x.type.name)))


def _offer(
    found: InstanceType, price: Price, need: MachineNeed, current: InstanceType | None, most: int
) -> Offer:
    cpus = (need.cpus or Estimate(0, 0, 0)).widened(_speed_doubt(found, current))
    by_memory = need.worker_bytes.times(1 / need.room_bytes(found))
    chosen = _cheapest(found, price, cpus.value, by_memory.value, most)
    low = _cheapest(found, price, cpus.low, by_memory.low, most)
    high = _cheapest(found, price, cpus.high, by_memory.high, most)
    counts = [x.machines for x in (chosen, low, high)]
    costs = [x.hourly for x in (chosen, low, high)]
    return Offer(
        found,
        price,
        Estimate(chosen.machines, min(counts), max(counts)),
        Estimate(chosen.hourly, min(costs), max(costs)).times(HOURS_A_MONTH),
        chosen.credits_hourly * HOURS_A_MONTH,
        found.credit_hours(cpus.value / chosen.machines) if chosen.credits_hourly else None,
        chosen.sized_by,
    )


def _speed_doubt(found: InstanceType, current: InstanceType | None) -> float:
    if current and current.family == found.family:
        return 1.0
    return OTHER_FAMILY if found.arch == (current.arch if current else X86) else OTHER_ARCHITECTURE


def _cheapest(
    found: InstanceType, price: Price, cpus: float, by_memory: float, most: int
) -> _Choice:
    """A burstable type either pays for credits or takes more machines, whichever costs less."""
    by_cpu = cpus / (found.vcpus * PLANNED_CPU_SHARE)
    fewest = max(1, math.ceil(by_cpu), math.ceil(by_memory))
    at_baseline = max(fewest, int(cpus / found.steady_cpus) + 1) if found.burstable else fewest
    # The cost is linear in the count on either side of the baseline, so only the ends matter.
    counts = {max(fewest, min(most, x)) for x in (fewest, at_baseline - 1, at_baseline)}
    reason = "cpu" if by_cpu >= by_memory else "memory"

    def choice(count: int, credits: float) -> _Choice:
        sized_by = reason if count == fewest else "cpu-credits"
        return _Choice(count * price.hourly + credits, count, credits, sized_by)

    charged = ((count, surplus_hourly(found, price, cpus, count)) for count in counts)
    choices = (choice(count, credits) for count, credits in charged if credits is not None)
    return min(choices, default=choice(at_baseline, 0.0))
