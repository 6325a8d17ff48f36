"""Two configurations in alternation, and which of them did better."""

from __future__ import annotations

from collections.abc import Callable

from tuner.bench.experiments.model import Contest, ShadowTrial, ShadowTrials
from tuner.bench.model import Verdict
from tuner.bench.statistics import compare

# A keep-alive connection that closes just as a request is sent fails on any server.
STRAY_FAILURE_SHARE = 0.001
CLEARLY_MORE = 2  # Failures come in bursts, so a smaller factor says little.


def contest(
    run_a: Callable[[], ShadowTrial], run_b: Callable[[], ShadowTrial], pairs: int
) -> Contest:
    """In the order AB BA AB ..., so that neither gains from a drift or from going second."""
    a: list[ShadowTrial] = []
    b: list[ShadowTrial] = []
    for pair in range(pairs):
        for runs, run in ((a, run_a), (b, run_b))[:: -1 if pair % 2 else 1]:
            runs.append(run())
    return judge(ShadowTrials(tuple(a)), ShadowTrials(tuple(b)))


def judge(a: ShadowTrials, b: ShadowTrials) -> Contest:
    rates = ([run.trial.requests_per_s or 0 for run in side.runs] for side in (a, b))
    a_p99, b_p99 = (side.level.samples("p99_ms") for side in (a, b))
    timed = len(a_p99) == len(b_p99) == len(a.runs)
    p99 = compare(a_p99, b_p99, lower_is_better=True) if timed else None
    return Contest(a, b, compare(*rates), p99, _reliability(a, b))


def _reliability(a: ShadowTrials, b: ShadowTrials) -> Verdict:
    """OOM kills come first: the kernel may as well pick the database."""
    if bool(a.oom_kills) != bool(b.oom_kills):
        return Verdict.WORSE if b.oom_kills else Verdict.BETTER
    for one, other, verdict in ((b, a, Verdict.WORSE), (a, b, Verdict.BETTER)):
        if one.level.failed_share > other.level.failed_share * CLEARLY_MORE + STRAY_FAILURE_SHARE:
            return verdict
    return Verdict.SAME
