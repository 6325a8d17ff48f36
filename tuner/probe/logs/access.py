"""Reads access logs side by side, so that their requests meet in order of time."""

from __future__ import annotations

import heapq
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from itertools import chain
from typing import NamedTuple

from tuner.httpd.semantics.log_format import has_duration
from tuner.model.traffic import Traffic
from tuner.model.units import KIB, MIB
from tuner.model.unknown import Unknown
from tuner.probe.logs.clock import Memo
from tuner.probe.logs.containers import unwrapped
from tuner.probe.logs.health_checks import count_health_checks
from tuner.probe.logs.messages import is_continuation, is_error_line, is_request_line
from tuner.probe.logs.parser import AccessLogParser, Batch
from tuner.probe.logs.repeats import RepeatTally
from tuner.probe.logs.stream import CHUNK_BYTES, LogPart, LogReading
from tuner.probe.logs.tally import Tally

_ALL_CHUNKS_BYTES = 8 * MIB
_LEAST_CHUNK_BYTES = 2 * KIB
_MAX_FORMATS = 8  # In one log. Each is tried on every line that the others leave.
_MANY_UNFIT, _MANY_UNFIT_SHARE = 100, 0.01  # Fewer lines are only counted.
_DURATION = " %D"
_OWN_REQUEST = re.compile(rb"OPTIONS \* HTTP/1\.0|\(internal dummy connection\)")
_OWN_POLL = re.compile(rb'\?auto HTTP/1\.0.*"tuner"')


class AccessSource(NamedTuple):
    parts: Sequence[LogPart]  # Oldest first.
    formats: tuple[str, ...] = ()  # With none, the lines must show it.
    strict: bool = False  # No other format is tried.
    mixed: bool = (
        False  # It may be an error log, or hold one's lines, as a container's output does.
    )


class AccessReader:
    def __init__(
        self,
        reading: LogReading,
        zone: tzinfo,
        since: float,
        on_errors: Callable[[str, Sequence[bytes]], None],
    ) -> None:
        self._error_logs: set[str] = set()  # Files that turned out to hold no request.
        self._on_errors = on_errors
        self._reading = reading
        self._since = since
        self._tally = Tally()
        self._repeats = RepeatTally(zone, since)
        self._formats: dict[str, None] = {}
        self._parsers: Memo[str, AccessLogParser | None] = Memo(lambda text: _compiled(text, zone))

    def read(self, sources: Sequence[AccessSource], whole: bool = True) -> Traffic | None:
        """If not `whole`, the window begins where the end of the largest log does."""
        share = _ALL_CHUNKS_BYTES // max(1, len(sources))
        chunk_bytes = min(CHUNK_BYTES, max(_LEAST_CHUNK_BYTES, share))
        ordered = sorted(sources, key=lambda x: -sum(part.size_bytes for part in x.parts))
        queue = [(0.0, n, self._batches(x, chunk_bytes, whole)) for n, x in enumerate(ordered)]
        while queue:
            read_to, number, batches = queue[0]
            self._tally.settle(read_to)
            batch = next(batches, None)
            if batch is None:
                heapq.heappop(queue)
                continue
            if not (whole or self._tally.requests or number) and ordered[0].parts[0].offset:
                self._since = max(self._since, min(batch.seconds))
            self._tally.add(batch)
            # The median, so that one damaged time cannot hold a log back.
            middle = sorted(batch.seconds)[len(batch.seconds) // 2]
            heapq.heapreplace(queue, (middle, number, batches))
        opened = self._reading.opened - self._error_logs
        names = (part.name for source in sources for part in source.parts)
        files = [name for name in names if name in opened]
        whole = whole and not self._reading.cut_short
        traffic = self._tally.traffic(files, self._formats, whole) if files else None
        return traffic and replace(traffic, repeats=self._repeats.repeats())

    @property
    def seconds(self) -> dict[int, tuple[int, int]]:
        """The requests in each of the last seconds that were read: all, and the dynamic ones."""
        return self._tally.seconds

    def _batches(self, source: AccessSource, chunk_bytes: int, whole: bool) -> Iterator[Batch]:
        formats = list(source.formats if source.strict else _with_kin(source.formats))
        for part in source.parts:
            fit = unfit = errors = 0
            sample: Sequence[bytes] = ()
            chunks = self._reading.lines(part, chunk_bytes)
            # A window is small, and reading it at once keeps few files open.
            for chunk in chunks if whole else list(chunks):
                lines = self._of_visitors(
                    unwrapped(chunk, source.formats) if source.mixed else chunk
                )
                self._repeats.add(source.parts[-1].name, lines)
                left = yield from self._parse(lines, formats)
                if not source.strict:
                    left = yield from self._parse_learning(left, formats, len(lines), source.mixed)
                fit += len(lines) - len(left)
                if source.mixed and left:
                    found, left = _split_errors(left, is_error_log=not fit, seen=errors)
                    if found:
                        self._on_errors(part.name, found)
                    errors += len(found)
                unfit, sample = unfit + len(left), left or sample
            if errors and not (fit or unfit):
                self._error_logs.add(part.name)
                continue
            self._tally.unparsed_lines += unfit
            if unfit > fit or unfit >= max(_MANY_UNFIT, fit * _MANY_UNFIT_SHARE):
                self._wrong_format(part.name, source, unfit, fit + unfit, sample)

    def _of_visitors(self, lines: Sequence[bytes]) -> Sequence[bytes]:
        """Without the requests that Apache sends itself to wake a child, and `tuner watch`'s."""
        text = b"\n".join(lines)
        self._tally.health_checks += count_health_checks(text)
        kept = lines
        for mark, own in ((b"*", _OWN_REQUEST), (b'"tuner"', _OWN_POLL)):
            if mark in text:  # By far the quickest search.
                kept = [x for x in kept if mark not in x or not own.search(x)]
        self._tally.own_requests += len(lines) - len(kept)
        return kept

    def _parse_learning(
        self, left: Sequence[bytes], formats: list[str], total: int, mixed: bool
    ) -> Generator[Batch, None, Sequence[bytes]]:
        """A few odd lines are broken ones, and no format is made of them."""
        # Error lines may be most of a container's output.
        odd = [x for x in left if not (mixed and (is_error_line(x) or is_continuation(x)))]
        if len(odd) > total - len(left):
            left = yield from self._parse(left, _learn(odd, formats))
        if not left:
            return left
        from tuner.probe.logs.labelled import is_labelled

        # In JSON and LTSV, some lines may have other fields than the rest.
        while left and (new := _learn(list(filter(is_labelled, left)), formats)):
            left = yield from self._parse(left, new)
        return left

    def _parse(
        self, lines: Sequence[bytes], formats: Sequence[str]
    ) -> Generator[Batch, None, Sequence[bytes]]:
        for text in formats:
            if lines and (parser := self._parsers[text]):
                batch, lines = parser.parse(lines, self._since)
                if batch:
                    self._formats[text] = None
                    yield batch
        return lines

    def _wrong_format(
        self, name: str, source: AccessSource, unfit: int, total: int, sample: Sequence[bytes]
    ) -> None:
        from tuner.probe.logs.recognise import recognise

        likely = recognise(sample)
        wanted = f"the format '{source.formats[0]}'" if source.formats else "any common format"
        remedy = f"they look like '{likely}'" if likely else "give its LogFormat with --log-format"
        reason = f"{unfit:,} of {total:,} lines in {name} do not fit {wanted}"
        self._reading.unread.append(Unknown(reason, remedy))


def _split_errors(
    lines: Sequence[bytes], *, is_error_log: bool, seen: int
) -> tuple[list[bytes], list[bytes]]:
    """The lines of an error log, and the rest. `seen` is how many the file has had before."""
    marked = list(map(is_error_line, lines))
    if not (seen or any(marked)):
        return [], list(lines)
    found: list[bytes] = []
    rest: list[bytes] = []
    for line, is_error in zip(lines, marked):
        # An error log also has whatever scripts print.
        printed = not is_error and (is_error_log or is_continuation(line))
        (found if is_error or (printed and not is_request_line(line)) else rest).append(line)
    return found, rest


def _compiled(text: str, zone: tzinfo) -> AccessLogParser | None:
    try:
        return AccessLogParser(text, zone)
    except ValueError:
        return None


def _with_kin(formats: Sequence[str]) -> list[str]:
    """A log holds lines from before and after a duration was added to its format."""
    kin = (x.removesuffix(_DURATION) if has_duration(x) else x + _DURATION for x in formats)
    return list(dict.fromkeys(chain(formats, kin)))


def _learn(lines: Sequence[bytes], formats: list[str]) -> list[str]:
    """Adds the format of these lines, and returns what was new."""
    from tuner.probe.logs.labelled import is_labelled
    from tuner.probe.logs.recognise import recognise

    found = recognise(lines) if len(formats) < _MAX_FORMATS else None
    texts = [found] if found else []
    new = [
        text
        for text in (texts if all(map(is_labelled, lines)) else _with_kin(texts))
        if text not in formats
    ]
    formats += new
    return new
