"""Whether a stretch that was read closely is an incident, and of what kind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Optional

from tuner.model.incidents import ERRORS, FLOOD, RUSH, SURGE, Incident, Sender
from tuner.probe.logs.week.pages import costliest_pages, parameter_shares, uncacheable_share
from tuner.probe.logs.week.requests import TURNED_AWAY, LoggedRequest, total
from tuner.probe.logs.week.senders import Stretch, are_visitors
from tuner.probe.logs.week.suspects import Period

_OUTAGE_S, _OUTAGE_ERRORS = 120, 50  # A deploy is over sooner.
_HARMLESS_FACTOR = 5  # Visitors who broke nothing are news only at this many times the usual.
_STILL_S = 10  # Traffic that lasted until so lately is going on.


@dataclass(frozen=True)
class Signs:
    surge: Optional[Period]  # Of over twice the usual rate.
    stands_out: bool  # From the other days' peaks, too.
    failing: Optional[Period]
    failing_now: bool
    kills_at: tuple[float, ...]
    filled: bool  # A pool was full.
    usual_per_s: Optional[float]

    def spanning(self, load: Period) -> Period:
        times = (*load, *(self.surge or ()), *(self.failing or ()), *self.kills_at)
        return min(times), max(times)


def stretch_of(read: Sequence[LoggedRequest], period: Period) -> Stretch:
    start_at, end_at = period
    return Stretch([x for x in read if start_at <= x.second < end_at], end_at - start_at)


def incident_of(
    read: Sequence[LoggedRequest], load: Period, signs: Signs, bots: Sequence[Sender], now: float
) -> Incident | None:
    """`load` is when the odd traffic came, or else the errors."""
    period = signs.spanning(load)
    inside, during = stretch_of(read, period).requests, stretch_of(read, load)
    failed = [x for x in inside if x.failed]
    kind = _kind(during, total(failed), signs, bots)
    if kind is None:
        return None
    # In an outage, the pages that failed say more than those that were busy.
    pages, timed = costliest_pages(failed if kind == ERRORS else during.requests)
    shares = parameter_shares(during.pages) if kind != ERRORS else {}
    leading = next((name for name, share in shares.items() if share > 0.5), "")
    return Incident(
        kind,
        *period,
        round(total(inside)),
        round(total(failed)),
        load_ended_at=load[1],
        requests_per_second=round(total(during.requests) / during.seconds, 2),
        usual_per_second=None if signs.usual_per_s is None else round(signs.usual_per_s, 3),
        estimated=any(x.weight > 1 for x in inside),
        ongoing=signs.failing_now or (kind != ERRORS and now - load[1] < _STILL_S),
        failing_now=signs.failing_now,
        statuses=tuple(x.decode() for x, _ in Counter(x.status for x in failed).most_common(3)),
        senders=tuple(bots) if kind == FLOOD else (),
        pages=pages,
        pages_timed=timed,
        uncacheable_share=uncacheable_share(during.pages),
        refused=round(total([x for x in inside if x.status == TURNED_AWAY])),
        parameters=tuple(shares),
        unreferred_parameter=leading if kind == FLOOD and _came_unreferred(during, bots) else "",
    )


def _kind(during: Stretch, errors: float, signs: Signs, bots: Sequence[Sender]) -> str | None:
    failing_s = signs.failing[1] - signs.failing[0] if signs.failing else 0
    is_outage = signs.failing_now or (failing_s >= _OUTAGE_S and errors >= _OUTAGE_ERRORS)
    harmed = bool(is_outage or signs.kills_at or signs.filled)
    surged = signs.surge is not None and signs.stands_out
    if sum(x.requests for x in bots) * 2 > total(during.pages) > 0 and (harmed or surged):
        return FLOOD
    rate_per_s = total(during.requests) / during.seconds
    if surged and (harmed or rate_per_s >= (signs.usual_per_s or 0) * _HARMLESS_FACTOR):
        return RUSH if are_visitors(during) else SURGE
    return ERRORS if is_outage or (signs.kills_at and signs.failing) else None


def _came_unreferred(during: Stretch, bots: Sequence[Sender]) -> bool:
    """Whether there was a swarm, and as many requests without a Referer as it sent."""
    swarm = sum(x.requests for x in bots if x.kind == "swarm")
    return total([x for x in during.pages if x.referer == b"-"]) >= swarm * 0.9 > 0
