"""The sentence that opens the report."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.budget.evidence.combined import changed_limits
from tuner.budget.evidence.hits import log_is_spent
from tuner.budget.evidence.load import recent_load
from tuner.budget.evidence.observation import (
    KEEP_ALIVE,
    MEMORY,
    Observation,
    duration_text,
)
from tuner.model.budget import Allocation, Basis, Budget
from tuner.model.diagnosis import Diagnosis
from tuner.model.evidence import Recording
from tuner.model.facts import Facts
from tuner.model.units import counted, format_size

# To say that nothing is wrong takes more evidence than to say what is: a peak must be in it.
SOME_REQUESTS, MANY_REQUESTS = 1000, 10_000
SOME_S, A_DAY_S = 3600, 86400
SOME_RECORDED_S, LONG_RECORDED_S = 60, 3600

_ADVICE = "record a peak with `tuner watch --output FILE`"


def diagnose(facts: Facts, observed: Observation, budget: Budget | None) -> Diagnosis | None:
    """None where there is neither a running server nor a log to speak of."""
    sources = list(_sources(facts))
    basis = " and ".join(filter(None, [", ".join(sources[:-1]), *sources[-1:]]))
    if observed.sentence and observed.bottleneck == MEMORY:
        return Diagnosis(MEMORY, observed.sentence, observed.confidence, basis)
    if sentence := past_kills(facts, budget):
        return Diagnosis(MEMORY, sentence, "medium", basis)
    if not observed.sentence:
        return _no_limit(facts, basis)
    full = budget.allocation(observed.full) if budget and observed.full else None
    if full and observed.bottleneck != KEEP_ALIVE and _has_no_room(full):
        sentence = (
            f"Memory is the limit: requests waited for the {full.consumer.current} workers of"
            f" {full.consumer.label}, and {format_size(full.limit.total_bytes.value)} holds no"
            f" more at {format_size(full.consumer.worker_bytes.value)} each."
        )
        return Diagnosis(MEMORY, sentence, observed.confidence, basis)
    return Diagnosis(observed.bottleneck, observed.sentence, observed.confidence, basis)


def past_kills(facts: Facts, budget: Budget | None) -> str:
    """The counters carry no date. Kills are history once the limits fit in memory."""
    counters = facts.evidence.counters
    over = [x for x in (budget.allocations if budget else ()) if x.workers < x.consumer.current]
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


def _has_no_room(allocation: Allocation) -> bool:
    consumer = allocation.consumer
    measured = consumer.worker_bytes.basis is not Basis.ASSUMED
    wanted_more = consumer.wanted > consumer.current >= allocation.workers
    return measured and wanted_more and not consumer.pinned


def _no_limit(facts: Facts, basis: str) -> Diagnosis | None:
    evidence = facts.evidence
    recording, load = evidence.recording, recent_load(facts)
    changed = changed_limits(recording, facts) if recording else []
    if changed and not load:
        sentence = f"The recording is from before {changed[0]} changed, so {_ADVICE} again."
        return Diagnosis(None, sentence, "none", basis)
    watched = recording if recording and not changed else evidence.moment
    if not load and not watched:
        if facts.apache.service is None:
            return None
        return Diagnosis(None, f"No traffic to judge by yet: {_ADVICE}.", "none", basis)
    seen, grade = [], 0
    if watched:
        peak = max(watched.timeline, key=lambda x: x.apache.busy, default=None)
        if peak:
            seen.append(f"at most {peak.apache.busy} of {peak.apache.limit} workers were busy")
        busy_s = _busy_s(watched)
        grade = (busy_s >= SOME_RECORDED_S) + (busy_s >= LONG_RECORDED_S)
    if load and not watched and log_is_spent(facts):
        sentence = (
            "Could not check the worker limit: Apache logs it once after each start, and did so"
            f" before the last change. To check it, {_ADVICE}."
        )
        return Diagnosis(None, sentence, "none", basis)
    if load:
        since = " since the last change" if load.requests < load.traffic.requests else ""
        seen.append(f"the logs show none in {counted(load.requests, 'request')}{since}")
        span_s = load.points[-1].at + load.points[-1].length_s - load.points[0].at
        some = load.requests >= SOME_REQUESTS and span_s >= SOME_S
        grade = max(grade, some + (load.requests >= MANY_REQUESTS and span_s >= A_DAY_S))
    opening = "No limit was reached" if grade else "Too little traffic to find a limit"
    sentence = f"{opening}: {', and '.join(seen) or 'nothing was recorded'}."
    if not grade:
        sentence += f" To find one, {_ADVICE}."
    return Diagnosis(None, sentence, ("low", "medium", "high")[grade], basis)


def _busy_s(recording: Recording) -> float:
    return sum(sample.length_s for sample in recording.timeline if sample.connections)


def _sources(facts: Facts) -> Iterator[str]:
    evidence = facts.evidence
    if recording := evidence.recording:
        old = " from before the last change" if changed_limits(recording, facts) else ""
        yield f"a recording of {duration_text(recording.seconds)}{old}"
    if evidence.moment:
        yield "a live sample"
    traffic = evidence.logs.traffic if evidence.logs else None
    if traffic and traffic.first_at is not None and traffic.last_at is not None:
        window = duration_text(traffic.last_at + 1 - traffic.first_at)
        yield f"{'' if traffic.whole else 'the last '}{window} of access logs"
    if evidence.logs and evidence.logs.error_files:
        yield "error logs"
    if evidence.counters:
        yield "the kernel's counters"
