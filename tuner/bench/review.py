"""What results mean: the knee, what to distrust, and how they compare."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.bench.model import (
    BenchReport,
    BenchResult,
    ResultPair,
    ReviewedResult,
    TrialsAtConcurrency,
    Verdict,
)
from tuner.bench.statistics import compare
from tuner.model.units import counted

NEARLY_BEST = 0.9  # Repeated trials differ by about a tenth.
GENERATOR_BUSY = 0.85  # Beyond this, requests queue inside the generator.
WIDE = 1.5  # An interval whose ends are this far apart could hide a change of a fifth.
COMPARED = ("requests_per_s", "p50_ms", "p90_ms", "p99_ms")


def review(results: Sequence[BenchResult]) -> BenchReport:
    pairs = _pairs(results)
    matchups = tuple(_matchup(*pair) for pair in pairs)
    caveats = [caveat for pair in pairs for caveat in _caveats(*pair)]
    intervals = (
        x.interval for each in matchups for x in each.figures.values() if x.verdict is Verdict.SAME
    )
    if any(interval[1] > WIDE * interval[0] for interval in intervals if interval):
        caveats.append("Some intervals are wide enough to hide a real change; run more --trials.")
    if results[1:] and not pairs:
        caveats.append("These results have no concurrency in common, so they are not compared.")
    reviewed = tuple(ReviewedResult(each, knee(each), tuple(_remarks(each))) for each in results)
    return BenchReport(reviewed, matchups, tuple(dict.fromkeys(caveats)))


def _rates(result: BenchResult) -> dict[int, float]:
    return {
        level.concurrency: rate.median
        for level in result.levels
        if level.concurrency and (rate := level.spread("requests_per_s"))
    }


def knee(result: BenchResult) -> int | None:
    """None unless a higher level shows that more clients gain nothing."""
    rates = _rates(result)
    if not any(rates.values()):
        return None
    clients = min(n for n, rate in rates.items() if rate >= NEARLY_BEST * max(rates.values()))
    return clients if clients < max(rates) else None


def _remarks(result: BenchResult) -> Iterator[str]:
    rates, trials = _rates(result), result.trials
    if clients := knee(result):
        yield (
            f"The knee is at {counted(clients, 'client')} and {rates[clients]:,.0f} requests a "
            "second. More clients add waiting, and little or no throughput."
        )
    elif len(rates) > 1 and any(rates.values()):
        yield f"No knee: throughput was still rising at {max(rates)} clients."
    if any(trial.failed for trial in trials):
        kinds = {
            "with an error status": sum(trial.failures.status for trial in trials),
            "refused or dropped": sum(trial.failures.connection for trial in trials),
            "timed out or never answered": sum(trial.failures.timeout for trial in trials),
        }
        listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
        counts = " The rate is the generator's own, which may count them." * result.imported
        yield f"Failed requests: {listed}.{counts}"
    if waiting := max(trial.waiting or 0 for trial in trials):
        yield (
            f"Up to {counted(waiting, 'request')} had long been waiting when a trial ended. "
            "Each counts at its age then, so the percentiles marked + are lower bounds."
        )
    if not result.imported and any(trial.waiting is None for trial in trials):
        yield "Requests still waiting at the end of a trial could not be counted on this system."
    if lost := max(trial.lost_clients for trial in trials):
        yield (
            f"The server dropped up to {counted(lost, 'client')}, which {result.generator} does "
            "not replace, so the load was lighter than asked for."
        )
    if retries := sorted({seconds for trial in trials for seconds in trial.syn_retries_s}):
        yield (
            f"Outliers just after {' and '.join(f'{s} s' for s in retries)} look like "
            "retransmitted SYNs: a full accept queue drops a new connection, and TCP tries again "
            "after 1 s and 3 s. Check ListenBacklog, net.core.somaxconn and the workers."
        )
    busy = [
        str(level.concurrency)
        for level in result.levels
        if (cpu := level.spread("generator_cpu")) and cpu.median >= GENERATOR_BUSY
    ]
    if busy:
        yield (
            f"Warning: {result.generator} itself was the limit at {', '.join(busy)} clients, "
            "having no CPU to spare. The server may be able to do more."
        )
    if not result.imported and not any(trial.server for trial in trials):
        why = "it is another machine" if result.remote else "no Apache here was found to serve it"
        yield f"The server's CPU and memory were not measured: {why}."
    yield from result.notes


_Pair = tuple[BenchResult, BenchResult, TrialsAtConcurrency, TrialsAtConcurrency]


def _pairs(results: Sequence[BenchResult]) -> list[_Pair]:
    """Each level against the first result that has it; failing that, lone levels as they are."""
    baselines: dict[int | None, tuple[BenchResult, TrialsAtConcurrency]] = {}
    pairs = []
    for result in results:
        for level in result.levels:
            base, base_level = baselines.setdefault(level.concurrency, (result, level))
            if base is not result:
                pairs.append((base, result, base_level, level))
    if pairs or any(result.levels[1:] for result in results):
        return pairs
    return [(results[0], each, results[0].levels[0], each.levels[0]) for each in results[1:]]


def _matchup(
    a: BenchResult, b: BenchResult, at_a: TrialsAtConcurrency, at_b: TrialsAtConcurrency
) -> ResultPair:
    figures = {
        name: compare(
            at_a.samples(name), at_b.samples(name), lower_is_better="ms" in name, paired=False
        )
        for name in (
            *COMPARED,
            *([] if at_a.samples("p50_ms") and at_b.samples("p50_ms") else ["mean_ms"]),
        )
        if at_a.samples(name) and at_b.samples(name)
    }
    concurrency = at_a.concurrency if at_a.concurrency == at_b.concurrency else None
    return ResultPair(a.label, b.label, concurrency, figures, (at_a.failed, at_b.failed))


def _caveats(
    a: BenchResult, b: BenchResult, at_a: TrialsAtConcurrency, at_b: TrialsAtConcurrency
) -> Iterator[str]:
    if at_a.trials[1:] and at_b.trials[1:]:
        yield (
            "These results were not interleaved, so anything else that changed between them is "
            "part of the difference. `tuner verify` alternates the two."
        )
    else:
        yield "A single run has no interval: part or all of a difference may be noise."
    unlike = {
        "generator": (a.generator, b.generator),
        "concurrency": (at_a.concurrency, at_b.concurrency),
        "URL": (a.urls or None, b.urls or None),
        "HTTP version": (a.http_version, b.http_version),
        "keep-alive": (a.keep_alive, b.keep_alive),
    }
    if names := [name for name, (x, y) in unlike.items() if None not in (x, y) and x != y]:
        yield f"Not like for like: they differ in {', '.join(names)}."
    if at_b.failed_share > at_a.failed_share:
        yield f"{b.label} failed more often, and a failure can be quicker than an answer."
