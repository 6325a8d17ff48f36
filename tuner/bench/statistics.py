"""Whether two sets of trials differ.

Student's t on the logarithms, since noise in a benchmark is proportional. A bootstrap of five
pairs gives too narrow an interval: it finds a difference between equals about one time in seven.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean, median, variance

from tuner.bench.model import Comparison, Verdict

NEGLIGIBLE = 0.05  # A smaller change is not worth acting on, however certain.
# Throughput and latency are both judged, and between them may mislead under 1 time in 20.
CONFIDENCE = 0.98
# Zero has no logarithm: it counts as this share of the largest sample.
FLOOR = 1e-6


def compare(
    a_samples: Sequence[float],
    b_samples: Sequence[float],
    *,
    lower_is_better: bool = False,
    paired: bool = True,
) -> Comparison:
    """B against A. `paired` says that the nth samples of both were taken one after the other."""
    if not a_samples or not b_samples or (paired and len(a_samples) != len(b_samples)):
        raise ValueError("a comparison needs samples of both sides, and pairs equally many")
    floor = max(*a_samples, *b_samples) * FLOOR or 1.0
    a, b = ([math.log(max(x, floor)) for x in side] for side in (a_samples, b_samples))
    change = fmean(b) - fmean(a)
    interval, verdict = None, Verdict.SAME
    if min(len(a), len(b)) > 1:
        margin = _paired_margin(a, b) if paired else _welch_margin(a, b)
        interval = (math.exp(change - margin), math.exp(change + margin))
        if abs(change) > margin and abs(math.expm1(change)) >= NEGLIGIBLE:
            verdict = Verdict.BETTER if (change < 0) == lower_is_better else Verdict.WORSE
    return Comparison(median(a_samples), median(b_samples), math.exp(change), interval, verdict)


def _paired_margin(a: Sequence[float], b: Sequence[float]) -> float:
    differences = [y - x for x, y in zip(a, b)]
    return critical_t(len(a) - 1) * math.sqrt(variance(differences) / len(a))


def _welch_margin(a: Sequence[float], b: Sequence[float]) -> float:
    of_a, of_b = variance(a) / len(a), variance(b) / len(b)
    if not of_a + of_b:
        return 0.0
    freedom = (of_a + of_b) ** 2 / (of_a**2 / (len(a) - 1) + of_b**2 / (len(b) - 1))
    return critical_t(max(1, math.floor(freedom + 1e-9))) * math.sqrt(of_a + of_b)


def critical_t(freedom: int, confidence: float = CONFIDENCE) -> float:
    """The t within which, either side of zero, `confidence` of the distribution lies."""
    low, high = 0.0, math.pi / 2
    for _ in range(40):
        angle = (low + high) / 2
        low, high = (angle, high) if _within(angle, freedom) < confidence else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _within(angle: float, freedom: int) -> float:
    """P(|T| < sqrt(freedom) tan(angle)): Abramowitz and Stegun, 26.7.3 and 26.7.4."""
    odd = freedom % 2
    term, series = math.cos(angle) ** odd, 0.0
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    series *= math.sin(angle)
    return (angle + series) * 2 / math.pi if odd else series
