"""All sources of evidence as one observation."""

from __future__ import annotations

from dataclasses import replace

from tuner.budget.evidence.hindsight import observe_logs
from tuner.budget.evidence.observation import NO_RAISE, Observation, greatest
from tuner.budget.evidence.recorder import limits_of
from tuner.budget.evidence.sampled import observe_recording
from tuner.model.evidence import Recording
from tuner.model.facts import Facts

_ROOM = ("CPUs", "memory")


def observe(facts: Facts, cpus: float | None) -> Observation:
    """The most direct source that names a limit leads.

    A recording from before a change no longer says what the limit is, so its sentence is empty.
    It still says what the traffic needs, and what more workers would compete for.
    """
    evidence = facts.evidence
    recorded = _recorded(evidence.recording, facts) if evidence.recording else Observation()
    sources = [
        recorded,
        observe_recording(evidence.moment, facts) if evidence.moment else Observation(),
        observe_logs(facts, cpus),
    ]
    lead = next((each for each in sources if each.sentence), None)
    if lead is None:
        lead = recorded if evidence.recording else sources[-1]
    if lead is sources[1]:  # A moment can fall between two tries of the clients that were dropped.
        totals = sources[2]
        connections, queue = (lead.connections, totals.connections), (lead.queue, totals.queue)
        lead = replace(lead, connections=greatest(*connections), queue=greatest(*queue))
    needs = {
        key: greatest(need, recorded.needs.get(key)) or need for key, need in lead.needs.items()
    }
    return replace(
        lead,
        needs={**recorded.needs, **needs},
        useful={**recorded.useful, **lead.useful},
        connections=greatest(lead.connections, recorded.connections),
        queue=greatest(recorded.queue, lead.queue) or greatest(*(each.queue for each in sources)),
        downloads=lead.downloads or recorded.downloads,
        active=recorded.active,
    )


def changed_limits(recording: Recording, facts: Facts) -> list[str]:
    """The names of those that are no longer as recorded. A copied tree does not show them all."""
    now = limits_of(facts)
    return [name for name, value in recording.limits.items() if now.get(name, value) != value]


def _recorded(recording: Recording, facts: Facts) -> Observation:
    found, changed = observe_recording(recording, facts), changed_limits(recording, facts)
    if not changed:
        return found
    if any(name in _ROOM for name in changed):  # On other hardware, only the demand carries over.
        return Observation(needs=found.needs, queue=found.queue, connections=found.connections)
    blocking = found.bottleneck if found.bottleneck in NO_RAISE else None
    return replace(found, bottleneck=blocking, sentence="", confidence="none", full=None)
