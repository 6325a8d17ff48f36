"""Tries the page cache's guards out on the live sites.

Each trial sends an Origin of its own. That is part of the cache's key, so a trial starts with
nothing stored, and no visitor is ever given what tuner asked for.
"""

from __future__ import annotations

import re
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from http.client import HTTPResponse

from tuner.apply.checks.health import fetch
from tuner.apply.checks.requests import MISSING, Request, front_pages
from tuner.host.base import Host
from tuner.httpd.semantics.page_cache import CHECK_HEADER, MOST_PAGE_BYTES, STORE, cached_sites
from tuner.model.facts import Facts
from tuner.model.unknown import known

# A visitor may hold the lock, and the store is emptied just after a reload.
PAUSES_S = (0, 0, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1, 1)
MOST_SITES = 20  # They all include the same lines.

Headers = Mapping[str, str]

_GOING_ROUND: dict[str, Headers] = {
    "an unknown cookie": {"Cookie": "tuner-check=1"},
    "an unknown cookie beside a harmless one": {"Cookie": "_ga=1; tuner-check=1"},
    "an Authorization header": {"Authorization": "Tuner check"},
    "an unknown header": {"X-Tuner-Unknown": "check"},
}
_NOT_KEPT = {"cookie": "sets a cookie", "private": "is private"}


def broken_guards(
    host: Host, facts: Facts, asked: Sequence[Request], say: Callable[[str], None]
) -> list[str]:
    """`asked` are the requests that are safe to make."""
    if not any(f"/{STORE};" in x.title for x in known(host.processes()) or ()):
        return ["the sweeper that bounds the page cache is not running"]
    fronts = front_pages(facts.servers, ())
    sites = [fronts[x][0] for x in cached_sites(facts.servers) if x in fronts]
    failures: list[str] = []
    for front in sites[:MOST_SITES]:
        own = [x for x in asked if (x.host, x.port) == (front.host, front.port)]
        pages = [x for x in own if x.is_script or x.path == "/"]
        answers = {page: _Trial(page).ask() for page in pages}
        kept = [page for page, answer in answers.items() if answer and _may_be_kept(answer)]
        if not kept:
            why = next((f"{x.path} {_why_not_kept(y)}" for x, y in answers.items()), "")
            say(f"No page of {front} was kept, so its guards were not tried{why and ': '}{why}.")
        elif broken := [f"the page cache {x}" for x in _faults(kept[0], kept[1:])]:
            failures += broken
        else:
            say(f"The page cache serves {kept[0]}, and its guards hold.")
    return failures


class _Trial:
    def __init__(self, page: Request) -> None:
        self._page = page
        self._origin = f"https://{secrets.token_hex(8)}.invalid"

    def ask(
        self, headers: Headers | None = None, page: Request | None = None, method: str = "GET"
    ) -> HTTPResponse | None:
        # Apache keeps a page only if the client takes all of it.
        request = replace(page or self._page, is_file=True)
        headers = {"Origin": self._origin, **(headers or {})}
        fetched = fetch(request, headers, method, MOST_PAGE_BYTES)
        return fetched[0] if fetched and len(fetched[1]) < MOST_PAGE_BYTES else None

    def fill(self, headers: Headers | None = None) -> bool:
        """Whether the page now comes from the cache."""
        for pause_s in PAUSES_S:
            time.sleep(pause_s)
            if _is_hit(self.ask(headers)):
                return True
        return False


def _faults(page: Request, others: Sequence[Request]) -> Iterator[str]:
    trial = _Trial(page)
    if not trial.fill():
        yield f"keeps nothing of {page}: Apache's user may be unable to write its store"
        return
    for what, headers in _GOING_ROUND.items():
        if _is_hit(trial.ask(headers)):
            yield f"gave {page} to a request with {what}"
        personal = _Trial(page)
        personal.ask(headers)
        if _is_hit(personal.ask()):
            yield f"kept the answer to a request for {page} with {what}"
    if _is_hit(trial.ask(method="OPTIONS")):
        yield f"answered another method than GET for {page}"
    refused = {CHECK_HEADER: "deny"}
    uncached = trial.ask({**refused, "Cache-Control": "no-store"})
    if _is_hit(trial.ask(refused)) and (uncached is None or uncached.status != 200):
        yield f"served {page} past an access rule"
    yield from _mixed_up(trial, page, others)
    for word, what in _NOT_KEPT.items():
        marked = _Trial(page)
        marked.ask({CHECK_HEADER: word})
        if _is_hit(marked.ask()):
            yield f"kept a response for {page} that {what}"
    varying = _Trial(page)
    if varying.fill({CHECK_HEADER: "vary"}) and _is_hit(varying.ask()):
        yield f"ignored Vary for {page}"


def _mixed_up(trial: _Trial, page: Request, others: Sequence[Request]) -> Iterator[str]:
    """None of these has been asked for in this trial, so none can be a hit."""
    query = "&" if "?" in page.path else "?"
    paths = (f"{page.path}{query}tuner-check", f"/{MISSING}/", *(x.path for x in others))
    for path in paths:
        if _is_hit(trial.ask(page=replace(page, path=path))):
            yield f"gave another page's entry for {replace(page, path=path)}"
    # The final dot leads to the same site: on another, this path could be any script.
    if _is_hit(trial.ask({"Host": f"{page.host}."})):
        yield f"gave {page} for another host"
    if _is_hit(trial.ask({"X-Forwarded-Proto": "http" if page.tls else "https"})):
        yield f"gave {page} for another scheme"


def _is_hit(answer: HTTPResponse | None) -> bool:
    return answer is not None and answer.getheader("X-Cache", "").startswith(("HIT", "REVALIDATE"))


def _may_be_kept(answer: HTTPResponse) -> bool:
    return not _why_not_kept(answer)


def _why_not_kept(answer: HTTPResponse | None) -> str:
    if answer is None:
        return "gives no answer, or too large a one"
    if answer.status != 200:
        return f"gives {answer.status}"
    if answer.getheader("Set-Cookie"):
        return "sets a cookie"
    if re.search("private|no-store", answer.getheader("Cache-Control", ""), re.I):
        return "is not for a shared cache"
    if "*" in answer.getheader("Vary", ""):
        return "varies by everything"
    return "" if answer.getheader("X-Cache") else "is a plain file, or goes round the cache"
