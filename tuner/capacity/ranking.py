"""Benchmarks of several machines, by performance for the money at each concurrency."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from tuner.bench.model import BenchResult, Spread, TrialsAtConcurrency, spread
from tuner.capacity.cost import FAILING_SHARE
from tuner.capacity.model import MachineScore, Ranking, ScoresAtConcurrency
from tuner.capacity.offers import surplus_hourly
from tuner.model.machine_types import HOURS_A_MONTH, InstanceType, Price, PriceTable

BUSY_GENERATOR = 0.9

Entry = tuple[BenchResult, InstanceType]


def rank(entries: Sequence[Entry], table: PriceTable) -> Ranking:
    by_concurrency: dict[int, list[MachineScore]] = defaultdict(list)
    for result, found in entries:
        for level in result.levels:
            standing = _standing(result, level, found, table.prices.get(found.name))
            if standing and level.concurrency:
                by_concurrency[level.concurrency].append(standing)
    rounds = tuple(_round(*each) for each in sorted(by_concurrency.items()))
    return Ranking(rounds, table.currency, tuple(_caveats(entries, rounds)))


def _standing(
    result: BenchResult, level: TrialsAtConcurrency, found: InstanceType, price: Price | None
) -> MachineScore | None:
    rate, p90 = level.spread("requests_per_s"), level.spread("p90_ms")
    if rate is None:
        return None
    if result.imported:
        rate = Spread(*(each * (1 - level.failed_share) for each in rate))
    used = spread(trial.server.cpus for trial in level.trials if trial.server)
    cpus = min(used.median, found.vcpus) if used else found.vcpus
    credits = surplus_hourly(found, price, cpus) if price else None
    monthly = (price.hourly + credits) * HOURS_A_MONTH if price and credits is not None else None
    return MachineScore(
        result.label,
        found,
        price,
        rate,
        p90.median if p90 else None,
        level.failed_share,
        level.failed_share > FAILING_SHARE,
        monthly,
        rate.median / (price.hourly * HOURS_A_MONTH) if price else None,
        rate.median / monthly if monthly else None,
    )


def _round(concurrency: int, standings: list[MachineScore]) -> ScoresAtConcurrency:
    standings.sort(key=lambda x: (x.failing, -(x.per_price or 0), -x.rate_per_s.median))
    ranges = [
        (each, each.rate_per_s.low / each.monthly, each.rate_per_s.high / each.monthly)
        for each in standings
        if each.monthly and each.per_price and not each.failing
    ]
    best = [each for each, _, high in ranges if high >= ranges[0][1]]
    return ScoresAtConcurrency(
        concurrency, tuple(standings), tuple(best) if len(standings) > 1 else ()
    )


def _caveats(entries: Sequence[Entry], rounds: Sequence[ScoresAtConcurrency]) -> Iterator[str]:
    loads = {
        (tuple(urlsplit(url).path for url in x.urls), x.generator, x.keep_alive, x.http_version)
        for x, _ in entries
    }
    if len(loads) > 1:
        yield "The results differ in their pages, generator or protocol, so may not compare."
    if any(len(level.trials) == 1 for result, _ in entries for level in result.levels):
        yield "Some figures come from a single trial, so a small difference may be noise."
    ranked = {standing.label for each in rounds for standing in each.standings}
    for result, found in entries:
        if result.label not in ranked:
            yield f"{result.label} is left out: it states no concurrency and rate."
        elif found.burstable and not any(trial.server for trial in result.trials):
            yield f"{result.label} has no CPU figures, so its credits are for all its vCPUs."
        if any((trial.generator_cpu or 0) >= BUSY_GENERATOR for trial in result.trials):
            yield f"The load generator was at its limit in {result.label}."
