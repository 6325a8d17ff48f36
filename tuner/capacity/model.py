"""What a request costs, how many a machine can serve, and which machines to rent."""

from __future__ import annotations

from dataclasses import dataclass

from tuner.bench.model import Spread
from tuner.model.budget import Basis
from tuner.model.machine_types import InstanceType, Price
from tuner.model.unknown import Fact


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def times(self, factor: float) -> Estimate:
        return Estimate(self.value * factor, self.low * factor, self.high * factor)

    def widened(self, factor: float) -> Estimate:
        return Estimate(self.value, self.low / factor, self.high * factor)

    def into(self, amount: float) -> Estimate:
        """How many of these go into `amount`."""
        return Estimate(amount / self.value, amount / self.high, amount / self.low)


def exactly(value: float) -> Estimate:
    return Estimate(value, value, value)


@dataclass(frozen=True)
class Timing:
    """Seconds for each request, and where the figure came from."""

    seconds: Estimate
    basis: Basis
    note: str


@dataclass(frozen=True)
class RequestCost:
    cpu: Fact[Timing]  # Of Apache and PHP together.
    response: Fact[Timing]  # For which a request holds one of Apache's workers.
    php_share: float = 1.0  # Of that time, for which it holds a PHP-FPM child too.


@dataclass(frozen=True)
class CapacityOptions:
    """The options of `tuner capacity`."""

    rate_per_s: float | None = None
    cpu_s: float | None = None
    response_s: float | None = None
    worker_bytes: int | None = None
    bench: str | None = None
    current_type: str | None = None
    arch: str | None = None
    max_machines: int | None = None


@dataclass(frozen=True)
class TargetTraffic:
    rate_per_s: float
    connections: int | None
    basis: Basis  # Of the rate.
    note: str


@dataclass(frozen=True)
class ResourceLimit:
    """One thing that can run out on this host."""

    kind: str  # "cpu", "cpu-credits", "memory", "workers", "php-fpm", "wsgi", ...
    label: str
    rate_per_s: Estimate | None
    connections: int | None = None
    used_share: float | None = None  # At the target.


@dataclass(frozen=True)
class Offer:
    """The cheapest number of machines of one type that carries the target."""

    type: InstanceType
    price: Price
    count: Estimate
    monthly: Estimate  # With the credits.
    credits_monthly: float
    credit_hours: float | None  # How long a full balance lasts; None if the load spends none.
    sized_by: str  # "cpu", "cpu-credits" or "memory".


@dataclass(frozen=True)
class Forecast:
    cost: RequestCost
    workers: tuple[tuple[str, int, Basis], ...]  # The label and the bytes of each kind.
    current_type: InstanceType | None
    target: TargetTraffic | None
    bounds: tuple[ResourceLimit, ...]  # What runs out first comes first.
    credit_hours: float | None  # This host's, at the target.
    offers: tuple[Offer, ...]  # Cheapest first.
    currency: str
    unpriced: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def first(self) -> ResourceLimit | None:
        """None while the CPU, which is the usual limit, could not be checked."""
        return self.bounds[0] if any(bound.kind == "cpu" for bound in self.bounds) else None


@dataclass(frozen=True)
class MachineScore:
    """One machine's benchmark at one concurrency."""

    label: str
    type: InstanceType
    price: Price | None
    rate_per_s: Spread
    p90_ms: float | None
    failed_share: float
    failing: bool
    monthly: float | None  # With the credits that this load would use all month.
    per_list_price: float | None  # Requests a second for each unit of money a month.
    per_price: float | None  # The same, with the credits.


@dataclass(frozen=True)
class ScoresAtConcurrency:
    concurrency: int
    standings: tuple[MachineScore, ...]  # Best value first.
    best: tuple[MachineScore, ...]  # The first, and any whose trials overlap with its own.


@dataclass(frozen=True)
class Ranking:
    rounds: tuple[ScoresAtConcurrency, ...]
    currency: str
    notes: tuple[str, ...]
