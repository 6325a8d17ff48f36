"""Reads each suspect stretch closely, and adds what the error logs say of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Optional

from tuner.model.incidents import (
    AFTERMATH_S,
    KILL,
    SILENCE,
    Incident,
    LoggedEvent,
)
from tuner.model.lane import REFUSED
from tuner.model.traffic import FULL_KINDS
from tuner.model.units import KIB, MIB
from tuner.probe.logs.week.curve import HOUR_S, Curve
from tuner.probe.logs.week.files import LogIndex
from tuner.probe.logs.week.requests import LoggedRequest, requests_between, total
from tuner.probe.logs.week.suspects import (
    Period,
    Suspect,
    silences,
    suspects,
)

if TYPE_CHECKING:
    from tuner.probe.logs.week.senders import Stretch

MOST_SUSPECTS = 12

_WHOLE_BYTES = 12 * MIB  # Read line by line, in all. Beyond that, stretches are sampled.
_SAMPLE_BYTES, _LATER_SAMPLE_BYTES, _FIRST_SUSPECTS = 1536 * KIB, 256 * KIB, 2
_USUAL_BYTES = 256 * KIB
_MARGIN_S = 180  # The curve is no sharper than this.
_LEAD_S = 1800
_FAILED_SHARE = 0.1
_LEAST_ORDINARY, _LEAST_ORDINARY_S = 20, 20
_RECENT_S = 600
_RESTART_S = 1800  # A restart this soon after an incident is part of it.
_STARTS = ("started", "fpm-started")


@dataclass
class Examiner:
    """Turns the curve's suspects into incidents."""

    index: LogIndex
    curve: Optional[Curve]
    events: Sequence[LoggedEvent]  # In order of time.
    now: float
    unexamined: int = 0
    _whole_bytes: float = _WHOLE_BYTES

    def incidents(self) -> tuple[Incident, ...]:
        """One that is going on first, and then the worst."""
        found: list[Incident] = []
        if curve := self.curve:
            ranked = suspects(curve, self.events)
            self.unexamined = len(ranked[MOST_SUSPECTS:])
            for rank, suspect in enumerate(ranked[:MOST_SUSPECTS]):
                sample_bytes = _SAMPLE_BYTES if rank < _FIRST_SUSPECTS else _LATER_SAMPLE_BYTES
                found += filter(None, [self._examined(curve, suspect, sample_bytes)])
            quiet = sorted(silences(curve), key=lambda x: -x.weight)[:MOST_SUSPECTS]
            found += filter(None, (self._silence(curve, x) for x in quiet))
        found += self._lone_kills(found)
        return tuple(sorted(map(self._completed, found), key=_gravity, reverse=True))

    def _read(self, start_at: float, end_at: float, sample_bytes: int) -> list[LoggedRequest]:
        size_bytes = self.index.bytes_between(start_at, end_at)
        if sample_bytes < size_bytes <= self._whole_bytes:
            self._whole_bytes -= size_bytes
            sample_bytes = size_bytes
        from tuner.probe.logs.week.refusals import with_refusals

        read = requests_between(self.index, start_at, end_at, sample_bytes)
        return with_refusals(read, start_at, end_at, self.events)

    def _examined(self, curve: Curve, suspect: Suspect, sample_bytes: int) -> Incident | None:
        from tuner.probe.logs.week.periods import busy_in, failing_in, still_fails, surge_in
        from tuner.probe.logs.week.senders import bots, sent_by
        from tuner.probe.logs.week.verdict import Signs, incident_of, stretch_of

        start_at, end_at = suspect.start_at - _MARGIN_S, suspect.end_at + _MARGIN_S
        # Hours of errors after a flood must not thin out the flood's own sample.
        cut_at = min(end_at, suspect.surge[1] + _MARGIN_S) if suspect.surge else end_at
        read = self._read(start_at, cut_at, sample_bytes) + self._read(cut_at, end_at, sample_bytes)
        read = [x for x in read if x.second >= curve.first_at]
        usual = curve.usual_per_s(suspect.start_at, suspect.end_at)
        near = self._between(start_at, end_at)
        restarted = any(x.kind in _STARTS for x in self._between(curve.last_at, self.now))
        is_latest = self.now - curve.last_at < _RECENT_S and end_at >= curve.last_at
        failing = failing_in(read, _FAILED_SHARE + curve.usual_failed_share)
        signs = Signs(
            surge=surge_in(read, usual, curve),
            stands_out=suspect.surge is not None,
            failing=failing,
            failing_now=bool(failing and is_latest and not restarted and still_fails(read)),
            kills_at=tuple(x.at for x in near if x.kind == "oom"),
            filled=any(x.kind in (*FULL_KINDS, REFUSED) for x in near),
            usual_per_s=usual,
        )
        if not (read and (signs.surge or failing or signs.filled)):
            return None
        everything = (min(x.second for x in read), max(x.second for x in read) + 1)
        load = signs.surge or failing or everything
        senders = bots(stretch_of(read, load), self._ordinary(curve, signs.spanning(load)))
        # A full server logs no surge, and its errors may begin long after the bots did.
        if senders and not suspect.surge:
            read += self._read(max(curve.first_at, start_at - _LEAD_S), start_at, sample_bytes)
            if own := busy_in(sent_by(senders, read)):
                load = own
                usually = self._ordinary(curve, signs.spanning(load))
                senders = bots(stretch_of(read, load), usually)
        return incident_of(read, load, signs, senders, self.now)

    def _ordinary(self, curve: Curve, incident: Period) -> Stretch | None:
        """The hours before, or else those after."""
        from tuner.probe.logs.week.senders import Stretch

        began_at, ended_at = incident
        # Its first requests come before it is noticed, and must not pass for ordinary ones.
        began_at -= min(_MARGIN_S, (began_at - curve.first_at) / 4)
        for start_at, end_at in (
            (max(curve.first_at, began_at - 3 * HOUR_S), began_at),
            (ended_at, min(curve.last_at, ended_at + 3 * HOUR_S)),
        ):
            read = requests_between(self.index, start_at, end_at, _USUAL_BYTES)
            read = [x for x in read if start_at <= x.second < end_at]
            if len(read) >= _LEAST_ORDINARY and end_at - start_at >= _LEAST_ORDINARY_S:
                return Stretch(read, end_at - start_at)
        return None

    def _silence(self, curve: Curve, suspect: Suspect) -> Incident | None:
        start_at, end_at = suspect.start_at - _MARGIN_S, suspect.end_at + _MARGIN_S
        seconds = sorted({x.second for x in self._read(start_at, end_at, _SAMPLE_BYTES)})
        gap = max(zip(seconds, seconds[1:]), key=lambda x: x[1] - x[0], default=(0, 0))
        if gap[1] - gap[0] < max(_MARGIN_S, (suspect.end_at - suspect.start_at) / 2):
            return None
        return Incident(SILENCE, *gap, 0, 0, gap[1], 0, curve.usual_per_s(*gap))

    def _lone_kills(self, found: Sequence[Incident]) -> list[Incident]:
        kills: list[Incident] = []
        for at in (x.at for x in self.events if x.kind == "oom"):
            if any(x.began_at - AFTERMATH_S <= at <= x.ended_at + AFTERMATH_S for x in found):
                continue
            began_at = kills.pop().began_at if kills and at - kills[-1].ended_at < HOUR_S else at
            kills.append(Incident(KILL, began_at, at, 0, 0, at, 0))
        return [self._with_traffic(x) for x in kills[-MOST_SUSPECTS:]]

    def _with_traffic(self, kill: Incident) -> Incident:
        read = self._read(kill.began_at, kill.ended_at, _LATER_SAMPLE_BYTES)
        requests, errors = total(read), total([x for x in read if x.failed])
        return replace(kill, requests=round(requests), errors=round(errors), estimated=bool(read))

    def _between(self, start_at: float, end_at: float) -> list[LoggedEvent]:
        return [x for x in self.events if start_at <= x.at <= end_at]

    def _completed(self, incident: Incident) -> Incident:
        began_at, ended_at = incident.began_at, incident.ended_at
        near = self._between(began_at - AFTERMATH_S, ended_at + AFTERMATH_S)
        starts = self._between(began_at, ended_at + _RESTART_S)
        events = [x for x in near if x.kind not in _STARTS] + [
            x for x in starts if x.kind in _STARTS
        ]
        moment = datetime.fromtimestamp(began_at, self.index.zone)
        offset = moment.utcoffset()
        return replace(
            incident,
            events=tuple(_summed(events)),
            utc_offset_s=int(offset.total_seconds()) if offset else 0,
            zone=moment.tzname() or "UTC",
        )


def _gravity(incident: Incident) -> tuple[bool, bool, float, float]:
    killed = any(x.kind == "oom" for x in incident.events)
    missed = (incident.usual_per_second or 0) * (incident.ended_at - incident.began_at)
    lost = missed if incident.kind == SILENCE else incident.errors
    return incident.ongoing, killed, lost, incident.began_at


def _summed(events: Iterable[LoggedEvent]) -> Iterator[LoggedEvent]:
    alike = defaultdict(list)
    for event in events:
        alike[event.kind, event.subject].append(event)
    return (replace(x[0], count=sum(each.count for each in x)) for x in alike.values())
