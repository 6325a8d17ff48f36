"""Whether the peak in the evidence was a flood of bots, for which no worker is worth buying."""

from __future__ import annotations

from tuner.model.facts import Facts
from tuner.model.incidents import FLOOD

FLOODED = "the flood of bots that made the peak: more workers would only serve them"
NOT_FOR_BOTS = " But that peak was a flood of bots, so no limit is raised for it."


def is_flooded(facts: Facts) -> bool:
    evidence, logs = facts.evidence, facts.evidence.logs
    if logs is None:
        return False
    floods = [x for x in logs.incidents if x.kind == FLOOD]
    timelines = (x.timeline for x in (evidence.recording, evidence.moment) if x and x.timeline)
    busiest = (max(samples, key=lambda x: x.apache.busy) for samples in timelines)
    return (
        logs.peak_is_flood
        or any(x.ongoing and x.load_ended_at == x.ended_at for x in floods)
        or any(flood.is_flood_at(sample.at) for sample in busiest for flood in floods)
    )
