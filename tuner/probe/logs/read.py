"""Evidence from the logs that the configuration names."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from tuner.host.base import Host
from tuner.model.apache import State
from tuner.model.facts import Facts
from tuner.model.php import Fpm
from tuner.model.traffic import Logs
from tuner.model.units import MIB
from tuner.model.unknown import Unknown
from tuner.probe.logs.access import AccessReader, AccessSource
from tuner.probe.logs.changes import ChangeTimes, find_changes
from tuner.probe.logs.clock import local_zone
from tuner.probe.logs.errors import ErrorReader
from tuner.probe.logs.journal import SystemdJournal, read_journals
from tuner.probe.logs.peak import busiest_minute
from tuner.probe.logs.rotation import WINDOW_S, Log, LogFinder, everything, recent
from tuner.probe.logs.sources import find_access_logs, find_error_logs, without_repeats
from tuner.probe.logs.stream import LogPart, LogReading
from tuner.probe.logs.week.kills import kernel_kills
from tuner.probe.logs.week.messages import older_lines
from tuner.probe.logs.week.replay import Replays
from tuner.probe.logs.week.survey import WeekSources, week_sources, with_week

DEFAULT_BUDGET_BYTES = 2 * MIB  # Of access logs: about 10,000 requests, read in half a second.

_ERROR_SHARE = 2  # The main error logs get this fraction as much, and so do all the others.
_MAX_UNREAD = 5


@dataclass
class LogSources:
    """What is to be read."""

    access: list[AccessSource] = field(default_factory=list)
    errors: list[LogPart] = field(default_factory=list)
    writers: dict[str, Fpm] = field(default_factory=dict)  # Of the error logs that are PHP-FPM's.
    php_logs: set[str] = field(default_factory=set)  # The error logs that only PHP writes.
    journals: list[SystemdJournal] = field(default_factory=list)
    unread: list[Unknown] = field(default_factory=list)
    access_whole: bool = True
    errors_whole: bool = True
    week: WeekSources | None = None  # Without it, `access` has whole files.

    @property
    def size_bytes(self) -> int:
        parts = chain(*(x.parts for x in self.access), self.errors)
        return sum(part.size_bytes - part.offset for part in parts)


def read_logs(
    host: Host, facts: Facts, *, budget_bytes: int | None = DEFAULT_BUDGET_BYTES, since: float = 0
) -> Logs:
    """The end of every log, and the peaks and incidents before it; with no budget, every line."""
    sources = configured_sources(host, facts, budget_bytes, since)
    return read_sources(host, facts, sources, LogReading(), since)


def configured_sources(
    host: Host, facts: Facts, budget_bytes: int | None, since: float = 0
) -> LogSources:
    sources = LogSources()
    if facts.apache.state is State.ABSENT:
        return sources

    def parts(logs: Sequence[Log], share: int) -> tuple[list[list[LogPart]], bool]:
        if budget_bytes is None:
            return [everything(host, log, since) for log in logs], True
        return recent(host, logs, budget_bytes // share)

    finder = LogFinder(host, sources.unread)
    access = without_repeats(find_access_logs(facts.servers, finder, sources.unread))
    ends, sources.access_whole = parts([log.files for log in access], 1)
    sources.access = [AccessSource(end, log.formats) for end, log in zip(ends, access) if end]
    errors = list(find_error_logs(facts, finder, sources.unread))
    # One noisy log must not crowd out another that tells of a limit only once.
    mains = [[log] for log in errors if log.main]
    of_php = [log for log in errors if log.of_php]
    sources.php_logs = {file.path for log in of_php for file in log.files}
    for group in (*mains, [x for x in errors if not (x.main or x.of_php)], of_php):
        share = _ERROR_SHARE * (max(1, len(mains) // 2) if group and group[0].main else 1)
        ends, whole = parts([log.files for log in group], share)
        sources.errors += chain(*ends)
        sources.errors_whole &= whole
    sources.writers = {file.path: log.fpm for log in errors if log.fpm for file in log.files}
    journal_since = since if since or budget_bytes is None else time.time() - WINDOW_S
    sources.journals += read_journals(host, facts, journal_since, sources.unread)
    sources.writers.update({x.name: x.fpm for x in sources.journals if x.fpm})
    if budget_bytes is not None:
        sources.week = week_sources(host, access, errors, since)
        since = sources.week.since
    sources.journals += kernel_kills(host, facts, sources.journals, since)
    return sources


def read_sources(
    host: Host, facts: Facts | None, sources: LogSources, reading: LogReading, since: float = 0
) -> Logs:
    """Without `facts`, nothing is known of pools or changes, and no hit is history."""
    if not (sources.access or sources.errors or sources.journals):
        return Logs(unread=_few(sources.unread))
    zone = local_zone(host)
    errors = ErrorReader(facts, sources.writers, zone, since, sources.php_logs)
    access = AccessReader(reading, zone, since, errors.read)
    replays = Replays()
    traffic = access.read([replays.keeping(x) for x in sources.access], sources.access_whole)
    week = sources.week or WeekSources(since=since)
    if sources.week is None:
        week.access = [replays.again(x, week.left_out) for x in sources.access]
    for name, lines in older_lines(week.errors, sources.errors, week.left_out):
        errors.read(name, lines)
    for part in sources.errors:
        for lines in reading.lines(part):
            errors.read(part.name, lines)
    for journal in sources.journals:
        errors.read(journal.name, journal.lines)
    changes = find_changes(host, facts, errors.loads) if facts else ChangeTimes()
    hits = tuple(errors.hits(changes))
    logs = Logs(
        traffic=replace(traffic, whole=False) if traffic and since else traffic,
        hits=hits,
        changed_at=changes.latest_at,
        unread=_few([*sources.unread, *reading.unread]),
        error_files=tuple(errors.files),
        errors_whole=sources.errors_whole and all(x.whole for x in sources.journals),
        peak=busiest_minute(access.seconds, hits, changes.latest_at),
        error_lines=errors.others.lines,
        everyday_lines=dict(errors.everyday.most_common()),
        reload_bursts=errors.reload_bursts(),
    )
    has_fpm = bool(facts and facts.fpms)
    logs = with_week(logs, week, list(errors.events()), changes, zone, has_fpm=has_fpm)
    return replace(logs, errors=errors.groups(logs.peak, changes.latest_at))


def _few(unread: Sequence[Unknown]) -> tuple[Unknown, ...]:
    distinct = tuple(dict.fromkeys(unread))
    if len(distinct) <= _MAX_UNREAD + 1:
        return distinct
    more = Unknown(f"{len(distinct) - _MAX_UNREAD:,} more logs could not be read in full")
    return (*distinct[:_MAX_UNREAD], more)
