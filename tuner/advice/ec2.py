"""The instance types and prices that ship with tuner."""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from typing import Any

from tuner.model.errors import InputError
from tuner.model.machine_types import InstanceType, Price, PriceTable
from tuner.model.units import GIB

DEFAULT_REGION = "us-east-1"


@cache
def _document() -> Any:
    import yaml

    return yaml.safe_load((files("tuner") / "data" / "ec2.yaml").read_text(encoding="utf-8"))


def shipped_types() -> dict[str, InstanceType]:
    types = {}
    for family, shared in _document()["families"].items():
        for size, (vcpus, gib, *baseline) in shared["sizes"].items():
            name, share = f"{family}.{size}", baseline[0] / 100 if baseline else None
            types[name] = InstanceType(
                name, vcpus, int(gib * GIB), shared["arch"], share, shared.get("surplus")
            )
    return types


def shipped_prices(region: str | None = None) -> PriceTable:
    region, types, prices = region or DEFAULT_REGION, shipped_types(), {}
    for listed in _document()["prices"]:
        for family, sizes in listed["hourly"].items() if listed["region"] == region else ():
            for size, hourly in sizes.items():
                name = f"{family}.{size}"
                prices[name] = Price(hourly, region, listed["date"], types[name].surplus_usd)
    if not prices:
        regions = " and ".join(dict.fromkeys(each["region"] for each in _document()["prices"]))
        raise InputError(f"tuner has prices for {regions} only; for {region!r}, give --prices FILE")
    return PriceTable(types, prices)
