"""Indexes the access logs of a period, newest first, and says which were left out."""

from __future__ import annotations

import codecs
import io
import math
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import BinaryIO

from tuner.model.units import KIB, MIB, counted, format_size
from tuner.model.unknown import Unknown
from tuner.probe.logs.access import AccessSource
from tuner.probe.logs.clock import Memo
from tuner.probe.logs.parser import AccessLogParser
from tuner.probe.logs.stream import GZIP, LogPart
from tuner.probe.logs.week.index import (
    LEAST_GAP_BYTES,
    Formats,
    IndexedFile,
    Mark,
    Spacing,
    in_order,
    packed_marks,
    sample_marks,
)

GZIP_BUDGET_BYTES = 256 * MIB  # Unpacked.
MOST_LOGS = 500

_EVEN_SAMPLES = 1500
_LEAST_STEP_BYTES = 32 * KIB
# Samples by time come on top. Each log needs its own, so many logs must do with fewer each.
_MOST_SAMPLES, _MOST_SAMPLES_OF_MANY, _FEW_LOGS = 24_000, 6_000, 2
_GZIP_RATIO = 10
_NO_SEEKING = (GZIP, codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_NOTABLE_SHARE = 0.2  # Of the traffic. Without that much, the curve would show a false step.


@dataclass
class LogIndex:
    zone: tzinfo
    files: list[IndexedFile] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    complete_from: float = 0.0

    def __post_init__(self) -> None:
        self._parsers: Memo[tuple[str, bool], AccessLogParser | None] = Memo(self._compiled)

    def formats(self, texts: Sequence[str], *, detailed: bool = False) -> Formats:
        return Formats([x for text in texts if (x := self._parsers[text, detailed])])

    def _compiled(self, key: tuple[str, bool]) -> AccessLogParser | None:
        try:
            return AccessLogParser(key[0], self.zone, detailed=key[1])
        except ValueError:
            return None

    def bytes_between(self, start_at: float, end_at: float) -> int:
        return sum(x.offset_at(end_at) - x.offset_at(start_at) for x in self.files)


def index_logs(
    logs: Sequence[AccessSource], learnt: Sequence[str], zone: tzinfo, gzip_bytes: float
) -> LogIndex:
    """`learnt` are the formats that lines have been seen to have."""
    index = LogIndex(zone)
    logs = sorted((x for x in logs if x.parts), key=lambda x: -sum(y.size_bytes for y in x.parts))
    if smallest := [x.parts[-1].name for x in logs[MOST_LOGS:]]:
        index.left_out.append(f"{_named(smallest)}: tuner samples the {MOST_LOGS} largest logs.")
        logs = logs[:MOST_LOGS]
    total_bytes = sum(
        part.size_bytes * (_GZIP_RATIO if part.name.endswith(".gz") else 1)
        for log in logs
        for part in log.parts
    )
    most = _MOST_SAMPLES if len(logs) <= _FEW_LOGS else _MOST_SAMPLES_OF_MANY
    spacing = Spacing(
        max(_LEAST_STEP_BYTES, total_bytes // _EVEN_SAMPLES),
        max(LEAST_GAP_BYTES, total_bytes // most),
    )
    ages = [(age, n, x) for n, log in enumerate(logs) for age, x in enumerate(reversed(log.parts))]
    left_bytes, skipped, disordered = gzip_bytes, [], []
    by_log: dict[int, list[IndexedFile]] = {}
    cut: set[int] = set()
    for _, number, part in sorted(ages, key=lambda x: x[:2]):
        texts = tuple(dict.fromkeys((*logs[number].formats, *learnt)))
        if number in cut:
            skipped.append(part.name)
            continue
        marks, packed = _marks(part, index.formats(texts), spacing, left_bytes)
        if marks is None:
            skipped.append(part.name)
            cut.add(number)
        elif (ordered := in_order(marks)) is None:
            disordered.append(part.name)
        elif ordered[1:]:
            left_bytes -= packed * ordered[-1].offset
            index.files.append(IndexedFile(part, texts, ordered, packed))
            by_log.setdefault(number, []).append(index.files[-1])
    short = [by_log[number] for number in cut if number in by_log]
    if sum(map(_size_bytes, short)) > _size_bytes(index.files) * _NOTABLE_SHARE:
        index.complete_from = max(short, key=_size_bytes)[-1].marks[0].at
    if skipped:
        index.left_out.append(
            f"{_named(skipped)}: tuner unpacks {format_size(gzip_bytes)} of gzipped logs, newest"
            " first. `--since 7d` reads them all."
        )
    if disordered:
        index.left_out.append(f"{_named(disordered)}: the lines are not in order of time.")
    return index


def _size_bytes(files: Sequence[IndexedFile]) -> int:
    return sum(x.marks[-1].offset - x.marks[0].offset for x in files)


def _named(names: Sequence[str]) -> str:
    return names[0] + (f" and {counted(len(names) - 1, 'more file')}" if names[1:] else "")


def _marks(
    part: LogPart, formats: Formats, spacing: Spacing, gzip_bytes: float
) -> tuple[list[Mark] | None, bool]:
    """Also whether it must be read from its start. None if it is beyond the budget."""
    stream = part.open() if part.size_bytes else None
    if isinstance(stream, Unknown) or stream is None:
        return [], False
    opened: BinaryIO = stream

    def read(offset: int, size_bytes: int) -> bytes:
        opened.seek(offset)
        return opened.read(size_bytes)

    def announce(offset: int, size_bytes: int) -> None:
        if sys.platform == "linux" and isinstance(opened, io.BufferedReader):
            os.posix_fadvise(
                opened.fileno(), offset, size_bytes + io.DEFAULT_BUFFER_SIZE, os.POSIX_FADV_WILLNEED
            )

    try:
        with opened:
            start = read(0, len(codecs.BOM_UTF8))
            if not start.startswith(_NO_SEEKING):
                return sample_marks(read, part.size_bytes, formats, spacing, announce), False
            stated_bytes = int.from_bytes(read(max(0, part.size_bytes - 4), 4), "little")
            stated_bytes *= start.startswith(GZIP)
    except OSError:  # The reader of the log's end reports it.
        return [], False
    if math.isfinite(gzip_bytes) and max(stated_bytes, part.size_bytes) > gzip_bytes:
        return None, True
    return packed_marks(part, formats, spacing, gzip_bytes), True
