"""A forecast and a ranking as JSON. What is not known is null."""

from __future__ import annotations

import math
from typing import Any

from tuner.capacity.model import (
    Estimate,
    Forecast,
    MachineScore,
    Offer,
    Ranking,
    ResourceLimit,
    Timing,
)
from tuner.model.machine_types import InstanceType, Price
from tuner.model.unknown import Fact, Unknown

Json = dict[str, Any]
SCHEMA = 1


def forecast_data(forecast: Forecast) -> Json:
    target, first = forecast.target, forecast.first
    return {
        "schema": SCHEMA,
        "cpu_per_request_s": _timing(forecast.cost.cpu),
        "response_time_s": _timing(forecast.cost.response),
        "workers": [
            {"kind": label, "bytes": size, "basis": basis.value}
            for label, size, basis in forecast.workers
        ],
        "current_type": forecast.current_type and forecast.current_type.name,
        "target": target
        and {
            "requests_per_s": _short(target.rate_per_s),
            "connections": target.connections,
            "basis": target.basis.value,
            "note": target.note,
        },
        "runs_out_first": first and first.kind,
        "limits": [_bound(bound) for bound in forecast.bounds],
        "credit_hours": _short(forecast.credit_hours),
        "currency": forecast.currency,
        "offers": [_offer(offer) for offer in forecast.offers],
        "unpriced": list(forecast.unpriced),
        "notes": list(forecast.notes),
    }


def ranking_data(ranking: Ranking) -> Json:
    rounds = [
        {
            "concurrency": each.concurrency,
            "best_value": [standing.label for standing in each.best],
            "machines": [_standing(standing) for standing in each.standings],
        }
        for each in ranking.rounds
    ]
    notes = list(ranking.notes)
    return {"schema": SCHEMA, "currency": ranking.currency, "ranking": rounds, "notes": notes}


def _short(number: float | None) -> float | None:
    return float(f"{number:.6g}") if number is not None and math.isfinite(number) else None


def _estimate(found: Estimate) -> Json:
    return {"estimate": _short(found.value), "low": _short(found.low), "high": _short(found.high)}


def _timing(timing: Fact[Timing]) -> Json:
    if isinstance(timing, Unknown):
        return {"estimate": None, "low": None, "high": None, "basis": None, "note": str(timing)}
    return {**_estimate(timing.seconds), "basis": timing.basis.value, "note": timing.note}


def _bound(bound: ResourceLimit) -> Json:
    return {
        "kind": bound.kind,
        "limit": bound.label,
        "requests_per_s": bound.rate_per_s and _estimate(bound.rate_per_s),
        "connections": bound.connections,
        "used_share": _short(bound.used_share),
    }


def _machine(found: InstanceType, price: Price | None) -> Json:
    return {
        "type": found.name,
        "vcpus": found.vcpus,
        "memory_bytes": found.memory_bytes,
        "arch": found.arch,
        "baseline_cpus": _short(found.steady_cpus) if found.burstable else None,
        "price": price
        and {"hourly": _short(price.hourly), "region": price.region, "date": price.date},
    }


def _offer(offer: Offer) -> Json:
    count = offer.count
    return {
        **_machine(offer.type, offer.price),
        "count": {"estimate": count.value, "low": count.low, "high": count.high},
        "monthly": _estimate(offer.monthly),
        "credits_monthly": _short(offer.credits_monthly),
        "credit_hours": _short(offer.credit_hours),
        "sized_by": offer.sized_by,
    }


def _standing(standing: MachineScore) -> Json:
    return {
        "label": standing.label,
        **_machine(standing.type, standing.price),
        "requests_per_s": {k: _short(x) for k, x in standing.rate_per_s._asdict().items()},
        "p90_ms": _short(standing.p90_ms),
        "failed_share": _short(standing.failed_share),
        "monthly": _short(standing.monthly),
        "per_list_price": _short(standing.per_list_price),
        "per_price": _short(standing.per_price),
    }
