"""Where in a log each time lies. Lines are in order of time, so a few thousand samples tell."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from tuner.model.units import KIB
from tuner.model.unknown import Unknown
from tuner.probe.logs.containers import unwrapped
from tuner.probe.logs.parser import AccessLogParser, Batch
from tuner.probe.logs.stream import LogPart, LogReading

STEP_S = 120  # Two samples fall in any five minutes.
LEAST_GAP_BYTES = 4 * KIB

_SAMPLE_BYTES = 1536  # About six lines.
_LONG_SAMPLE_BYTES = 24 * KIB
_LINE_BYTES = 8 * KIB  # Read past the end of a range, to finish its last line.
_DISORDER_S = 3600  # A line has its request's start, and is written at its end.

Read = Callable[[int, int], bytes]  # Takes an offset and a size.
Range = tuple[int, int]


class Mark(NamedTuple):
    offset: int
    at: float
    requests_per_byte: float
    failed_share: float


class Spacing(NamedTuple):
    most_bytes: int  # Between two samples.
    least_bytes: int


@dataclass(frozen=True)
class Formats:
    """Those that one log's lines may have."""

    parsers: list[AccessLogParser]

    def batches(self, lines: Sequence[bytes]) -> Iterator[Batch]:
        lines = unwrapped(lines, [parser.text for parser in self.parsers])
        for parser in tuple(self.parsers):
            if not lines:
                return
            batch, lines = parser.parse(lines)
            if batch:
                if not lines and parser is not self.parsers[0]:  # The next lines are likely alike.
                    self.parsers.remove(parser)
                    self.parsers.insert(0, parser)
                yield batch


@dataclass(frozen=True)
class IndexedFile:
    part: LogPart
    formats: tuple[str, ...]
    marks: Sequence[Mark]  # In order of offset and of time. Offsets count unpacked bytes.
    packed: bool

    @cached_property
    def _times(self) -> list[float]:
        return [mark.at for mark in self.marks]

    def offset_at(self, at: float) -> int:
        place = bisect_left(self._times, at)
        if place in (0, len(self.marks)):
            return self.marks[-1 if place else 0].offset
        before, after = self.marks[place - 1], self.marks[place]
        share = (at - before.at) / (after.at - before.at)
        return before.offset + int((after.offset - before.offset) * share)

    def requests_between(self, start_at: float, end_at: float) -> float:
        """By the bytes between the two times, and the length of the lines there."""
        near = self.marks[min(bisect_left(self._times, start_at), len(self.marks) - 1)]
        return (self.offset_at(end_at) - self.offset_at(start_at)) * near.requests_per_byte

    def texts(self, ranges: Sequence[Range]) -> Iterator[bytes]:
        """The lines that begin in each range. The ranges are in order."""
        wide = [(max(0, start - 1), end + _LINE_BYTES) for start, end in ranges]
        blocks = _unpacked(self.part, wide) if self.packed else _plain(self.part, wide)
        for (start, end), block in zip(ranges, blocks):
            first = block.find(b"\n") + 1 if start else 0
            last = block.find(b"\n", end - max(0, start - 1) - 1) + 1
            yield block[first : last or len(block)]


def _plain(part: LogPart, ranges: Sequence[Range]) -> Iterator[bytes]:
    stream = part.open()
    if not isinstance(stream, Unknown) and stream is not None:
        with stream:
            for start, end in ranges:
                stream.seek(start)
                yield stream.read(end - start)


def _unpacked(part: LogPart, ranges: Sequence[Range]) -> Iterator[bytes]:
    chunks, held, held_from = LogReading().chunks(part), bytearray(), 0
    for start, end in ranges:
        while True:
            passed = min(len(held), start - held_from)
            del held[:passed]
            held_from += passed
            if held_from + len(held) >= end or (chunk := next(chunks, None)) is None:
                break
            held += chunk
        yield bytes(held[: end - held_from])


def sample_marks(
    read: Read,
    size_bytes: int,
    formats: Formats,
    spacing: Spacing,
    announce: Callable[[int, int], None] = lambda offset, size_bytes: None,
) -> list[Mark]:
    """Evenly by size, and then wherever two samples are more than a step apart in time.

    Each round's reads are announced first, so that a disk can work on many at once.
    """
    found: dict[int, Mark | None] = {}
    runs = [[*range(0, max(1, size_bytes - _SAMPLE_BYTES), spacing.most_bytes), size_bytes]]
    while runs:
        offsets = [x for run in runs for x in run if x not in found]
        for offset in offsets:
            announce(offset, _SAMPLE_BYTES)
        found.update((x, _mark(read, x, size_bytes, formats)) for x in offsets)
        gaps = [gap for run in runs for gap in zip(run, run[1:])]
        split = (_split(x, y, found[x], found[y], spacing) for x, y in gaps)
        runs = [run for run in split if run]
    return sorted(filter(None, found.values()))


def _split(
    start: int, end: int, before: Mark | None, after: Mark | None, spacing: Spacing
) -> list[int]:
    """The ends of a gap and the offsets to sample in it, or none."""
    if before and after:
        wanted = round((after.at - before.at) / STEP_S)
        pieces = min(wanted, (end - start) // spacing.least_bytes, 4)
    else:  # With lines on one side only, look for where they begin, as after a run of zeros.
        pieces = min(2, (end - start) // LEAST_GAP_BYTES) if before or after else 0
    return [start + (end - start) * n // pieces for n in range(pieces + 1)] if pieces > 1 else []


def _mark(read: Read, offset: int, size_bytes: int, formats: Formats) -> Mark | None:
    for length in (_SAMPLE_BYTES, _LONG_SAMPLE_BYTES):
        start = max(0, min(offset, size_bytes - length))
        block = read(start, length)
        if not block.strip(b"\0"):
            return None
        lines = block.replace(b"\r\n", b" \n").replace(b"\r", b"\n").split(b"\n")[bool(start) : -1]
        seconds: list[int] = []
        failed = 0
        for batch in formats.batches(lines):
            seconds += batch.seconds
            failed += sum(status >= b"5" for status in batch.statuses or ())
        if seconds:
            seconds.sort()
            at = seconds[len(seconds) // 2]  # One damaged time does not move the median.
            if offset in (0, size_bytes):
                edge = seconds[-1] + 1 if offset else seconds[0]
                at = edge if abs(edge - at) < 24 * _DISORDER_S else at
            line_bytes = sum(map(len, lines)) + len(lines)
            return Mark(offset, at, len(seconds) / line_bytes, failed / len(seconds))
    return None


def packed_marks(
    part: LogPart, formats: Formats, spacing: Spacing, most_bytes: float = math.inf
) -> list[Mark] | None:
    """None if it unpacks to more than `most_bytes`."""
    marks: list[Mark] = []
    base, rest = 0, b""
    for chunk in LogReading().chunks(part):
        text = (rest + chunk).lstrip(b"\0")
        base += len(rest) + len(chunk) - len(text)
        end = text.rfind(b"\n") + 1 or len(text)
        if base + end > most_bytes:
            return None
        found = sample_marks(_reader_of(text[:end]), end, formats, spacing)
        marks += (x._replace(offset=base + x.offset) for x in found[bool(marks) :])
        base, rest = base + end, text[end:]
    return marks


def _reader_of(text: bytes) -> Read:
    return lambda offset, size_bytes: text[offset : offset + size_bytes]


def in_order(marks: Sequence[Mark]) -> list[Mark] | None:
    """With times that never fall. None if the file's lines are not in order of time."""
    latest = list(accumulate((mark.at for mark in marks), max))
    if any(at - mark.at > _DISORDER_S for mark, at in zip(marks, latest)):
        return None
    return [mark if mark.at == at else mark._replace(at=at) for mark, at in zip(marks, latest)]
