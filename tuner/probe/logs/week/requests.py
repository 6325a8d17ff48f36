"""The requests of one stretch: all of them, or an even sample where they are too many."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple, Optional

from tuner.model.units import KIB
from tuner.probe.logs.clock import Memo
from tuner.probe.logs.parser import Batch
from tuner.probe.logs.paths import RequestPath, handled_by, request_path
from tuner.probe.logs.week.files import LogIndex
from tuner.probe.logs.week.index import Range

_BLOCK_BYTES = 4 * KIB
_WHOLE_BLOCK_BYTES = 256 * KIB
_ANY_PAGE = RequestPath("-", True)
TURNED_AWAY = b"4xx"  # Stands for the 503 of a slow lane, which is no failure.


class LoggedRequest(NamedTuple):
    """A field that the format lacks is None."""

    second: int
    weight: float  # How many requests it stands for.
    status: bytes
    page: RequestPath
    duration_us: Optional[int]
    client: Optional[bytes]
    forwarded: Optional[bytes]
    agent: Optional[bytes]
    referer: Optional[bytes]
    line: bytes

    @property
    def failed(self) -> bool:
        return self.status >= b"5"


def requests_between(
    index: LogIndex, start_at: float, end_at: float, most_bytes: float
) -> list[LoggedRequest]:
    """Those that were logged between about these times."""
    share = min(1, most_bytes / max(1, index.bytes_between(start_at, end_at)))
    page_of = Memo(request_path).__getitem__
    found: list[LoggedRequest] = []
    for file in index.files:
        start, end = file.offset_at(start_at), file.offset_at(end_at)
        if start >= end:  # An incident can reach past an end of the log.
            continue
        ranges = _ranges(start, end, share)
        weight = (end - start) / sum(last - first for first, last in ranges)
        formats = index.formats(file.formats, detailed=True)
        for text in file.texts(ranges):
            for batch in formats.batches(text.replace(b"\0", b"").splitlines()):
                pages = list(map(page_of, batch.paths)) if batch.paths else None
                found += _rows(batch, weight, pages)
    return found


def _ranges(start: int, end: int, share: float) -> list[Range]:
    if share >= 1:
        firsts = range(start, end, _WHOLE_BLOCK_BYTES)
        return [(x, min(end, x + _WHOLE_BLOCK_BYTES)) for x in firsts]
    step = math.ceil(_BLOCK_BYTES / share)
    return [(x, min(end, x + _BLOCK_BYTES)) for x in range(start, end, step)]


def _rows(
    batch: Batch, weight: float, pages: Sequence[RequestPath] | None
) -> Iterator[LoggedRequest]:
    if pages and batch.handlers:
        pages = list(map(handled_by, pages, batch.handlers))
    details = ("client", "forwarded", "agent", "referer", "line")
    columns = (
        batch.seconds,
        repeat(weight),
        batch.statuses or repeat(b"-"),
        pages or repeat(_ANY_PAGE),
        batch.durations_us or repeat(None),
        *(batch.details.get(name) or repeat(None) for name in details),
    )
    return map(LoggedRequest._make, zip(*columns))


def total(requests: Sequence[LoggedRequest]) -> float:
    return sum(x.weight for x in requests)
