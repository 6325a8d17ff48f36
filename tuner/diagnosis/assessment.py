"""All sources of evidence, judged alike, as one assessment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tuner.diagnosis.bottleneck import NO_RAISE, Bottleneck, bottleneck_of
from tuner.diagnosis.floods import FLOODED, NOT_FOR_BOTS, is_flooded
from tuner.diagnosis.from_logs import logged_peak
from tuner.diagnosis.from_samples import most_active, recorded_peaks
from tuner.diagnosis.peak import WORKERS, Peak
from tuner.diagnosis.recorder import limits_of
from tuner.diagnosis.sentences import sentence_of
from tuner.model.evidence import Recording
from tuner.model.facts import Facts
from tuner.model.pool import PoolGroup

_HARDWARE = ("CPUs", "memory")


@dataclass(frozen=True)
class Assessment:
    """What the peaks show, taken together."""

    # Every peak that says what the traffic needs. They depend only on the evidence, so the sizes
    # hold still when the limits change.
    peaks: tuple[Peak, ...] = ()
    lead: Peak | None = None  # The one that names today's bottleneck.
    bottleneck: str | None = None
    full: str | None = None  # The key of the pool whose workers ran out.
    sentence: str = ""
    no_raise: str | None = None  # Why no limit may rise.
    failing: dict[str, str] = field(default_factory=dict)  # Why these pools may not, by key.
    active: int = 0  # The most connections that were making requests at once.

    @property
    def killed(self) -> bool:
        return self.lead is not None and self.lead.killed

    @property
    def downloads(self) -> bool:
        """Whether slow downloads filled the server."""
        return any(x.downloads and _kind(x) == WORKERS for x in self.peaks)


def assess(facts: Facts, groups: Sequence[PoolGroup], cpus: float | None) -> Assessment:
    """The most direct source that names a bottleneck leads.

    A recording from before a change no longer says what the bottleneck is. It still says what the
    traffic needs and, on the same hardware, what more workers would compete for.
    """
    evidence = facts.evidence
    recorded = recorded_peaks(evidence.recording) if evidence.recording else []
    changed = changed_limits(evidence.recording, facts) if evidence.recording else []
    live = recorded_peaks(evidence.moment) if evidence.moment else []
    logged = logged_peak(facts, groups, cpus)
    failing = logged.failing if logged else {}
    if logged and not changed and recorded and _kind(recorded[0]):
        # What was measured replaces what the logs only bound. Their failures still stand.
        logged = replace(logged, cpu=None) if logged.ran_out else None
    sources = [
        [replace(peak, failing=failing) for peak in peaks]
        for peaks in (recorded, live, [logged] if logged else [])
    ]
    current = [peaks[0] for peaks in sources[bool(changed) :] if peaks]
    blocking = [peaks[0] for peaks in sources[bool(set(changed) & set(_HARDWARE)) :] if peaks]
    no_raise = next(filter(None, (NO_RAISE.get(_kind(x) or "") for x in blocking)), None)
    flooded = no_raise is None and is_flooded(facts)
    found = Assessment(
        tuple(peak for peaks in sources for peak in peaks),
        no_raise=no_raise or (FLOODED if flooded else None),
        failing=failing,
        active=most_active(evidence.recording) if evidence.recording else 0,
    )
    # Advice that raises nothing must open with the reason for that.
    for peak in sorted(current, key=lambda x: _kind(x) not in NO_RAISE):
        if bottleneck := bottleneck_of(peak):
            found = _led_by(found, peak, bottleneck)
            return replace(found, sentence=found.sentence + NOT_FOR_BOTS * flooded)
    return found


def changed_limits(recording: Recording, facts: Facts) -> list[str]:
    """The names of those that are no longer as recorded. A copied tree does not show them all."""
    now = limits_of(facts)
    return [name for name, value in recording.limits.items() if now.get(name, value) != value]


def _kind(peak: Peak) -> str | None:
    found = bottleneck_of(peak)
    return found.kind if found else None


def _led_by(found: Assessment, peak: Peak, bottleneck: Bottleneck) -> Assessment:
    return replace(
        found,
        lead=peak,
        no_raise=found.no_raise or ("the backend that they wait for" if peak.waited_for else None),
        bottleneck=bottleneck.kind,
        full=bottleneck.pool.key if bottleneck.pool else None,
        sentence=sentence_of(peak, bottleneck),
    )
