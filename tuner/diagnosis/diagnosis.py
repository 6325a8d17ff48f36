"""The sentence that opens the report."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.diagnosis.assessment import Assessment, changed_limits
from tuner.diagnosis.from_samples import current_samples
from tuner.diagnosis.hits import log_is_spent
from tuner.diagnosis.peak import APPLICATION, BACKEND, KEEP_ALIVE, MEMORY, WORKERS
from tuner.diagnosis.traffic import RecentTraffic, recent_traffic
from tuner.model.budget import Allocation, Basis, Budget
from tuner.model.diagnosis import Diagnosis
from tuner.model.facts import Facts
from tuner.model.traffic import FULL_KINDS
from tuner.model.units import counted, duration_text, format_size, rounded_text

# To say that nothing is wrong takes more evidence than to say what is: a peak must be in it.
SOME_REQUESTS, MANY_REQUESTS = 1000, 10_000
SOME_S, A_DAY_S = 3600, 86400
SOME_RECORDED_S, LONG_RECORDED_S = 60, 3600

# More than somebody trying out a fresh install causes.
FIRST_REQUESTS, FIRST_PAGES, FIRST_CPU_S = 100, 10, 5

_ADVICE = "record a peak with `tuner watch --output FILE`"


def diagnose(facts: Facts, observed: Assessment, budget: Budget | None) -> Diagnosis | None:
    """None where there is neither a running server nor a log to speak of."""
    sources = list(_sources(facts))
    basis = " and ".join(filter(None, [", ".join(sources[:-1]), *sources[-1:]]))
    confidence = observed.lead.confidence if observed.lead else "none"
    if observed.bottleneck == MEMORY:
        return Diagnosis(MEMORY, observed.sentence, confidence, basis)
    if sentence := past_kills(facts, budget):
        return Diagnosis(MEMORY, sentence, "medium", basis)
    if observed.bottleneck in (None, APPLICATION, WORKERS) and (sentence := slow_member(facts)):
        rest = observed.sentence if observed.bottleneck == WORKERS else ""
        return Diagnosis(BACKEND, f"{sentence} {rest}".rstrip(), "low", basis)
    if observed.lead is None:
        return _held_idle(observed, budget, basis) or _no_limit(facts, basis)
    full = budget.allocation(observed.full) if budget and observed.full else None
    if full and observed.bottleneck != KEEP_ALIVE and _has_no_room(full):
        sentence = (
            f"Memory is the limit: requests waited for the {full.consumer.current} workers of"
            f" {full.consumer.label}, and {format_size(full.limit.total_bytes.value)} holds no"
            f" more at {format_size(full.consumer.worker_bytes.value)} each."
        )
        return Diagnosis(MEMORY, sentence, confidence, basis)
    return Diagnosis(observed.bottleneck, observed.sentence, confidence, basis)


def past_kills(facts: Facts, budget: Budget | None) -> str:
    """The counters carry no date. Kills are history once the limits fit in memory."""
    counters = facts.evidence.counters
    over = [x for x in (budget.allocations if budget else ()) if x.fitting < x.consumer.current]
    if not (counters and over):
        return ""
    worst = max(over, key=lambda x: x.consumer.current * x.consumer.worker_bytes.value)
    consumer = worst.consumer
    measured = consumer.worker_bytes.basis is not Basis.ASSUMED
    kills = counters.oom_kills or (counters.machine_oom_kills if measured else 0)
    if not kills:
        return ""
    return (
        f"Memory is the limit: the kernel has killed {counted(kills, 'process', 'processes')} for"
        f" lack of it, and the {consumer.current} workers of {consumer.label} do not fit in"
        f" {format_size(worst.limit.total_bytes.value)}."
    )


def slow_member(facts: Facts) -> str:
    """A sentence on a balancer that has one, or nothing."""
    if not facts.apache.config.has_module("proxy_balancer"):
        return ""
    from tuner.diagnosis.uneven import uneven_balancers

    return "".join(
        f"A slow member of balancer://{x.balancer.name} is probably the limit: {x.evidence}."
        for x in uneven_balancers(facts)[:1]
    )


def _held_idle(observed: Assessment, budget: Budget | None, basis: str) -> Diagnosis | None:
    """A limit that memory cannot hold may never be reached, so nothing is logged."""
    clients = budget.idle_clients if budget else None
    idle = max((peak.front.idle for peak in observed.peaks), default=0)
    if not (clients and clients.must_close):
        return None
    sentence = (
        f"Idle keep-alive connections are the limit: at the peak they held about {idle:.0f}"
        f" workers, and Apache can have {clients.workers}."
    )
    return Diagnosis(KEEP_ALIVE, sentence, "low", basis)


def _has_no_room(allocation: Allocation) -> bool:
    consumer = allocation.consumer
    measured = consumer.worker_bytes.basis is not Basis.ASSUMED
    wanted_more = consumer.wanted > consumer.current >= allocation.workers
    return measured and wanted_more and not consumer.pinned


def _no_limit(facts: Facts, basis: str) -> Diagnosis | None:
    evidence = facts.evidence
    recording, load = evidence.recording, recent_traffic(facts)
    changed = changed_limits(recording, facts) if recording else []
    if recording and changed and not load and not recording.unattended:
        sentence = f"The recording is from before {changed[0]} changed, so {_ADVICE} again."
        return Diagnosis(None, sentence, "none", basis)
    watched = recording if recording and not changed else evidence.moment
    if not watched and (sentence := _untried_limits(facts, load)):
        return Diagnosis(None, sentence, "none", basis, is_untried=True)
    if not load and not watched:
        if facts.apache.service is None:
            return None
        return Diagnosis(None, f"No traffic to judge by yet: {_ADVICE}.", "none", basis)
    seen, grade = [], _grade(facts)
    advice = "let the recorder see a peak" if watched and watched.unattended else _ADVICE
    if watched:
        peak = max(current_samples(watched), key=lambda x: x.apache.busy, default=None)
        if peak:
            seen.append(f"at most {peak.apache.busy} of {peak.apache.limit} workers were busy")
    if load and not watched and log_is_spent(facts):
        sentence = (
            "Could not check the worker limit: Apache logs it once after each start, and did so"
            f" before the last change. To check it, {_ADVICE}."
        )
        return Diagnosis(None, sentence, "none", basis)
    searched, span_s = _searched(facts, load) if load else (0, 0.0)
    if load:
        since = " since the last change" if load.requests < load.traffic.requests else ""
        requests = counted(load.requests, "request")
        if not load.traffic.whole:
            requests = f"about {rounded_text(searched)} requests"
        if not grade and 0 < span_s < SOME_S:  # However many they are, that is too short.
            requests += f" over only {duration_text(span_s)}"
        seen.append(f"the logs show none in {requests}{since}")
    if load and _has_unexplained_harm(facts):
        sentence = f"Could not tell whether a limit caused the errors: {', and '.join(seen)}."
        return Diagnosis(None, sentence, "low", basis)
    if grade:
        opening, step = "No limit was reached", ""
    elif searched >= SOME_REQUESTS:
        opening, step = "Too short a time to rule out a limit", f" To be sure, {advice}."
    else:
        opening, step = "Too little traffic to find a limit", f" To find one, {advice}."
    sentence = f"{opening}: {', and '.join(seen) or 'nothing was recorded'}.{step}"
    return Diagnosis(
        None, sentence, ("low", "medium", "high")[grade], basis, lacks_traffic=not grade
    )


def _has_unexplained_harm(facts: Facts) -> bool:
    logs = facts.evidence.logs
    since = (logs.changed_at or 0) if logs else 0
    return any(x.did_harm and x.ended_at >= since for x in (logs.incidents if logs else ()))


def _untried_limits(facts: Facts, load: RecentTraffic | None) -> str:
    """Soon after a change, when the log has far busier minutes from before it."""
    logs = facts.evidence.logs
    if not (logs and logs.changed_at and logs.week):
        return ""
    before = [x for x in logs.week.points if x.at < logs.changed_at]
    requests = sum(x.requests for x in before)
    if requests < FIRST_REQUESTS:
        return ""
    top_per_s = max(x.requests / max(x.length_s, 1) for x in before)
    is_soon = logs.week.points[-1].at - logs.changed_at < A_DAY_S
    if load and not (is_soon and load.rate_per_s * 2 < top_per_s and load.requests < requests):
        return ""
    return "Today's limits have not met a peak yet. Run tuner again after the next one."


def has_carried_traffic(facts: Facts) -> bool:
    """False for a fresh install or an image. A server whose logs cannot be read may have."""
    evidence = facts.evidence
    logs, counters = evidence.logs, evidence.counters
    recordings = filter(None, (evidence.recording, evidence.moment))
    return bool(
        (
            logs
            and logs.traffic
            and logs.traffic.requests + logs.traffic.unparsed_lines >= FIRST_REQUESTS
        )
        or (logs and logs.traffic and logs.traffic.dynamic_requests >= FIRST_PAGES)
        or (logs and logs.unread and facts.apache.service)
        or (logs and any(hit.kind in FULL_KINDS for hit in logs.hits))
        or (counters and counters.apache.cpu_s >= FIRST_CPU_S)
        or any(sample.connections for each in recordings for sample in each.timeline)
    )


def covers_a_peak(facts: Facts) -> bool:
    """Whether there is enough evidence to say that what was not seen does not happen."""
    return _grade(facts) > 0


def _grade(facts: Facts) -> int:
    """0, 1 or 2."""
    recording, load = facts.evidence.recording, recent_traffic(facts)
    grade = 0
    if recording and not changed_limits(recording, facts):
        samples = current_samples(recording)
        busy_s = sum(sample.length_s for sample in samples if sample.connections)
        grade = (busy_s >= SOME_RECORDED_S) + (busy_s >= LONG_RECORDED_S)
        if recording.unattended:  # Nobody chose a busy time for it, so it must be as long as a log.
            busy_s, length_s = recording.traffic_s, sum(sample.length_s for sample in samples)
            grade = int(busy_s >= SOME_RECORDED_S and length_s >= SOME_S)
            grade += busy_s >= LONG_RECORDED_S and length_s >= A_DAY_S
    if load and load.points:
        requests, span_s = _searched(facts, load)
        some = requests >= SOME_REQUESTS and span_s >= SOME_S
        grade = max(grade, some + (requests >= MANY_REQUESTS and span_s >= A_DAY_S))
    return grade


def _searched(facts: Facts, load: RecentTraffic) -> tuple[int, float]:
    """The requests and the seconds that the logs cover since the last change."""
    if not load.points:
        return 0, 0
    logs, first_at = facts.evidence.logs, load.points[0].at
    end_at = load.points[-1].at + load.points[-1].length_s
    if load.traffic.whole or not (logs and load.week and load.week.points):
        return load.requests, end_at - first_at
    from_at = min(first_at, max(logs.changed_at or 0, load.week.points[0].at))
    return load.requests + round(load.week.requests_between(from_at, first_at)), end_at - from_at


def _sources(facts: Facts) -> Iterator[str]:
    evidence = facts.evidence
    if recording := evidence.recording:
        old = " from before the last change" if changed_limits(recording, facts) else ""
        what = "the recorder's" if recording.unattended else "a recording of"
        yield f"{what} {duration_text(recording.seconds)}{old}"
    if evidence.moment:
        yield "a live sample"
    traffic = evidence.logs.traffic if evidence.logs else None
    week = evidence.logs.week if evidence.logs else None
    if traffic and not traffic.whole and week and week.points:
        end_at = week.points[-1].at + week.points[-1].length_s
        yield f"the last {duration_text(end_at - week.points[0].at)} of access logs"
    elif traffic and traffic.first_at is not None and traffic.last_at is not None:
        window = duration_text(traffic.last_at + 1 - traffic.first_at)
        yield f"{'' if traffic.whole else 'the last '}{window} of access logs"
    if evidence.logs and evidence.logs.error_files:
        yield "error logs"
    if evidence.counters:
        yield "the kernel's counters"
    if evidence.sysstat:
        yield "sysstat's files"
