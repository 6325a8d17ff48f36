"""Counts the limits that error logs tell of, and separates the current ones from history."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Optional

from tuner.model.facts import Facts
from tuner.model.incidents import LoggedEvent
from tuner.model.php import Fpm
from tuner.model.traffic import LimitHit
from tuner.model.unknown import known
from tuner.probe.logs.changes import ChangeTimes, ConfigLoads
from tuner.probe.logs.messages import FPM_STARTED, STARTED, WORDS, Message, message_of, time_of

_MAX_KINDS = 2_000  # Of messages, counting each pool and errno apart.
_MAX_TIMES = 2_000  # For each; beyond that, older times are merged in pairs.


@dataclass
class _Seen:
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
        self, facts: Facts | None, writers: Mapping[str, Fpm], zone: tzinfo, since: float
    ) -> None:
        self.files: dict[str, None] = {}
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
        if not lines:
            return
        fpm = self._writers.get(name)
        if first_at := time_of(lines[0], self._zone) or time_of(lines[-1], self._zone):
            self.loads.setdefault(fpm.name if fpm else None, ConfigLoads()).covers(first_at)
        text = b"\n".join(lines)
        present = [words for words in WORDS if words in text]
        for number in sorted({n for x in present for n, line in enumerate(lines) if x in line}):
            if message := message_of(lines[number]):
                self._add(message, time_of(lines[number], self._zone) or 0.0, name, fpm)

    def _add(self, message: Message, at: float, name: str, fpm: Fpm | None) -> None:
        if message.kind in (STARTED, FPM_STARTED):
            if at and (fpm or message.kind == STARTED):
                self.loads.setdefault(fpm.name if fpm else None, ConfigLoads()).times.add(at)
            return
        key = message._replace(limit=None, pool=self._pool_key(message.pool, fpm))
        if not 0 < at < self._since and (key in self._seen or len(self._seen) < _MAX_KINDS):
            if key not in self._seen:
                self._seen[key] = _Seen(name, message.limit)
            self._seen[key].add(at, name, message.limit)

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
            )
