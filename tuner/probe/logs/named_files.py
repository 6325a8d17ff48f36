"""Logs that are named on the command line."""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import timezone
from functools import partial
from typing import BinaryIO

from tuner.host.base import Host, Stat
from tuner.httpd.semantics.access_logs import nicknamed_format
from tuner.model.errors import InputError, suggestion
from tuner.model.facts import Facts
from tuner.model.selection import Selection
from tuner.model.traffic import Logs
from tuner.model.unknown import Fact, Unknown
from tuner.probe.logs.access import AccessSource
from tuner.probe.logs.parser import AccessLogParser
from tuner.probe.logs.read import LogSources, read_sources
from tuner.probe.logs.recognise import NICKNAMES
from tuner.probe.logs.rotation import LogFinder
from tuner.probe.logs.sources import (
    find_access_logs,
    find_error_logs,
    output_formats,
    without_repeats,
)
from tuner.probe.logs.stream import LogPart, LogReading

STANDARD_INPUT = "standard input"

Identity = tuple[int, int]


def read_given_logs(host: Host, facts: Facts, selection: Selection, since: float) -> Logs:
    """As this server's evidence, in place of the logs that its configuration names."""
    text = selection.log_format
    layout = given_format(text, facts) if text is not None else None
    sources, _ = given_sources(host, facts, selection.logs, layout)
    logs = read_sources(host, facts, sources, LogReading(), since)
    refuse_if_nothing_was_read(logs)
    if logs.error_files:
        return logs
    remedy = "add the error log with another --log, or `2>&1` after `docker logs`"
    missing = Unknown("what --log names has no line of an error log", remedy)
    return replace(logs, unread=(*logs.unread, missing))


def refuse_if_nothing_was_read(logs: Logs) -> None:
    if logs.unread and not (logs.error_files or (logs.traffic and logs.traffic.requests)):
        raise InputError(str(logs.unread[0]))


def given_format(text: str, facts: Facts | None) -> str:
    """The LogFormat that --log-format stands for."""
    if "%" not in text:
        own = nicknamed_format(facts.servers, text) if facts else None
        layout = own or NICKNAMES.get(text.lower())
        if layout is None:
            raise InputError(f"no LogFormat is called {text!r}{suggestion(text, NICKNAMES)}")
    elif pasted := re.fullmatch(r'\s*(?:LogFormat\s+)?"(.*\\".*)"(?:\s+[\w-]+)?\s*', text, re.I):
        layout = pasted[1]
    else:
        layout = text
    layout = layout.replace('\\"', '"')  # As it stands between quotes in a configuration file.
    try:
        AccessLogParser(layout, timezone.utc)
    except ValueError as error:
        raise InputError(f"cannot use the log format '{layout}': {error}") from None
    return layout


def given_sources(
    host: Host, facts: Facts | None, paths: Sequence[str], log_format: str | None
) -> tuple[LogSources, bool]:
    """Also returns whether any of them is a log of this server."""
    parts: dict[Identity, LogPart] = {}
    for path in paths:
        parts.setdefault(*_part(host, path))
    sources = LogSources()
    formats: dict[Identity, tuple[str, ...]] = {}
    of_output: tuple[str, ...] = ()
    own = False
    if facts:
        of_output = output_formats(host, facts.servers)
        finder = LogFinder(host, [])
        logs = [
            replace(log, files=named)
            for log in find_access_logs(facts.servers, finder, [])
            if (named := [file for file in log.files if file.identity in parts])
        ]
        formats = {file.identity: log.formats for log in logs for file in log.files}
        if kept := {file.identity for log in without_repeats(logs) for file in log.files}:
            for name in (parts.pop(identity).name for identity in formats if identity not in kept):
                reason = f"{name} is left out: its requests are in another of these logs"
                sources.unread.append(Unknown(reason))
        errors = [(file, x.fpm) for x in find_error_logs(facts, finder, []) for file in x.files]
        errors = [(file, fpm) for file, fpm in errors if file.identity in parts]
        sources.writers = {parts[file.identity].name: fpm for file, fpm in errors if fpm}
        own = bool(logs or errors)
    for identity, part in parts.items():
        layouts = (log_format,) if log_format else formats.get(identity, of_output)
        sources.access.append(AccessSource([part], layouts, strict=bool(log_format), mixed=True))
    return sources, own


def _part(host: Host, path: str) -> tuple[Identity, LogPart]:
    """A path in the copied tree or the container, if it is there; else one on this machine."""
    if path == "-":
        if sys.stdin is None:
            raise InputError("it is closed", STANDARD_INPUT)
        return (0, 0), LogPart(STANDARD_INPUT, lambda: sys.stdin.buffer)
    inside = host.stat(path) if path.startswith("/") and not path.startswith("/dev/") else None
    if isinstance(inside, Stat) and inside.kind == "file":
        return inside.identity, LogPart(path, partial(host.open_log, path), inside.size_bytes)
    try:
        found = os.stat(path)
    except OSError as error:
        raise InputError(f"cannot read: {(error.strerror or '').lower()}", path) from None
    if stat.S_ISDIR(found.st_mode):
        raise InputError("it is a directory; name the logs in it", path)
    if not (stat.S_ISREG(found.st_mode) or stat.S_ISFIFO(found.st_mode) or path == os.devnull):
        raise InputError("it is a device or socket, not a log", path)
    return (found.st_dev, found.st_ino), LogPart(path, partial(_open, path), found.st_size)


def _open(path: str) -> Fact[BinaryIO]:
    """A pipe is welcome here, as in `tuner logs <(xzcat old.xz)`."""
    try:
        return open(path, "rb")
    except OSError as error:
        remedy = "run as root" if isinstance(error, PermissionError) else ""
        return Unknown(f"cannot read {path}: {(error.strerror or '').lower()}", remedy)
