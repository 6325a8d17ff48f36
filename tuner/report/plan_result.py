"""How an apply's limits have done, in a sentence or two."""

from __future__ import annotations

from datetime import datetime

from tuner.model.applied import AppliedPlan, MetPeak, PlanResult, PlanState
from tuner.model.units import rounded_text

_LIMITS = {
    "workers": "Apache's workers",
    "php-fpm": "PHP-FPM's children",
    "wsgi": "mod_wsgi's threads",
    "fcgid": "mod_fcgid's processes",
    "passenger": "Passenger's processes",
    "keep-alive": "idle keep-alive connections",
    "accept-queue": "the accept queue",
    "cpu": "the CPU",
    "backend": "a backend",
    "database": "the database",
    "descriptors": "open files",
    "tasks": "the number of tasks",
}


def result_text(result: PlanResult) -> str:
    limits, since = f"The limits of apply {result.number}", result.since
    if result.state is PlanState.CHANGED:
        return f"{limits} cannot be judged: {result.reason} has changed since."
    if result.state is PlanState.NOT_ACTIVE:
        return f"{limits} cannot be judged: the servers do not run what the files say now."
    if result.state is PlanState.UNCHECKED:
        return f"Could not check how the limits of apply {result.number} did: {result.reason}."
    if result.state is PlanState.NO_PEAK or since is None:
        seen = ""
        if since and since.rate_per_s:
            seen = f": at most {_rate(since)} since"
        return f"{limits} have not met a peak yet{seen}.{_before(result.before)}"
    return (
        f"{limits} met a peak on {_when(since)}: {_peak_text(since)}."
        f"{_before(result.before)}{_against_the_estimate(result)}"
    )


def undone_text(plan: AppliedPlan) -> str:
    peak = plan.expectation.peak
    assert peak
    return (
        f"Apply {plan.number} was undone, so the old limits are back. They fell short on"
        f" {_when(peak)}: {_peak_text(peak)}. `tuner history` lists what that apply"
        " had changed."
    )


def _when(peak: MetPeak) -> str:
    return f"{datetime.fromtimestamp(peak.at).astimezone():%Y-%m-%d at %H:%M %Z}"


def _rate(peak: MetPeak) -> str:
    return f"{rounded_text(peak.rate_per_s)} request{'s' * (peak.rate_per_s != 1)} a second"


def _peak_text(peak: MetPeak) -> str:
    """Without a rate where the logs give none, as after a restart or a short burst."""
    if peak.bottleneck:
        held = f"held back by {_LIMITS.get(peak.bottleneck, peak.bottleneck)}"
        return f"{_rate(peak)}, {held}" if peak.rate_per_s else f"requests were {held}"
    doubt = "the logs cannot show whether a" if not peak.is_conclusive else "no"
    return f"{_rate(peak)}, and " * bool(peak.rate_per_s) + f"{doubt} limit was reached"


def _before(peak: MetPeak | None) -> str:
    return f" The peak before: {_peak_text(peak)}." if peak else ""


def _against_the_estimate(result: PlanResult) -> str:
    predicted, verdict = result.prediction, result.verdict
    if not (predicted and verdict):
        return ""
    low, high = rounded_text(predicted.low_per_s), rounded_text(predicted.high_per_s)
    estimate = f"estimate of {low} {'or more' if predicted.is_lower_bound else f'to {high}'}"
    if verdict == "untested":
        return f" The {estimate} is untested: the crowd may have been smaller."
    return f" The new peak is {verdict} the {estimate}."
