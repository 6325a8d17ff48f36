"""Request paths: made safe to pass on, told apart as static or dynamic, and ranked."""

from __future__ import annotations

import heapq
import re
from collections.abc import Sequence
from dataclasses import replace
from operator import lt
from typing import NamedTuple

from tuner.model.traffic import PathStat

MAX_PATH_BYTES = 200
SHOWN = 10
NO_PATH = "-"  # A connection that sent no request, or `OPTIONS *`.

_TRACKED = 20_000  # Beyond this many paths, all but the leaders are forgotten.
_KEPT = 2_000
_REPEATED = 10  # Up to here, a path that is slow again and again outranks one slow request.
_RARELY = 200  # With fewer lines out of order than one in this many, they are not counted.
_LONGEST_S = 300  # Beyond this it was a stream, or the clock was set back.
_STATIC_NAMES = """
    7z aac apk atom avi avif bin bmp br bz2 css csv deb dmg doc docx eot epub exe flac flv gif gz
    heic htm html ico img iso jar jpeg jpg js json m3u8 m4a m4s m4v map md mjs mkv mov mp3 mp4 mpd
    msi odt ogg ogv otf pdf png ppt pptx rar rpm rss rtf sig svg svgz swf tar tgz tif tiff ts ttf
    txt wasm wav webm webmanifest webp whl wmv woff woff2 xls xlsx xml xsl xz zip zst
"""
_STATIC = frozenset(_STATIC_NAMES.encode().split())
_SCRIPT = re.compile(rb"\.(?:php\d?|phtml|cgi|fcgi|pl|py|wsgi|jsp|aspx?)/|/cgi-bin/")
_DYNAMIC_HANDLER = re.compile(rb"proxy|php|cgi|wsgi|perl|lua|jakarta|passenger|csp|weblogic")
_ORIGIN = re.compile(rb"[a-zA-Z]+://[^/]*")
_PRIVATE = re.compile(
    rb"""(?<=/) (?:
        [^/]* (?: @ | %40 | = | \d\.\d+\.\d+\.\d | :[\da-f]*: ) [^/]*  # Mail, values, addresses.
      | \d+ (?![^/])
      | [^/]*? (?:
            [\da-fA-F]{8}-[\da-fA-F]{4}- | \d{6} | [A-Za-z\d]{24}
          | (?<![A-Za-z\d]) (?=[A-Za-z\d]{8}) [A-Za-z]* (?:\d+[A-Za-z]+\d | \d+[A-Za-z]{6})
          | (?<![A-Za-z\d]) (?=[A-Za-z\d]{16}) [A-Za-z]*\d
          | (?:[A-Z]{2}[a-z]{1,2}){2} | (?:[a-z][A-Z][a-z]?){4}
        ) [^/]*? (?= (?:\.[a-z]{2,4}\d?)? (?![^/]) )
    )""",
    re.X,
)
_PLAIN = re.compile(rb"(?:/[a-z_.-]{1,23}\d?)*/?").fullmatch  # Most paths: nothing to look for.


class RequestPath(NamedTuple):
    path: str
    dynamic: bool


def request_path(raw: bytes) -> RequestPath:
    """Without parameters, and with `*` for each segment that could be a token or an identity."""
    path = raw.partition(b";")[0].partition(b"#")[0]
    if not path.startswith(b"/"):
        origin = _ORIGIN.match(path)
        if origin is None:
            return RequestPath(NO_PATH, False)
        path = path[origin.end() :] or b"/"
    masked = path if _PLAIN(path) else _PRIVATE.sub(b"*", path)
    return RequestPath(masked.decode("utf-8", "backslashreplace"), is_dynamic(path))


def is_dynamic(path: bytes) -> bool:
    return path.rpartition(b".")[2].lower() not in _STATIC or bool(_SCRIPT.search(path))


def handled_by(page: RequestPath, handler: bytes) -> RequestPath:
    return RequestPath(page.path, bool(_DYNAMIC_HANDLER.search(handler)))


class PathTally:
    """Exact up to `_TRACKED` paths. Beyond that, a count may miss a path's early requests."""

    def __init__(self) -> None:
        self._pages: dict[
            RequestPath, list[int]
        ] = {}  # Requests, timed ones, total and longest in µs.
        self._overtaken: dict[RequestPath, list[int]] = {}  # Requests, and seconds.

    def add(self, pages: Sequence[RequestPath], durations_us: Sequence[int] | None) -> None:
        known = self._pages
        if durations_us is None:
            for page in pages:
                (known.get(page) or known.setdefault(page, [0, 0, 0, 0]))[0] += 1
        else:
            for page, duration_us in zip(pages, durations_us):
                sums = known.get(page) or known.setdefault(page, [0, 0, 0, 0])
                sums[0] += 1
                sums[1] += 1
                sums[2] += duration_us
                if duration_us > sums[3]:
                    sums[3] = duration_us
        if len(known) > _TRACKED:
            self._pages = dict((*self._busiest(_KEPT), *self._slowest(_KEPT)))
            self._overtaken = {x: n for x, n in self._overtaken.items() if x in self._pages}

    def add_order(self, pages: Sequence[RequestPath], seconds: Sequence[int]) -> None:
        """`seconds` has when each began, in the order of one log."""
        if sum(map(lt, seconds[1:], seconds)) * _RARELY < len(seconds):
            return
        latest: dict[RequestPath, int] = {}
        for page, second in zip(pages, seconds):
            behind_s = latest.get(page, 0) - second
            if behind_s < 0:
                latest[page] = second
            elif 0 < behind_s <= _LONGEST_S:
                sums = self._overtaken.setdefault(page, [0, 0])
                sums[0] += 1
                sums[1] += behind_s

    def requests(self, page: RequestPath) -> int:
        return self._pages[page][0] if page in self._pages else 0

    def busiest(self) -> tuple[PathStat, ...]:
        stats = []
        for page, sums in self._busiest(SHOWN):
            count, total_s = self._overtaken.get(page, (0, 0))
            stats.append(replace(_stat(page, sums), overtaken=count, overtaken_s=total_s))
        return tuple(stats)

    def slowest(self) -> tuple[PathStat, ...]:
        stats = [_stat(*entry) for entry in self._slowest(SHOWN)]
        return tuple(sorted(stats, key=lambda stat: -(stat.mean_s or 0)))

    def _busiest(self, count: int) -> list[tuple[RequestPath, list[int]]]:
        return heapq.nlargest(count, self._pages.items(), key=lambda entry: entry[1][0])

    def _slowest(self, count: int) -> list[tuple[RequestPath, list[int]]]:
        timed = [x for x in self._pages.items() if x[1][2] and x[0].path != NO_PATH]
        return heapq.nlargest(count, timed, key=lambda x: x[1][2] / max(1, x[1][1] / _REPEATED))


def _stat(page: RequestPath, sums: list[int]) -> PathStat:
    requests, timed, total_us, most_us = sums
    times = (round(total_us / timed) / 1e6, most_us / 1e6) if timed else ()
    return PathStat(page.path, requests, page.dynamic, *times)
