"""What was asked for in a stretch: the pages that cost the most, and the parameters' names."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from tuner.model.incidents import PageCost
from tuner.probe.logs.paths import NO_PATH, request_path
from tuner.probe.logs.week.requests import LoggedRequest

_SHOWN = 5
_SAMPLED = 2000
_COMMON_SHARE = 0.05  # A rarer name is of no interest, and may be somebody's token.
_METHOD = re.compile(rb"\b(GET|POST|HEAD|PUT|PATCH|DELETE|OPTIONS|PROPFIND)\b")
_TARGET = re.compile(rb'(?:\b[A-Z]{3,8} |")(/[^ ?"]*)(?:\?([^ "]*))?')
_NAME = re.compile(rb"([A-Za-z_][A-Za-z\d_-]{0,31})(?:(?:\[|%5[Bb])[^=]*)?=")
_TRACKING = re.compile(rb"utm_|[a-z]{1,4}clid=|mc_[ce]id=|igshid=")


def costliest_pages(requests: Sequence[LoggedRequest]) -> tuple[tuple[PageCost, ...], bool]:
    """Also whether durations ranked them. Without, a page counts for one and a file for nothing."""
    timed = sum(x.duration_us is not None for x in requests) * 2 > len(requests)
    timed = timed and any(x.duration_us for x in requests)
    by_path: dict[str, list[LoggedRequest]] = defaultdict(list)
    costs: dict[str, float] = defaultdict(float)
    for each in requests:
        if cost := (each.duration_us or 0) if timed else each.page.dynamic:
            by_path[each.page.path].append(each)
            costs[each.page.path] += cost * each.weight
    whole = sum(costs.values())
    costs.pop(NO_PATH, None)
    pages = (
        PageCost(
            path,
            _commonest_method(by_path[path]),
            round(sum(x.weight for x in by_path[path])),
            round(costs[path] / whole, 3),
        )
        for path in sorted(costs, key=lambda path: -costs[path])[:_SHOWN]
    )
    return tuple(pages), timed


def _commonest_method(requests: Sequence[LoggedRequest]) -> str:
    found = Counter(x[1] for each in _some(requests) if (x := _METHOD.search(each.line)))
    return found.most_common(1)[0][0].decode() if found else ""


def _some(requests: Sequence[LoggedRequest]) -> Sequence[LoggedRequest]:
    """At random-like places, since a bot's requests may come in a fixed cycle."""
    count = len(requests)
    if count <= _SAMPLED:
        return requests
    return [requests[int(n * 0.6180339887 % 1 * count)] for n in range(_SAMPLED)]


def _target(request: LoggedRequest) -> tuple[bytes, tuple[bytes, ...]]:
    """The path, and the query without what only tells where a visitor came from."""
    found = _TARGET.search(request.line)
    if found is None:
        return b"", ()
    pairs = (found[2] or b"").split(b"&")
    return found[1], tuple(x for x in pairs if x and not _TRACKING.match(x))


def parameter_shares(pages: Sequence[LoggedRequest]) -> dict[str, float]:
    """The share of the pages that had each name, the commonest first."""
    some = _some(pages)
    names = Counter(name for each in some for name in _names(each))
    return {
        name.decode(): count / len(some)
        for name, count in names.most_common(_SHOWN)
        if count >= len(some) * _COMMON_SHARE and "*" not in request_path(b"/" + name).path
    }


def _names(request: LoggedRequest) -> list[bytes]:
    return list(dict.fromkeys(x[1] for x in map(_NAME.match, _target(request)[1]) if x))


def kind_of(request: LoggedRequest) -> tuple[bool, str, tuple[str, ...]] | None:
    """The first fields of `RequestKind`. None where a name may be somebody's token."""
    method, pairs = _METHOD.search(request.line), _target(request)[1]
    is_get = method is None or method[1] in (b"GET", b"HEAD")
    if not (is_get and pairs):
        return is_get, request.page.path, ()
    names = sorted({pair.partition(b"=")[0] for pair in pairs})
    if all(re.fullmatch(rb"[A-Za-z_][\w-]{0,31}", name) for name in names):
        masked = any("*" in request_path(b"/" + name).path for name in names)
        return None if masked else (True, "", tuple(name.decode() for name in names))
    return None


def is_uncacheable(request: LoggedRequest) -> bool:
    """It has a query, or a method but GET and HEAD."""
    method = _METHOD.search(request.line)
    return bool(_target(request)[1] or (method and method[1] not in (b"GET", b"HEAD")))


def uncacheable_share(pages: Sequence[LoggedRequest]) -> float:
    some = _some(pages)
    return round(sum(map(is_uncacheable, some)) / max(1, len(some)), 3)


def is_spread(pages: Sequence[LoggedRequest]) -> bool:
    """A crowd comes for a few pages. A scraper wants each one once."""
    some = _some(pages)
    return sum(count for _, count in Counter(map(_target, some)).most_common(10)) * 2 < len(some)


def is_unreferred(pages: Sequence[LoggedRequest]) -> bool:
    return sum(x.referer in (b"-", b"") for x in pages) > len(pages) * 0.9
