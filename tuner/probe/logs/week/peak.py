"""Finds the peak that sizing should go by anywhere in the week, and reads it line by line."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tuner.model.incidents import Incident, LoggedEvent
from tuner.model.traffic import NEAR_S, BusyMinute, Logs, Traffic
from tuner.model.units import MIB
from tuner.probe.logs.access import AccessReader, AccessSource
from tuner.probe.logs.peak import EARLIER_S, MINUTE_S, busiest_minute
from tuner.probe.logs.stream import LogPart, LogReading
from tuner.probe.logs.week.curve import Curve
from tuner.probe.logs.week.files import LogIndex

_MOST_BYTES = 3 * MIB
_LEAST_S = 10  # Fewer seconds give no steady rate.
_AROUND_S = 120  # The curve places a peak no better than this.


def with_peak(logs: Logs, index: LogIndex, curve: Curve, fills: Sequence[LoggedEvent]) -> Logs:
    """`fills` are the times that a pool was full under today's limits.

    A flood is the peak only if nothing else filled a pool, and then it is marked as one.
    """
    floods = logs.incidents
    ordinary = [x.at for x in fills if not _in_a_flood(floods, x.at)]
    full_at = max(ordinary or [x.at for x in fills], default=None)
    logs = replace(logs, peak_is_flood=bool(fills) and not ordinary)
    avoided = () if logs.peak_is_flood else floods
    traffic, since = logs.traffic, logs.changed_at or 0
    saw_a_flood = traffic and any(_in_a_flood(avoided, x.at) for x in traffic.timeline)
    if traffic is None or (_covers(traffic, since, curve, full_at) and not saw_a_flood):
        return logs
    places = range(curve.place(since), len(curve.requests)) if since < curve.last_at else range(0)
    if full_at:  # One pool may have changed since another was full.
        start_at = max(full_at - NEAR_S, since if since <= full_at else 0)
        if full_at - NEAR_S <= curve.last_at and full_at + NEAR_S >= curve.first_at:
            places = range(curve.place(start_at), curve.place(full_at + NEAR_S) + 1)
            since = start_at
    calm = [n for n in places if not _in_a_flood(avoided, curve.at(n) + curve.bin_s / 2)]
    if not calm:
        return replace(logs, peak_is_flood=logs.peak_is_flood or bool(places))
    place = max(calm, key=lambda n: (curve.requests[n], n))
    first_at, last_at = curve.at(place), curve.at(place + 1)
    first_at -= _AROUND_S * (not _in_a_flood(avoided, first_at - _AROUND_S))
    last_at += _AROUND_S * (not _in_a_flood(avoided, last_at + _AROUND_S))
    period = max(first_at, since, curve.first_at), min(last_at, curve.last_at)
    start_at, end_at = _densest(index, *period)
    stretch, minute = _read(index, math.floor(start_at), math.ceil(end_at), since)
    if minute is None:
        return logs
    if end_at - start_at < min(_LEAST_S, period[1] - period[0]):
        minute = _by_size(index, minute, *period)
    earlier = curve.rate(minute.at - EARLIER_S - MINUTE_S, minute.at - MINUTE_S)
    if stretch and (stretch.first_at or 0) > minute.at - EARLIER_S:
        earlier *= minute.at - EARLIER_S - MINUTE_S >= curve.first_at
        minute = replace(minute, earlier_per_s=max(minute.earlier_per_s, round(earlier, 3)))
    return replace(logs, peak=minute, peak_traffic=stretch)


def _by_size(index: LogIndex, read: BusyMinute, first_at: float, last_at: float) -> BusyMinute:
    """The minute around seconds so busy that only a few of them could be read."""
    begin = int(max(first_at, read.at - MINUTE_S / 2))
    counts = tuple(
        round(sum(file.requests_between(second, second + 1) for file in index.files))
        for second in range(begin, min(begin + MINUTE_S, math.ceil(last_at)))
    )
    if not any(counts):
        return read
    share = sum(read.dynamic) / max(1, sum(read.requests))
    return BusyMinute(begin, counts, tuple(round(count * share) for count in counts))


def _in_a_flood(incidents: Sequence[Incident], at: float) -> bool:
    return any(x.is_flood_at(at) for x in incidents)


def _covers(traffic: Traffic, since: float, curve: Curve, full_at: float | None) -> bool:
    """Whether what was read line by line holds every time that the peak can be at."""
    from_at = max(curve.first_at, min(since, full_at - NEAR_S) if full_at else since)
    return traffic.whole or (traffic.first_at or 0) <= from_at


def _densest(index: LogIndex, first_at: float, last_at: float) -> tuple[float, float]:
    """The busiest part that can be read in full."""
    length_s = last_at - first_at
    while length_s > 1 and index.bytes_between(first_at, first_at + length_s) > _MOST_BYTES:
        length_s *= 0.8
    while True:
        step_s = max(1, length_s / 8)
        starts = [
            last_at - length_s - n * step_s for n in range(int((last_at - first_at) / step_s))
        ]
        sizes = {x: index.bytes_between(x, x + length_s) for x in starts if x >= first_at}
        start_at = max(sizes, key=sizes.__getitem__, default=first_at)
        if sizes.get(start_at, 0) <= _MOST_BYTES or length_s <= 1:
            return start_at, start_at + length_s
        length_s = max(1, length_s * 0.9 * _MOST_BYTES / sizes[start_at])


def _read(
    index: LogIndex, start_at: float, end_at: float, since: float
) -> tuple[Traffic | None, BusyMinute | None]:
    sources = []
    for file in index.files:
        start, end = file.offset_at(start_at), file.offset_at(end_at)
        if start < end:
            text = b"".join(file.texts([(start, min(end, start + 2 * _MOST_BYTES))]))
            part = LogPart(file.part.name, partial(io.BytesIO, text), len(text))
            sources.append(AccessSource([part], file.formats))
    reader = AccessReader(LogReading(), index.zone, int(since), lambda name, lines: None)
    traffic = reader.read(sources)
    minute = busiest_minute(reader.seconds, (), None)
    return traffic and replace(traffic, whole=False), minute
