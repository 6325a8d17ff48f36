"""Whether the peak in the evidence was a flood of bots, for which no worker is worth buying."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tuner.diagnosis.bottleneck import bottleneck_of
from tuner.diagnosis.from_samples import current_samples, recorded_peaks
from tuner.diagnosis.peak import MEMORY
from tuner.diagnosis.recorder import joined
from tuner.model.evidence import Recording, Sample
from tuner.model.facts import Facts
from tuner.model.incidents import FLOOD, Incident

FLOODED = "the flood of bots that made the peak: more workers would only serve them"
NOT_FOR_BOTS = " But that peak was a flood of bots, so no limit is raised for it."


def is_flooded(facts: Facts) -> bool:
    evidence, logs = facts.evidence, facts.evidence.logs
    if logs is None:
        return False
    floods = [x for x in logs.incidents if x.kind == FLOOD]
    timelines = (current_samples(x) for x in (evidence.recording, evidence.moment) if x)
    busiest = (max(samples, key=lambda x: x.apache.busy) for samples in timelines if samples)
    return (
        logs.peak_is_flood
        or any(x.ongoing and x.load_ended_at == x.ended_at for x in floods)
        or any(_in_a_flood(sample, floods) for sample in busiest)
    )


def joined_around_floods(parts: Sequence[Recording], incidents: Sequence[Incident]) -> Recording:
    """The recorder's parts as one. If visitors have met a limit too, only their peaks count."""
    whole = joined(parts)
    if not any(_in_a_flood(sample, incidents) for sample in whole.timeline):
        return whole
    calm = [each for part in parts if (each := _without_floods(part, incidents)).timeline]
    if calm and (rest := joined(calm)).limits == whole.limits:
        rest = replace(rest, worker_bytes=whole.worker_bytes)
        if any(bottleneck_of(peak) for peak in recorded_peaks(rest)[:1]):
            return rest
    return whole


def _without_floods(part: Recording, incidents: Sequence[Incident]) -> Recording:
    """Limits that outgrow memory do so whoever fills them."""
    return replace(
        part,
        timeline=tuple(x for x in part.timeline if not _in_a_flood(x, incidents)),
        strains=tuple(
            x for x in part.strains if x.bottleneck == MEMORY or not _in_a_flood(x.worst, incidents)
        ),
    )


def _in_a_flood(sample: Sample, incidents: Sequence[Incident]) -> bool:
    """A merged sample may be longer than the flood."""
    end = sample.at + sample.length_s
    return any(x.is_flood_at(min(max(x.began_at, sample.at), end)) for x in incidents)
