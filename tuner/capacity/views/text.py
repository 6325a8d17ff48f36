"""A forecast and a ranking for a terminal."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from tuner.capacity.model import (
    Estimate,
    Forecast,
    Offer,
    Ranking,
    ResourceLimit,
    ScoresAtConcurrency,
    Timing,
)
from tuner.model.applications import MODULES
from tuner.model.budget import Basis
from tuner.model.machine_types import ARM, X86, Price
from tuner.model.text import printable, wrap
from tuner.model.units import counted, format_size
from tuner.model.unknown import Fact, Unknown
from tuner.report.colour import BOLD, paint
from tuner.report.table import table_lines

CHEAPEST_SHOWN = 4
# Beside the cheapest, one of each kind that a buyer may insist on.
_ALWAYS_SHOWN: tuple[Callable[[Offer], bool], ...] = (
    lambda offer: offer.type.arch == X86,
    lambda offer: not offer.type.burstable,
    lambda offer: offer.type.arch == X86 and not offer.type.burstable,
    lambda offer: offer.count.value == 1,
)
_BASES = {Basis.MEASURED: "measured", Basis.CONFIGURED: "given", Basis.ASSUMED: "assumed"}
_RESOURCES = {"cpu": "the CPU", "cpu-credits": "the CPU credits", "memory": "memory"}


def forecast_text(forecast: Forecast) -> str:
    return _page([_costs(forecast), _headroom(forecast), _offers(forecast)], forecast.notes)


def ranking_text(ranking: Ranking) -> str:
    prices = [x.price for each in ranking.rounds for x in each.standings if x.price]
    legend = (
        f"Value is requests/s for each {ranking.currency} a month: at the list price, and with the"
        " CPU credits that this load would use all month, which decides the order. "
        + _provenance(prices)
    )
    return _page([*map(_round, ranking.rounds), wrap(legend)], ranking.notes)


def _page(blocks: Sequence[Iterable[str]], notes: Sequence[str]) -> str:
    noted = (line for note in notes for line in wrap(note, "- ", "  "))
    return "\n\n".join(filter(None, ("\n".join(block) for block in (*blocks, noted)))) + "\n"


def _costs(forecast: Forecast) -> Iterator[str]:
    yield paint("What a request costs", BOLD)
    lines = [
        ("CPU time", _timing(forecast.cost.cpu)),
        ("Response time", _timing(forecast.cost.response)),
        *((x, f"{format_size(size)}, {_BASES[basis]}") for x, size, basis in forecast.workers),
    ]
    for name, text in lines:
        yield from wrap(text, f"  {name:15}", " " * 17)


def _timing(timing: Fact[Timing]) -> str:
    if isinstance(timing, Unknown):
        return f"could not be measured: {timing}"
    milliseconds = _ranged(timing.seconds.times(1000), _figure, " ms")
    return f"{milliseconds}, {_BASES[timing.basis]}: {timing.note}"


def _headroom(forecast: Forecast) -> Iterator[str]:
    target, current = forecast.target, forecast.current_type
    if not forecast.bounds:
        return
    yield paint(f"This host{f', {printable(current.name)}' if current else ''} (estimates)", BOLD)
    if target:
        connections = f"{target.connections:,} connections, " if target.connections else ""
        rate = f"{_figure(target.rate_per_s)} requests/s"
        yield from wrap(
            f"Target: {connections}{rate} ({_BASES[target.basis]}: {target.note})", "  "
        )
    rows = [
        [
            bound.label,
            _ranged(bound.rate_per_s, _figure) if bound.rate_per_s else "not checked",
            "" if bound.connections is None else f"{bound.connections:,}",
            "" if bound.used_share is None else _percentage(bound.used_share),
        ]
        for bound in forecast.bounds
    ]
    yield from _table(["Limit", "Requests/s", "Connections", "Used"], rows)
    if forecast.first:
        yield from wrap(_verdict(forecast.first, forecast), "  ")


def _verdict(first: ResourceLimit, forecast: Forecast) -> str:
    unchecked = any(x.used_share is None and not x.rate_per_s for x in forecast.bounds)
    name = _RESOURCES.get(first.kind, first.label)
    text = f"First to run out{', of those checked' if unchecked else ''}: {name}."
    used = first.used_share
    if used is not None and used <= 1:
        text += f" There is room for about {_figure(round(1 / used, 1))} times the target."
    elif used is not None:
        text += " The target does not fit."
    if forecast.credit_hours is not None:
        text += (
            f" At the target, a full balance of credits lasts {_hours(forecast.credit_hours)};"
            " then the instance is slowed to its baseline, or billed in unlimited mode."
        )
    if any(
        x.kind in ("workers", "php-fpm", "backend", *MODULES) and (x.used_share or 0) > 1
        for x in forecast.bounds
    ):
        text += " `tuner recommend --concurrency N` sizes the worker limits."
    return text


def _offers(forecast: Forecast) -> Iterator[str]:
    offers, has_cpu = forecast.offers, not isinstance(forecast.cost.cpu, Unknown)
    if not offers:
        if not has_cpu:
            yield "No machine can be chosen without the CPU time of a request."
        elif forecast.target is None or forecast.target.basis is Basis.MEASURED:
            yield "To choose machines, give --rate or --concurrency."
        return
    extra = [next(filter(wanted, offers), None) for wanted in _ALWAYS_SHOWN]
    shown = [x for index, x in enumerate(offers) if index < CHEAPEST_SHOWN or x in extra]
    load = "for the target, all day" if has_cpu else "by memory alone: the CPU was not checked"
    yield paint(f"Cheapest machines {load} (estimates)", BOLD)
    rows = [
        [
            x.type.name + (" Arm" if x.type.arch == ARM else ""),
            _ranged(x.count, "{:,.0f}".format),
            _ranged(x.monthly, _money),
            _credits(x),
        ]
        for x in shown
    ]
    currency = printable(forecast.currency[:5])
    yield from _table(["Type", "Count", f"{currency} a month", "Of that, CPU credits"], rows)
    legend = [_provenance([offer.price for offer in shown]), "Disks, traffic and a load balancer"]
    legend.append("are extra, and the counts assume tuned worker limits.")
    if has_cpu:
        legend.append("The ranges allow for vCPUs that are faster or slower than this host's.")
    if any(offer.credits_monthly for offer in shown):
        legend.append("Credits are bought in unlimited mode; without it, a full balance lasts for")
        legend.append("the time shown, and the machine then slows to its baseline.")
    if any(offer.type.arch == ARM for offer in shown):
        legend.append("Arm needs software built for it (--arch amd64 leaves it out).")
    if forecast.unpriced:
        legend.append(f"Left out for want of a price: {counted(len(forecast.unpriced), 'type')}.")
    yield ""
    yield from wrap(" ".join(legend), "  ")


def _credits(offer: Offer) -> str:
    if offer.credit_hours is not None:
        return f"{_money(offer.credits_monthly)}, or {_hours(offer.credit_hours)}"
    return "under baseline" if offer.type.burstable else ""


def _round(each: ScoresAtConcurrency) -> Iterator[str]:
    yield paint(counted(each.concurrency, "client"), BOLD)
    rows = [
        [
            x.label,
            _figure(x.rate_per_s.median),
            _or_unknown(x.p90_ms, _figure),
            f"{x.failed_share:.1%}" if x.failed_share else "0",
            _or_unknown(x.monthly, _money),
            _or_unknown(x.per_list_price, _figure),
            _or_unknown(x.per_price, _figure),
        ]
        for x in each.standings
    ]
    header = ["Machine", "Req/s", "p90 ms", "Failed", "A month", "List value", "Value"]
    yield from _table(header, rows)
    sound = [x for x in each.standings if not x.failing]
    if each.best:
        best = " or ".join(x.label for x in each.best)
        tie = ", too close to call" if len(each.best) > 1 else ""
        fastest = max(sound, key=lambda x: x.rate_per_s.median)
        yield from wrap(f"Best value: {best}{tie}. Most requests: {fastest.label}.", "  ")


def _provenance(prices: Sequence[Price]) -> str:
    if not prices:
        return "No price is known."
    dates = ", ".join(sorted({price.date or "no stated date" for price in prices})[:4])
    return f"Prices: {prices[0].region or 'no stated region'}, {dates}."


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """A column with nothing in it is left out."""
    columns = [column for column in zip(header, *rows) if any(column[1:])]
    yield from table_lines(list(zip(*columns)), right=range(1, len(columns)))


def _ranged(found: Estimate, write: Callable[[float], str], unit: str = "") -> str:
    low, high = write(found.low), write(found.high)
    return f"{write(found.value)}{unit}" + ("" if low == high else f" ({low}-{high})")


def _or_unknown(number: float | None, write: Callable[[float], str]) -> str:
    return "unknown" if number is None else write(number)


def _figure(number: float) -> str:
    """Three digits, which is more than any estimate deserves."""
    rounded = float(f"{number:.3g}")
    if rounded >= 1e6:
        return f"{rounded / 1e6:,g}M"
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if amount < 100 else f"{amount:,.0f}"


def _percentage(share: float) -> str:
    if not math.isfinite(share):
        return "no room"
    return f"{share:,.0%}" if share >= 0.01 else "<1%"


def _hours(hours: float) -> str:
    if hours >= 72:
        return f"{hours / 24:,.0f} days"
    return f"{hours:.1f} h" if hours >= 1 else f"{hours * 60:.0f} min"
