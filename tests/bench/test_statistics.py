import random

import pytest

from tuner.bench import latency
from tuner.bench.model import Verdict
from tuner.bench.statistics import compare, critical_t

RUNS = 1000


def share_of(verdict, noise, *, gain=1.0, pairs=5, paired=True):
    rng = random.Random(1)
    hits = 0
    for _ in range(RUNS):
        drift = [rng.lognormvariate(0, 0.2) if paired else 1 for _ in range(pairs)]
        a, b = ([1000 * factor * x * noise(rng) for x in drift] for factor in (1, gain))
        hits += compare(a, b, paired=paired).verdict is verdict
    return hits / RUNS


NOISES = {
    "3%": lambda rng: rng.lognormvariate(0, 0.03),
    "30%": lambda rng: rng.lognormvariate(0, 0.3),
    "stalls": lambda rng: rng.uniform(0.95, 1.05) * (0.3 if rng.random() < 0.2 else 1),
    "two speeds": lambda rng: rng.uniform(0.98, 1.02) * rng.choice((0.6, 1)),
}


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("pairs", [3, 5])
@pytest.mark.parametrize("noise", NOISES)
def test_equals_show_no_difference_19_times_in_20(noise, pairs, paired):
    assert share_of(Verdict.SAME, NOISES[noise], pairs=pairs, paired=paired) >= 0.95


def test_a_real_loss_is_found():
    assert share_of(Verdict.WORSE, lambda rng: rng.lognormvariate(0, 0.05), gain=0.75) >= 0.95


def test_a_certain_but_small_change_is_no_difference():
    assert compare([100, 200, 300], [104, 208, 312]).verdict is Verdict.SAME
    assert compare([100, 200, 300], [106, 212, 318]).verdict is Verdict.BETTER


def test_for_latency_lower_is_better():
    assert compare([90, 100, 110], [9, 10, 12], lower_is_better=True).verdict is Verdict.BETTER


def test_single_runs_have_no_interval():
    found = compare([100], [500])
    assert (found.ratio, found.interval, found.verdict) == (pytest.approx(5), None, Verdict.SAME)


def test_a_server_that_serves_nothing_is_worse():
    assert compare([90, 100, 110], [0, 0, 0]).verdict is Verdict.WORSE
    assert compare([0, 0], [0, 0]).verdict is Verdict.SAME


@pytest.mark.parametrize(("freedom", "t"), [(1, 31.821), (2, 6.965), (4, 3.747), (9, 2.821)])
def test_t_agrees_with_the_printed_tables(freedom, t):
    assert critical_t(freedom) == pytest.approx(t, abs=0.001)


def test_percentiles_go_by_nearest_rank():
    histogram = [(500, 1), (1, 50), (10, 49)]
    assert [latency.percentile(histogram, p) for p in (50, 90, 99, 100)] == [1, 10, 10, 500]


@pytest.mark.parametrize(
    ("histogram", "retries"),
    [
        ([(2, 1000), (1030, 20), (3070, 5)], (1, 3)),
        ([(2, 1000), (1030, 1)], ()),
        ([(1010, 1000)], ()),
        ([(2, 1000), *((ms, 2) for ms in range(100, 4000, 10))], ()),
    ],
    ids=["clusters", "one outlier", "a slow page", "a smooth tail"],
)
def test_only_clusters_are_called_retransmissions(histogram, retries):
    assert latency.syn_retries(histogram) == retries
