"""How often the same page is asked for again soon, which is what a cache could answer."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import tzinfo

from tuner.model.traffic import PageRepeats
from tuner.probe.logs.clock import CLF, Memo, time_reader
from tuner.probe.logs.paths import is_dynamic

LIFETIMES_S = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600)
MOST_LINES = 30_000  # More than a window or a peak has. A whole log is not gone through twice.

# The common format and its kin, with or without the site's name in front.
_REQUEST = re.compile(
    rb"^(?:([^ \n]+) )??[^ \n]+ - ([^ \n]+) (\[[^\]\n]+\])"
    rb' "([A-Z]+) (/[^ ?\n]*)(\?[^ \n]*)? HTTP/[\d.]+" (\d{3})',
    re.M,
)


class RepeatTally:
    """It keeps the URLs, with their queries, only until it has counted them."""

    def __init__(self, zone: tzinfo, since: float) -> None:
        read = time_reader(CLF, zone)
        assert read
        self._time_of = Memo(read).__getitem__
        self._is_dynamic = Memo(is_dynamic).__getitem__
        self._since = since
        self._lines = self._pages = 0
        self._times: dict[tuple[str, bytes, bytes, bytes], list[float]] = defaultdict(list)

    def add(self, log: str, lines: Sequence[bytes]) -> None:
        if self._lines >= MOST_LINES:
            return
        self._lines += len(lines)
        for site, user, time, method, path, query, status in _REQUEST.findall(b"\n".join(lines)):
            if self._is_dynamic(path) and (at := self._time_of(time)) and at >= self._since:
                self._pages += 1
                if status == b"200" and user == b"-" and method in (b"GET", b"HEAD"):
                    self._times[log, site, path, query].append(at)

    def repeats(self) -> PageRepeats | None:
        repeated = [sorted(times) for times in self._times.values() if len(times) > 1]
        hits = {str(x): sum(_hits(times, x) for times in repeated) for x in LIFETIMES_S}
        return PageRepeats(self._pages, hits) if self._pages else None


def _hits(times: Sequence[float], lifetime_s: int) -> int:
    """An entry ages from when it was made, however often it is used."""
    hits, fresh_until = 0, 0.0
    for at in times:
        if at < fresh_until:
            hits += 1
        else:
            fresh_until = at + lifetime_s
    return hits
