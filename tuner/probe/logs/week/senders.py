"""Who sent a stretch's requests: known crawlers, a few addresses, a swarm, or visitors."""

from __future__ import annotations

import ipaddress
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from tuner.model.incidents import Sender
from tuner.probe.logs.week.pages import is_spread, is_unreferred
from tuner.probe.logs.week.requests import LoggedRequest, total

RISE = 3  # A sender is to blame only at this many times its usual rate.

_LEAST_REQUESTS = 100
_NOTABLE_SHARE = 0.02  # Of the pages.
_REGULAR_SHARE = 0.01  # An address with this much of the ordinary traffic may be a proxy.
_MOST_AGENTS = 60
_MOST_ADDRESSES = 20
_SWARM_ADDRESSES = 100
_FILES_PER_PAGE = 0.2  # A browser fetches more styles, scripts and images than this.
_LEAST_SERVED = 30
_LOCAL = (b"127.0.0.1", b"::1")  # A load test, or a proxy on this machine.
_OF_ANY_PROGRAM = ("http-library", "browser-automation")  # An API's own clients use them too.
_NAME = re.compile(r"[A-Za-z][A-Za-z\d]*(?:[ ._-][A-Za-z][A-Za-z\d]*){0,3}")

Requests = Sequence[LoggedRequest]


class Crawler(NamedTuple):
    name: str
    purpose: str


_NAMELESS = Crawler("", "")


@dataclass(frozen=True)
class Stretch:
    requests: Requests
    seconds: float

    @property
    def pages(self) -> list[LoggedRequest]:
        return [x for x in self.requests if x.page.dynamic]


@lru_cache(maxsize=1024)
def crawler_of(agent: bytes) -> Crawler | None:
    if agent in (b"", b"-"):
        return None
    from crawleruseragents import CRAWLER_USER_AGENTS_DATA  # type: ignore[import-untyped]

    text = agent[:400].decode("ascii", "replace")
    for words, known in zip(_plain_starts(), CRAWLER_USER_AGENTS_DATA):
        found = words in text and re.search(known["pattern"], text)
        if found and (name := _NAME.search(found[0])):
            return Crawler(name[0][:40], next(iter(known.get("tags", ())), ""))
    return None


@lru_cache(maxsize=1)
def _plain_starts() -> list[str]:
    """What each pattern must contain. Compiling them all would take longer than the survey."""
    from crawleruseragents import CRAWLER_USER_AGENTS_DATA

    start = re.compile(r"\^?([\w -]*)(?![?*{])(?!.*\|)")
    found = (start.match(x["pattern"]) for x in CRAWLER_USER_AGENTS_DATA)
    return [x[1] if x else "" for x in found]


def bots(during: Stretch, usually: Stretch | None) -> list[Sender]:
    """The largest first. Without ordinary traffic to compare with, only crawlers are known."""
    pages = during.pages
    least = max(_LEAST_REQUESTS, total(pages) * _NOTABLE_SHARE)
    if total(pages) < least:
        return []
    named = _by_crawler(during.requests)
    before = _by_crawler(usually.requests) if usually and named else {}
    found = []
    for crawler, own in named.items():
        usual = total(before.get(crawler, ())) / usually.seconds if usually else 0
        is_stranger = usually is not None and any(x.client not in _LOCAL for x in own)
        is_bot = is_stranger or crawler.purpose not in _OF_ANY_PROGRAM
        if is_bot and total(own) >= max(least, usual * during.seconds * RISE):
            found.append(_sender("crawler", own, usually, crawler))
    if usually:
        agents = {x.agent for own in named.values() for x in own}
        rest = [x for x in during.requests if x.agent not in agents]
        found += _unnamed(Stretch(rest, during.seconds), usually, least)
    return sorted(found, key=lambda x: -x.requests)


def sent_by(found: Sequence[Sender], requests: Requests) -> list[LoggedRequest]:
    """Those that can be told by a name or an address."""
    names = {x.name for x in found if x.name}
    addresses = {address.encode() for x in found if not x.name for address in x.addresses}
    named = _by_crawler(requests).items() if names else ()
    own = [x for crawler, each in named if crawler.name in names for x in each]
    return own + [x for x in requests if x.client in addresses]


def _by_crawler(requests: Requests) -> dict[Crawler, list[LoggedRequest]]:
    agents = Counter(x.agent for x in requests).most_common(_MOST_AGENTS)
    known = {agent: x for agent, _ in agents if agent and (x := crawler_of(agent))}
    found = defaultdict(list)
    for each in requests if known else ():
        if each.agent in known:
            found[known[each.agent]].append(each)
    return found


def _address(request: LoggedRequest) -> bytes | None:
    if request.forwarded in (None, b"-", b""):
        return request.client
    return (request.forwarded or b"").partition(b",")[0]


def _regulars(usually: Stretch) -> set[bytes | None]:
    counts = Counter(map(_address, usually.requests))
    least = max(2, len(usually.requests) * _REGULAR_SHARE)
    return {None, *_LOCAL, *(address for address, count in counts.items() if count >= least)}


def _unnamed(during: Stretch, usually: Stretch, least: float) -> Iterator[Sender]:
    by_address = defaultdict(list)
    for each in during.requests:
        by_address[_address(each)].append(each)
    regulars = _regulars(usually)
    heavy = {
        address
        for address, own in by_address.items()
        if total(own) >= least / 2 and address not in regulars and not fetches_files(own)
    }
    if heavy:
        yield _sender("addresses", [x for address in heavy for x in by_address[address]], usually)
    # Ordinary visitors go on meanwhile. They are the addresses that also fetch files.
    bare = [
        own
        for address, own in by_address.items()
        if address not in heavy and address not in regulars and all(x.page.dynamic for x in own)
    ]
    pages = [x for own in bare for x in own]
    rest = total([x for x in during.pages if _address(x) not in heavy])
    usual = total(usually.pages) / usually.seconds * during.seconds
    if len(bare) < _SWARM_ADDRESSES or total(pages) < max(rest / 2, usual * (RISE - 1)):
        return
    # A sample splits a visitor's page from its files, so look at the totals too.
    others = [x for x in during.requests if _address(x) not in heavy]
    usual_files = (total(usually.requests) / usually.seconds * during.seconds) - usual
    served = total([x for x in others if x.page.dynamic and x.status == b"200"]) - usual
    if total(others) - rest - usual_files * 1.5 > max(_LEAST_SERVED, served * _FILES_PER_PAGE):
        return
    lacks_files = fetches_files(usually.requests) and served >= _LEAST_SERVED
    if lacks_files + is_spread(pages) + is_unreferred(pages) >= 2:  # Any one has innocent causes.
        yield Sender("swarm", round(total(pages)), len(bare))


def fetches_files(requests: Requests) -> bool:
    """For each page that it was given: an error page has no images."""
    files = sum(not x.page.dynamic for x in requests)
    served = sum(x.page.dynamic and not x.failed for x in requests)
    return files > max(1, served) * _FILES_PER_PAGE


def are_visitors(during: Stretch) -> bool:
    """Many addresses that fetch a page's files, or that a link sent to a few pages."""
    many = len(set(map(_address, during.requests))) >= _SWARM_ADDRESSES / 2
    pages = during.pages
    linked = any(x.referer for x in pages) and not (is_unreferred(pages) or is_spread(pages))
    return many and (fetches_files(during.requests) or linked)


def _sender(
    kind: str, own: Requests, usually: Stretch | None, crawler: Crawler = _NAMELESS
) -> Sender:
    counts = Counter(map(_address, own))
    counts.pop(None, None)
    # Apache's own rules see the proxy's address, not a forwarded one.
    direct = {x.client for x in own if _address(x) == x.client}
    safe = direct - _regulars(usually) if usually and len(counts) <= _MOST_ADDRESSES else set()
    addresses = (_valid(x) for x, _ in counts.most_common() if x in safe and x)
    return Sender(kind, round(total(own)), len(counts), *crawler, tuple(filter(None, addresses)))


def _valid(address: bytes) -> str:
    try:
        return "" if b"%" in address else str(ipaddress.ip_address(address.decode("ascii")))
    except ValueError:
        return ""
