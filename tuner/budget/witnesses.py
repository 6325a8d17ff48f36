"""Which workers were there when the logs say that all were busy."""

from __future__ import annotations

from collections.abc import Sequence

from tuner.budget.evidence.hits import full_pools, workers_ran_out
from tuner.budget.evidence.sampled import observe_recording
from tuner.model.budget import APACHE
from tuner.model.facts import Facts
from tuner.model.process import ProcessMemory

SLACK_S = 2  # Both a log's time and the boot time, on which a start rests, are whole seconds.


def witnesses(facts: Facts, key: str, children: Sequence[ProcessMemory]) -> list[ProcessMemory]:
    """Only their size is that of a busy worker: one forked by a later reload has run nothing."""
    moment = facts.evidence.moment
    if moment and observe_recording(moment, facts).full == key:
        return list(children)
    at = _full_at(facts, key)
    return [each for each in children if at is not None and each.started_at <= at + SLACK_S]


def _full_at(facts: Facts, key: str) -> float | None:
    hits = [hit for use, hit in full_pools(facts) if use.key == key]
    if hit := workers_ran_out(facts) if key == APACHE else next(iter(hits), None):
        return hit.last_at
    logs = facts.evidence.logs
    timeline = logs.traffic.timeline if logs and logs.traffic else ()
    peak = max(timeline, key=lambda x: (x.peak_dynamic_concurrency or 0, x.at), default=None)
    return peak.at + peak.length_s if peak and peak.peak_dynamic_concurrency else None
