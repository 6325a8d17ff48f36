"""Reads a server's logs in full, or the files that are named."""

from __future__ import annotations

import contextlib
import resource
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import timezone, tzinfo
from typing import NamedTuple

from tuner.host.base import Host
from tuner.host.live import LiveHost
from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.selection import Selection
from tuner.model.traffic import Logs
from tuner.probe.logs.clock import local_zone, start_of_period
from tuner.probe.logs.named_files import given_format, given_sources, refuse_if_nothing_was_read
from tuner.probe.logs.read import configured_sources, read_sources
from tuner.probe.logs.stream import LogReading
from tuner.probe.subject import open_subject

# Given the bytes to read, or 0 if that is not known, yields a function to call with each amount.
Progress = Callable[[int], AbstractContextManager[Callable[[int], None]]]


class LogSummary(NamedTuple):
    logs: Logs
    zone: tzinfo  # The host's.
    facts: Facts | None  # Of the server, if the logs are its own.


def summarise_logs(
    selection: Selection,
    files: Sequence[str],
    log_format: str | None,
    since: str | None,
    progress: Progress,
) -> LogSummary:
    if log_format is not None and not files:
        raise InputError("--log-format needs a FILE: the configuration names its logs' formats")
    host, facts = _server(selection, optional=bool(files))
    if host is None and facts and not files:
        return _saved(facts, since)
    own = host is not None
    host = host or LiveHost()
    zone = local_zone(host)
    since_at = start_of_period(since, zone) if since is not None else 0
    if files or facts is None:
        layout = given_format(log_format, facts) if log_format is not None else None
        sources, own = given_sources(host, facts if own else None, files, layout)
    else:
        sources = configured_sources(host, facts, None, since_at)
    _allow_many_files()
    with progress(sources.size_bytes) as advance:
        logs = read_sources(host, facts if own else None, sources, LogReading(advance), since_at)
    if files:
        refuse_if_nothing_was_read(logs)
    return LogSummary(logs, zone, facts if own else None)


def _server(selection: Selection, optional: bool) -> tuple[Host | None, Facts | None]:
    try:
        subject = open_subject(selection, with_evidence=False)
    except InputError:
        # A named file can be read whatever state this machine's own Apache is in.
        if optional and selection == Selection():
            return None, None
        raise
    return subject.host, subject.facts


def _saved(facts: Facts, since: str | None) -> LogSummary:
    if since is not None:
        raise InputError("--since needs the logs themselves: a snapshot holds only their totals")
    if facts.evidence.logs is None:
        raise InputError("the snapshot holds nothing from the logs")
    return LogSummary(facts.evidence.logs, timezone.utc, facts)


def _allow_many_files() -> None:
    """All logs are open at once, as they are in httpd."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):  # macOS refuses "unlimited".
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
