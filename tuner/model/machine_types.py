"""Machines that can be rented, and their prices."""

from __future__ import annotations

from dataclasses import dataclass

from tuner.model.errors import InputError, suggestion

HOURS_A_MONTH = 730  # As AWS counts one.
BANKED_HOURS = 24  # A credit balance holds this many hours' earnings.
USD = "USD"
X86, ARM = "amd64", "arm64"


@dataclass(frozen=True)
class InstanceType:
    name: str
    vcpus: int
    memory_bytes: int
    arch: str = X86
    baseline_share: float | None = None  # Of each vCPU; only a burstable type has one.
    surplus_usd: float | None = None  # For a vCPU-hour above the baseline.

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def burstable(self) -> bool:
        return self.baseline_share is not None

    @property
    def steady_cpus(self) -> float:
        """What it can use all day without spending credits."""
        return self.vcpus * (self.baseline_share or 1)

    def credit_hours(self, cpus: float) -> float | None:
        """How long a full balance lasts at this use; None if the use spends none."""
        excess = min(cpus, self.vcpus) - self.steady_cpus
        return BANKED_HOURS * self.steady_cpus / excess if excess > 0 else None


@dataclass(frozen=True)
class Price:
    hourly: float
    region: str | None = None  # A user's table may state neither.
    date: str | None = None
    surplus_hourly: float | None = None  # As `InstanceType.surplus_usd`, in the table's currency.


@dataclass(frozen=True)
class PriceTable:
    """For one region. A type without an entry in `prices` has no known price."""

    types: dict[str, InstanceType]
    prices: dict[str, Price]
    currency: str = USD


def find_type(types: dict[str, InstanceType], name: str) -> InstanceType:
    key = name.strip().lower()
    if key not in types:
        families = ", ".join(dict.fromkeys(each.family for each in types.values()))
        hint = suggestion(key, types) or f"; the families are {families}"
        raise InputError(f"no instance type is called {name!r}{hint}")
    return types[key]
