"""The kinds of page that a site is asked for outside its incidents."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from tuner.model.incidents import AFTERMATH_S, FLOOD, Incident, LoggedEvent
from tuner.model.lane import REFUSED, OrdinaryPages, RequestKind
from tuner.model.traffic import FULL_KINDS
from tuner.model.units import KIB
from tuner.probe.logs.peak import MINUTE_S
from tuner.probe.logs.week.curve import Curve
from tuner.probe.logs.week.files import LogIndex
from tuner.probe.logs.week.pages import kind_of
from tuner.probe.logs.week.requests import requests_between, total
from tuner.probe.logs.week.suspects import Period

_SAMPLE_BYTES = 192 * KIB
_MOST_PERIODS = 20
_LEAST_PAGES = 20
_MOST_KINDS = 40
_LEAST_SHARE = 0.005
_FILLING_S = 5  # A pool logs that it is full soon after the load begins.


def ordinary_pages(
    index: LogIndex, curve: Curve, incidents: Sequence[Incident], events: Sequence[LoggedEvent]
) -> OrdinaryPages | None:
    odd = [(x.began_at, x.load_ended_at + 1) for x in incidents if x.kind == FLOOD]
    full = (x.at for x in events if x.kind in (*FULL_KINDS, REFUSED))
    odd += ((at - _FILLING_S, at + AFTERMATH_S) for at in full)
    calm = sorted(_between(curve, odd), key=lambda x: x[0] - x[1])[:_MOST_PERIODS]
    seconds = sum(end_at - start_at for start_at, end_at in calm)
    read = [
        each
        for start_at, end_at in calm
        for each in requests_between(
            index, start_at, end_at, _SAMPLE_BYTES * (end_at - start_at) / seconds
        )
        if start_at <= each.second < end_at
    ]
    pages = [x for x in read if x.page.dynamic and x.status < b"4"]
    if len(pages) < _LEAST_PAGES:
        return None
    kinds = list(map(kind_of, pages))
    referred = [kind for kind, x in zip(kinds, pages) if x.referer not in (b"-", b"")]
    if len(referred) < _LEAST_PAGES:
        referred = [kind for kind in kinds if kind and kind[0]]
    visitors = Counter(referred)
    common = (
        RequestKind(
            *kind, round(count / len(pages), 3), round(visitors[kind] / (len(referred) or 1), 3)
        )
        for kind, count in Counter(kinds).most_common(_MOST_KINDS)
        if kind and count > max(1, len(pages) * _LEAST_SHARE)
    )
    whole_bins = (
        curve.requests[curve.place(start_at) + 1 : curve.place(end_at)] for start_at, end_at in calm
    )
    peak = max((count for bins in whole_bins for count in bins), default=0) / curve.bin_s
    peak_per_s = max(peak * total(pages) / total(read), total(pages) / seconds)
    last_full_at = max((x.at for x in events if x.kind in FULL_KINDS), default=None)
    when_full = _unreferred(index, last_full_at) if last_full_at else ()
    return OrdinaryPages(round(peak_per_s, 3), tuple(common), when_full)


def _unreferred(index: LogIndex, at: float) -> tuple[RequestKind, ...]:
    read = requests_between(index, at, at + MINUTE_S, _SAMPLE_BYTES / 2)
    pages = [x for x in read if x.page.dynamic and at <= x.second < at + MINUTE_S]
    kinds = Counter(kind_of(x) for x in pages if x.referer in (b"-", b""))
    return tuple(
        RequestKind(*kind, round(count / len(pages), 3), 0)
        for kind, count in kinds.most_common(_MOST_KINDS)
        if kind and count > 1 and len(pages) >= _LEAST_PAGES
    )


def _between(curve: Curve, odd: Sequence[Period]) -> Iterator[Period]:
    at, last_at = curve.first_at, curve.last_at + 1
    for start_at, end_at in (*sorted(odd), (last_at, last_at)):
        if at < min(start_at, last_at):
            yield at, min(start_at, last_at)
        at = max(at, end_at)
