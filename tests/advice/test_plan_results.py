"""What may be said of an apply's limits, for each kind of peak that follows."""

from dataclasses import replace

import pytest

from tuner.advice.plan_results import expectation_of, plan_results, undone_plan
from tuner.model.applied import AppliedPlan, MetPeak
from tuner.model.diagnosis import Diagnosis, Prediction
from tuner.report.plan_result import result_text
from tuner.report.text import text_report

BEFORE = MetPeak(100, 55, "php-fpm")
PREDICTION = Prediction(55, 880, 400, 2000, 1650, "cpu")


@pytest.fixture
def advice(server):
    return server("MaxRequestWorkers 200\n").advise(only=("drift",))


def applied(advice, **after):
    now = expectation_of(advice, advice.facts)
    before = {**now.limits_before, "MaxRequestWorkers": "100"}
    plan = replace(now, limits_before=before, limits_after={**now.limits_after, **after})
    return AppliedPlan(1, 200, replace(plan, peak=BEFORE, prediction=PREDICTION), stands=True)


def followed_by(advice, peak):
    """A later apply, which changed no limit, has kept this peak."""
    later = AppliedPlan(2, 400, replace(expectation_of(advice, advice.facts), peak=peak), True)
    (result,) = plan_results([applied(advice), later], advice)
    return result


@pytest.mark.parametrize(
    ("rate", "filled", "verdict", "words"),
    [
        (20, None, None, "have not met a peak yet: at most 20 requests a second"),
        (120, None, "untested", "the crowd may have been smaller"),
        (120, "cpu", "below", "held back by the CPU"),
        (900, None, "within", "within the estimate of 400 to 2,000"),
        (2500, "workers", "above", "The peak before: 55 requests a second"),
        (0, "workers", None, ": requests were held back by Apache's workers."),
    ],
)
def test_a_smaller_crowd_is_no_failed_prediction(advice, rate, filled, verdict, words):
    result = followed_by(advice, MetPeak(300, rate, filled))

    assert result.verdict == verdict
    assert words in result_text(result)


def test_a_peak_from_before_the_apply_does_not_count(advice):
    assert followed_by(advice, MetPeak(150, 900, "cpu")).since is None


def test_logs_that_cannot_show_a_full_pool_do_not_prove_room(advice):
    text = result_text(followed_by(advice, MetPeak(300, 900, None, is_conclusive=False)))

    assert "no limit was reached" not in text


def test_other_limits_and_a_rollback_are_not_judged(advice):
    (result,) = plan_results([applied(advice, MaxRequestWorkers="800")], advice)

    assert "MaxRequestWorkers has changed since" in result_text(result)
    assert not list(plan_results([applied(advice)._replace(stands=False)], advice))


@pytest.mark.parametrize(
    ("stands", "limit", "is_told"),
    [(False, "100", True), (True, "100", False), (False, "80", False)],
)
def test_a_rollback_recalls_the_peak_that_filled_the_old_limits(
    server, advice, stands, limit, is_told
):
    plans = [applied(advice)._replace(stands=stands)]
    untried = Diagnosis(None, "Today's limits have not met a peak yet.", "none", is_untried=True)
    now = replace(server(f"MaxRequestWorkers {limit}\n").advise(only=("drift",)), diagnosis=untried)

    text = " ".join(text_report(replace(now, undone=undone_plan(plans, now)), ()).split())

    assert ("55 requests a second, held back by PHP-FPM's children" in text) == is_told
    assert ("Nothing to change" in text) == ("not met a peak" in text) == (not is_told)
