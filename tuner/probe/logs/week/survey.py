"""Adds the week's curve, its incidents and its peak to what the logs' ends have told."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from itertools import zip_longest

from tuner.host.base import Host
from tuner.model.incidents import LoggedEvent, Week
from tuner.model.traffic import FULL_KINDS, Logs
from tuner.model.units import counted
from tuner.probe.logs.access import AccessSource
from tuner.probe.logs.changes import ChangeTimes
from tuner.probe.logs.rotation import WINDOW_S, everything
from tuner.probe.logs.sources import AccessLogFiles, ErrorLogFiles
from tuner.probe.logs.stream import LogPart
from tuner.probe.logs.week.curve import curve_of
from tuner.probe.logs.week.files import GZIP_BUDGET_BYTES, index_logs
from tuner.probe.logs.week.incidents import MOST_SUSPECTS, Examiner
from tuner.probe.logs.week.peak import with_peak

_MOST_SITE_LOGS = 20  # Of the virtual hosts' and PHP's error logs: the most recently written.


@dataclass
class WeekSources:
    """Whole files, of which only the ends are read line by line."""

    access: list[AccessSource] = field(default_factory=list)
    errors: list[LogPart] = field(default_factory=list)  # Newest first.
    since: float = 0
    gzip_bytes: float = math.inf
    left_out: list[str] = field(default_factory=list)
    is_chosen: bool = True  # Whether `since` is the user's.
    has_all: bool = True  # Whether no access log is older.


def week_sources(
    host: Host, access: Sequence[AccessLogFiles], errors: Sequence[ErrorLogFiles], since: float
) -> WeekSources:
    """Without `since`, the week before the last write: a copied tree may be older than that."""
    logs = [*(x.files for x in access), *(x.files for x in errors)]
    written_at = max((file.modified_at for log in logs for file in log), default=0)
    from_at = since or min(time.time(), written_at) - WINDOW_S
    mains = (reversed(everything(host, x.files, from_at)) for x in errors if x.main)
    others = sorted((x.files for x in errors if not x.main), key=lambda x: -x[0].modified_at)
    sites = (reversed(everything(host, files, from_at)) for files in others[:_MOST_SITE_LOGS])
    return WeekSources(
        [AccessSource(everything(host, x.files, from_at), x.formats) for x in access],
        [part for age in zip_longest(*mains, *sites) for part in age if part],
        from_at,
        math.inf if since else GZIP_BUDGET_BYTES,
        is_chosen=bool(since),
        has_all=all(file.modified_at >= from_at for x in access for file in x.files),
    )


def with_week(
    logs: Logs,
    sources: WeekSources,
    events: Sequence[LoggedEvent],
    changes: ChangeTimes,
    zone: tzinfo,
    *,
    has_fpm: bool = False,
) -> Logs:
    learnt = logs.traffic.formats if logs.traffic else ()
    index = index_logs(sources.access, learnt, zone, sources.gzip_bytes)
    since = sources.since
    if not sources.is_chosen:  # A copy's files may be newer than their lines.
        last_at = max((x.marks[-1].at for x in index.files), default=math.inf)
        since = min(since, last_at - WINDOW_S)
    curve = curve_of(index.files, max(since, index.complete_from))
    recent = sorted((x for x in events if x.at >= max(1, since)), key=lambda x: x.at)
    fills = [
        x
        for x in recent
        if x.kind in FULL_KINDS and x.at >= (changes.affecting(x.kind, x.subject or None) or 0)
    ]
    examiner = Examiner(index, curve, recent, time.time())
    logs = replace(logs, incidents=examiner.incidents())
    if curve and has_fpm:
        from tuner.probe.logs.week.ordinary import ordinary_pages

        logs = replace(logs, ordinary=ordinary_pages(index, curve, logs.incidents, recent))
    left_out = [*index.left_out, *sources.left_out]
    if examiner.unexamined:
        left_out.append(
            f"{counted(examiner.unexamined, 'smaller stretch', 'smaller stretches')} of odd"
            f" traffic: tuner examines {MOST_SUSPECTS}. `--since` picks a shorter period."
        )
    if curve or left_out:
        is_all = curve is not None and curve.first_at > since and not index.left_out
        week = Week(curve.points() if curve else (), tuple(left_out), is_all and sources.has_all)
        logs = replace(logs, week=week)
    return with_peak(logs, index, curve, fills) if curve else logs
