"""Counts every line of the error logs: limits, now and in the past, and all other errors."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from typing import Optional

from tuner.model.facts import Facts
from tuner.model.incidents import LoggedEvent
from tuner.model.php import Fpm
from tuner.model.traffic import NEAR_S, BusyMinute, ErrorGroup, LimitHit, ReloadBurst
from tuner.model.unknown import known
from tuner.pools.proxy_workers import proxy_routes
from tuner.probe.logs.changes import ChangeTimes, ConfigLoads
from tuner.probe.logs.clock import Memo
from tuner.probe.logs.error_groups import ErrorTally
from tuner.probe.logs.messages import (
    FPM_STARTED,
    FROM_PHP_ITSELF,
    RELOADING,
    STARTED,
    WORDS,
    Message,
    message_of,
    time_of,
)
from tuner.probe.logs.shapes import kind_of

_MAX_KINDS = 2_000  # Of messages, counting each pool and errno apart.
_MAX_TIMES = 2_000  # For each; beyond that, older times are merged in pairs.
_MAX_GROUPS = 50  # In the result.
_BURST_GAP_S, _LEAST_BURST, _MAX_BURSTS = 5, 3, 10
_STAMP = re.compile(rb"(\[[^\].]{19,60})(?:\.\d+)?([^\]]{0,12}\] )")
# httpd adds these to the line that says why a backend failed.
_ECHOES = ("AH00898", "AH00959", "AH01067", "AH01079", "AH01114")


@dataclass
class _Seen:
    """The times that one limit was hit."""

    file: str
    limit: Optional[int]
    last_at: float = 0.0
    times: Counter[float] = field(default_factory=Counter)  # 0 stands for a line with no time.

    def add(self, at: float, file: str, limit: int | None) -> None:
        if at >= self.last_at:
            self.last_at, self.file, self.limit = at, file, limit
        self.times[at] += 1
        if len(self.times) > _MAX_TIMES:
            older = sorted(self.times)[: _MAX_TIMES // 2]
            for kept, merged in zip(older[::2], older[1::2]):
                self.times[kept] += self.times.pop(merged)


class ErrorReader:
    def __init__(
        self,
        facts: Facts | None,
        writers: Mapping[str, Fpm],
        zone: tzinfo,
        since: float,
        php_logs: Collection[str] = (),
    ) -> None:
        self.files: dict[str, None] = {}
        self.everyday: Counter[str] = Counter()
        self.others = ErrorTally()  # The lines that are neither a limit nor everyday.
        self._php_logs = php_logs
        self._facts = facts
        self._reloads: list[float] = []
        self._stamps: Memo[bytes, float | None] = Memo(lambda stamp: time_of(stamp, zone))
        self._last_at: dict[str, float] = {}  # By file.
        self._writers = writers
        self._zone = zone
        self._since = since
        self._seen: dict[Message, _Seen] = {}
        self.loads: dict[str | None, ConfigLoads] = {}  # By PHP-FPM's name; None is Apache.
        self._masters: dict[str, list[str]] = {}
        for fpm in facts.fpms if facts else ():
            for pool in known(fpm.pools) or ():
                self._masters.setdefault(pool.name, []).append(fpm.name)

    def read(self, name: str, lines: Sequence[bytes]) -> None:
        self.files[name] = None
        fpm = self._writers.get(name)
        if name in self._php_logs:
            # A tenant may choose this file. Nothing else in it is shown, or taken for httpd's word.
            lines = list(filter(FROM_PHP_ITSELF.match, lines))
        elif lines and (first_at := self._time_of(lines[0]) or self._time_of(lines[-1])):
            self.loads.setdefault(fpm.name if fpm else None, ConfigLoads()).covers(first_at)
        text = b"\n".join(lines)
        present = [words for words in WORDS if words in text]
        of_limits = {n for x in present for n, line in enumerate(lines) if x in line}
        at = self._last_at.get(name, 0.0)
        for number, line in enumerate(lines):
            if number in of_limits and (message := message_of(line)):
                own_at = time_of(line, self._zone)
                at = own_at or at
                self._add(message, own_at or 0.0, name, fpm)
                continue
            at = self._time_of(line) or at  # What a program prints has no time of its own.
            if 0 < at < self._since:
                continue
            kind = kind_of(line)
            if isinstance(kind, str):
                self.everyday[kind] += 1
            else:
                self.others.add(kind, at, name)
        self._last_at[name] = at

    def _time_of(self, line: bytes) -> float | None:
        """To the second, which many lines share."""
        stamp = _STAMP.match(line)
        return (self._stamps[stamp[1] + stamp[2]] if stamp else None) or time_of(line, self._zone)

    def _add(self, message: Message, at: float, name: str, fpm: Fpm | None) -> None:
        if message.kind in (STARTED, FPM_STARTED):
            if at and (fpm or message.kind == STARTED):
                self.loads.setdefault(fpm.name if fpm else None, ConfigLoads()).times.add(at)
            return
        if message.kind == RELOADING:
            self._reloads += [at] * (at > self._since)
            self.everyday["notice"] += not 0 < at < self._since
            return
        key = message._replace(limit=None, pool=self._pool_key(message.pool, fpm))
        if key.backend and key.backend not in self._backends:  # A client may have chosen it.
            key = key._replace(backend="")
        if not 0 < at < self._since and (key in self._seen or len(self._seen) < _MAX_KINDS):
            if key not in self._seen:
                self._seen[key] = _Seen(name, message.limit)
            self._seen[key].add(at, name, message.limit)

    @cached_property
    def _backends(self) -> set[str]:
        routes = proxy_routes(self._facts.servers) if self._facts else ()
        return {name for route in routes for name in route.url.log_names}

    def reload_bursts(self) -> tuple[ReloadBurst, ...]:
        """A log may have only the reloads' beginnings, or only their ends."""
        starts = self.loads[None].times if None in self.loads else ()
        runs: list[list[float]] = []
        for at in sorted(self._reloads or starts):
            if not runs or at - runs[-1][-1] > _BURST_GAP_S:
                runs.append([])
            runs[-1].append(at)
        bursts = [ReloadBurst(len(x), x[0], x[-1]) for x in runs if len(x) >= _LEAST_BURST]
        return tuple(bursts[-_MAX_BURSTS:])

    def _pool_key(self, pool: str | None, fpm: Fpm | None) -> str | None:
        if pool is None:
            return None
        masters = [fpm.name] if fpm else self._masters.get(pool, [])
        return f"{masters[0]}/{pool}" if len(masters) == 1 else pool

    def events(self) -> Iterator[LoggedEvent]:
        """Every time that a limit was hit, or a service started."""
        for message, seen in self._seen.items():
            subject = message.cause if message.kind == "oom" else message.pool or ""
            yield from (LoggedEvent(message.kind, at, n, subject) for at, n in seen.times.items())
        for name, loads in self.loads.items():
            yield from (LoggedEvent(FPM_STARTED if name else STARTED, at) for at in loads.times)

    def groups(self, peak: BusyMinute | None, changed_at: float | None) -> tuple[ErrorGroup, ...]:
        """The notable ones first. With no peak, any time since the change may have had it."""
        start_at = max(changed_at or 0, peak.at - NEAR_S if peak else 0)
        end_at = peak.at + len(peak.requests) + NEAR_S if peak else math.inf
        told = any(message.kind.startswith("backend") for message in self._seen)
        groups = self.others.groups(start_at, end_at)
        news = (x for x in groups if x.code not in _ECHOES or not told)
        return tuple(sorted(news, key=lambda group: not group.is_notable)[:_MAX_GROUPS])

    def hits(self, changes: ChangeTimes) -> Iterator[LimitHit]:
        """The most recent first."""
        for message, seen in sorted(self._seen.items(), key=lambda entry: -entry[1].last_at):
            changed_at = changes.affecting(message.kind, message.pool) or 0.0
            yield LimitHit(
                kind=message.kind,
                code=message.code,
                count=sum(seen.times.values()),
                file=seen.file,
                last_at=seen.last_at or None,
                errno=message.errno,
                cause=message.cause,
                pool=message.pool,
                limit=seen.limit,
                count_since_change=sum(n for at, n in seen.times.items() if at >= changed_at),
                backend=message.backend,
            )
