"""The benchmarks' verdicts, on made-up figures."""

import pytest

from benchmarks import outcome, random_hosts
from benchmarks.load import Load
from benchmarks.outcome import BY_HAND, PLAIN, STOCK, Outcome, Run, Verdict
from benchmarks.targets import common_targets

GOOD = Load(950, 140, 0)


def predicted(recommended=1100, low=800, high=1400, **more):
    rates = {"current": 110, "recommended": recommended, "low": low, "high": high}
    return {"requests_per_second": rates, **more}


PREDICTION = predicted()


def contest(larger=GOOD, prediction=PREDICTION):
    """`larger` is plain's figures at a load that tuner did not see."""
    stock, by_hand = Load(100, 2000, 0), Load(1000, 100, 0)
    loads = {STOCK: (stock, stock), PLAIN: (GOOD, larger), BY_HAND: (by_hand, by_hand)}
    measured = Outcome("A host", "", "", 1, "", [], ["p99_ms"], "", "")
    measured.verdicts[PLAIN] = Verdict(stock, ["KeepAlive Off"], "workers", prediction)
    measured.runs = [Run(name, *x) for name, both in loads.items() for x in zip((1.0, 1.3), both)]
    return measured


@pytest.mark.parametrize(
    ("measured", "words"),
    [
        (contest(), []),
        (contest(Load(890, 140, 0)), ["rate over by hand"]),
        (contest(Load(94, 140, 0)), ["rate over by hand", "rate over stock"]),
        (contest(Load(950, 160, 0)), ["p99 over by hand"]),
        (contest(Load(950, 140, 1)), ["failures"]),
        (contest(Load(950, 140, 0, oom_kills=1)), ["OOM kills"]),
        (contest(prediction=None), ["current", "recommended"]),
        (contest(prediction=predicted(1200)), ["recommended"]),
        (contest(prediction=predicted(low=1000)), ["range"]),
        (contest(prediction=predicted(110, 90, 140)), ["range", "recommended"]),
        (contest(prediction=predicted(110, 90, 140, lower_bound=True)), []),
    ],
)
def test_each_target_can_be_missed(measured, words):
    missed = [target.what for target in common_targets(measured) if not target.holds]

    assert len(missed) == len(words)
    assert all(word in what for word, what in zip(words, missed))


def test_saving_a_contest_keeps_the_others(tmp_path):
    path, first, second = tmp_path / "saved.json", contest(), contest(prediction=None)

    outcome.save(path, "first", first)
    outcome.save(path, "second", second)

    assert outcome.read(path) == {"first": first, "second": second}


def test_a_random_host_is_worse_only_if_it_is_so_again():
    before = Load(100, 0, 0)
    same, slower, failing = ((before, x) for x in (before, Load(90, 0, 0), Load(200, 0, 3)))

    assert random_hosts.is_worse([slower, slower, slower])
    assert random_hosts.is_worse([failing, same, failing])
    assert not random_hosts.is_worse([slower, slower, same])
    assert not random_hosts.is_worse([failing, same, same])
