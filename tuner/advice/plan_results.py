"""What an apply expects of its limits, and how they have done since."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from tuner.diagnosis.diagnosis import covers_a_peak
from tuner.diagnosis.peak import APPLICATION
from tuner.diagnosis.recorder import limits_of
from tuner.diagnosis.traffic import recent_traffic
from tuner.model.advice import Advice
from tuner.model.applied import AppliedPlan, Expectation, MetPeak, PlanResult, PlanState
from tuner.model.facts import Facts
from tuner.model.unknown import known
from tuner.sizing.demand import Demand

ALIKE_SHARE = 0.9  # Of the earlier peak's rate: from here on, the traffic is a peak again.
# Of `limits_of`, by its last word: those that decide how much a peak gets, and not how soon.
_DECIDING = (
    *("MPM", "CPUs", "memory", "MaxRequestWorkers", "pm.max_children"),
    *("KeepAlive", "KeepAliveTimeout", "ListenBacklog"),
)


def expectation_of(advice: Advice, after: Facts) -> Expectation:
    """`after` is the host with the new files."""
    peak = _peak_of(advice)
    is_met = advice.afterwards is not None and advice.afterwards.state is PlanState.MET
    if peak is None or not (peak.bottleneck or is_met or covers_a_peak(advice.facts)):
        return Expectation(_limits(advice.facts), _limits(after))
    prediction = advice.prediction if _is_as_predicted(advice, after) else None
    return Expectation(_limits(advice.facts), _limits(after), peak, prediction)


def plan_results(plans: Sequence[AppliedPlan], advice: Advice) -> Iterator[PlanResult]:
    """Of each standing apply that changed a limit, newest first.

    A later apply has kept the peak before it, which may have left the logs since.
    """
    is_newest = True
    for index, plan in reversed(list(enumerate(plans))):
        expectation = plan.expectation
        if plan.stands and _changed(expectation.limits_before, expectation.limits_after):
            kept = [
                later.peak
                for later in (x.expectation for x in plans[index + 1 :])
                if later.peak and later.peak.at >= int(plan.applied_at)
                if not _changed(expectation.limits_after, later.limits_before)
            ]
            if is_newest:
                yield _newest_result(plan, kept, advice)
            elif kept:
                yield _judged(plan, kept)
            is_newest = False


def undone_plan(plans: Sequence[AppliedPlan], advice: Advice) -> AppliedPlan | None:
    """A rollback counts as a change, so the logs from before it no longer speak of these limits."""
    facts, diagnosis = advice.facts, advice.diagnosis
    if not (plans and diagnosis) or diagnosis.bottleneck or covers_a_peak(facts):
        return None
    for plan in takewhile(lambda x: not x.stands, reversed(plans)):
        before, peak = plan.expectation.limits_before, plan.expectation.peak
        was_changed = _changed(before, plan.expectation.limits_after)
        if peak and peak.bottleneck and was_changed and not _changed(before, _limits(facts)):
            return plan
    return None


def _newest_result(plan: AppliedPlan, kept: list[MetPeak], advice: Advice) -> PlanResult:
    facts, expectation = advice.facts, plan.expectation
    result = PlanResult(plan.number, PlanState.UNCHECKED, expectation.peak, expectation.prediction)
    if changed := _changed(expectation.limits_after, _limits(facts)):
        result = replace(result, state=PlanState.CHANGED, reason=changed[0])
    elif _is_pending(advice):
        result = replace(result, state=PlanState.NOT_ACTIVE)
    elif (peak := _peak_of(advice)) and peak.at >= int(plan.applied_at):
        return _judged(plan, [*kept, peak])
    elif reason := _blind_spot(facts, plan.applied_at):
        result = replace(result, reason=reason)
    else:
        result = replace(result, state=PlanState.NO_PEAK)
    return _judged(plan, kept) if kept else result


def _judged(plan: AppliedPlan, peaks: Sequence[MetPeak]) -> PlanResult:
    before, since = (
        plan.expectation.peak,
        max(peaks, key=lambda x: (bool(x.bottleneck), x.rate_per_s)),
    )
    is_as_busy = before and since.rate_per_s >= before.rate_per_s * ALIKE_SHARE > 0
    state = PlanState.MET if since.bottleneck or is_as_busy else PlanState.NO_PEAK
    return PlanResult(plan.number, state, before, plan.expectation.prediction, since)


def _peak_of(advice: Advice) -> MetPeak | None:
    """None while the files hold limits other than those that met the traffic."""
    traffic, diagnosis = recent_traffic(advice.facts), advice.diagnosis
    logs = advice.facts.evidence.logs
    if not (traffic and diagnosis and logs) or _is_pending(advice):
        return None
    rate = advice.prediction.current_per_s if advice.prediction else traffic.rate_per_s
    # Slow pages are no limit that filled.
    filled = None if diagnosis.bottleneck == APPLICATION else diagnosis.bottleneck
    is_conclusive = diagnosis.confidence != "none" and bool(logs.error_files) and not logs.unread
    return MetPeak(traffic.minute.at, rate, filled, bool(filled) or is_conclusive)


def _blind_spot(facts: Facts, applied_at: float) -> str:
    """Why the lack of a peak since then proves nothing."""
    logs = facts.evidence.logs
    if logs is None:
        return "the logs were left out"
    if logs.unread:
        return str(logs.unread[0])
    if logs.traffic is None or not logs.traffic.files:
        return "no access log was found"
    if recent_traffic(facts) and (logs.traffic.last_at or 0) > applied_at:
        return "the peak that tuner looked at is from before them"
    return ""


def _limits(facts: Facts) -> dict[str, str]:
    return {name: x for name, x in limits_of(facts).items() if name.split()[-1] in _DECIDING}


def _changed(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """A copied tree or a stopped server does not show them all."""
    return [name for name, value in old.items() if new.get(name, value) != value]


def _is_pending(advice: Advice) -> bool:
    facts = advice.facts
    pools = Demand(facts, advice.options, advice.profile, None).by_key.values()
    written = known(facts.servers.main.setting("MaxRequestWorkers").effective)
    is_cut = facts.apache.running.get("MaxRequestWorkers", written) != written
    return is_cut or any(pool.is_pending for _, pool in pools)


def _is_as_predicted(advice: Advice, after: Facts) -> bool:
    """--only, --skip or a saved plan can install other limits than the prediction is for."""
    budget = known(advice.budget)
    if budget is None:
        return False
    pools = Demand(after, advice.options, advice.profile, None).by_key
    for each in budget.allocations:
        if each.consumer.key in pools and known(pools[each.consumer.key][1].limit) != each.workers:
            return False
    clients, changed = budget.idle_clients, _changed(_limits(advice.facts), _limits(after))
    if clients and clients.must_close:
        return "KeepAlive" in changed
    return not (clients and clients.must_shorten) or "KeepAliveTimeout" in changed
