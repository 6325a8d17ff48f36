"""What tuner's entrants must reach in every contest. A target needs its entrants to have run."""

from __future__ import annotations

import math
from collections.abc import Iterator

from benchmarks.outcome import BY_HAND, LABELS, LATENCIES, OPTIMIZE, RECORDED, SEEN, STOCK, Outcome
from benchmarks.results import Target

LEAST_OF_BY_HAND = 0.9
LEAST_OF_STOCK = 0.95  # As in `tuner verify`, a difference under 5% is none.
MOST_LATENCY = 1.5
LATENCY_FLOOR_MS = 10  # Below this, a latency is the scheduler's noise.
MOST_ERROR = 0.25


def common_targets(outcome: Outcome) -> Iterator[Target]:
    for entrant in outcome.entrants:
        if entrant not in (*outcome.verdicts, OPTIMIZE):
            continue
        if BY_HAND in outcome.entrants:
            yield from _against_by_hand(outcome, entrant)
        if STOCK in outcome.entrants:
            yield from _against_stock(outcome, entrant)
        if entrant in outcome.verdicts and not outcome.rate_counts:
            yield from _prediction(outcome, entrant)


def gain(outcome: Outcome, least: float, measure: str = "rate") -> list[Target]:
    """Of the advice on a recording over stock, at the load that tuner saw."""
    if not {STOCK, RECORDED} <= set(outcome.entrants) or SEEN not in outcome.shares:
        return []
    if measure == "rate":
        return [
            _target(RECORDED, "rate over stock", outcome.ratio(RECORDED, STOCK, measure), least)
        ]
    what = f"stock's {LATENCIES[measure]} over its own"
    return [_target(RECORDED, what, outcome.ratio(STOCK, RECORDED, measure), least)]


def at_most(outcome: Outcome, measure: str, what: str, most: float = 0) -> list[Target]:
    """In any run of the advice on a recording."""
    samples = outcome.samples(RECORDED, measure)
    return [_target(RECORDED, what, max(samples), most, "<=")] if samples else []


def names_the_cpu(outcome: Outcome) -> list[Target]:
    return names_the_limit(outcome, "cpu", "the CPU")


def names_the_limit(outcome: Outcome, bottleneck: str, words: str = "") -> list[Target]:
    what = f"names {words or f'the {bottleneck}'} as the limit"
    return [
        _target(name, what, verdict.bottleneck == bottleneck, 1, "==")
        for name, verdict in outcome.verdicts.items()
    ]


def _target(entrant: str, what: str, measured: float, bound: float, relation: str = ">=") -> Target:
    return Target(f"{LABELS.get(entrant, entrant)}: {what}", measured, relation, bound)


def _against_by_hand(outcome: Outcome, entrant: str) -> Iterator[Target]:
    least = min(outcome.ratio(entrant, BY_HAND, "rate", x) for x in outcome.shares)
    yield _target(entrant, "rate over by hand, at the worst load", least, LEAST_OF_BY_HAND)
    for measure in outcome.latencies:
        most = max(
            outcome.median(entrant, measure, share)
            / max(outcome.median(BY_HAND, measure, share), LATENCY_FLOOR_MS)
            for share in outcome.shares
        )
        what = f"{LATENCIES[measure]} over by hand, at the worst load"
        yield _target(entrant, what, most, MOST_LATENCY, "<=")


def _against_stock(outcome: Outcome, entrant: str) -> Iterator[Target]:
    least = min(outcome.ratio(entrant, STOCK, "rate", x) for x in outcome.shares)
    yield _target(entrant, "rate over stock, at the worst load", least, LEAST_OF_STOCK)
    for measure, what in (("failed", "failures"), ("oom_kills", "OOM kills")):
        ours, theirs = (sum(outcome.samples(x, measure)) for x in (entrant, STOCK))
        yield _target(entrant, f"{what} beyond stock's", max(0, ours - theirs), 0, "==")


def _prediction(outcome: Outcome, entrant: str) -> Iterator[Target]:
    verdict = outcome.verdicts[entrant]
    predicted = (verdict.prediction or {}).get("requests_per_second") or {}
    if verdict.bottleneck == "accept-queue" and not predicted:  # The log of a burst has no rate.
        return
    measured = {"current": verdict.peak.rate}
    if SEEN in outcome.shares:
        after = outcome.median(entrant, "rate")
        is_floor = (verdict.prediction or {}).get("lower_bound", False)
        if predicted:
            holds = predicted["low"] <= after and (is_floor or after <= predicted["high"])
            yield _target(entrant, "the predicted range holds the rate", holds, 1, "==")
        if verdict.changes and not is_floor:
            measured["recommended"] = after
    for key, rate in measured.items():
        said = predicted.get(key)
        error = abs(said / rate - 1) if said is not None and rate else math.inf
        what = f"error of the {key} rate predicted ({'none' if said is None else round(said)})"
        yield _target(entrant, what, error, MOST_ERROR, "<=")
