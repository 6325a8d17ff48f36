"""Asks the server before and after a change, and compares its answers."""

from __future__ import annotations

import hashlib
import http.client
import socket
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from tuner import __version__
from tuner.apply.checks.memory_room import AT_ONCE, MemoryRoom
from tuner.apply.checks.requests import Request, Survey
from tuner.apply.model import Coverage, FailingUrl
from tuner.apply.services.addresses import family_of
from tuner.host.tls import unverified

ANSWER_S = 10
BODY_BYTES = 65536
# A backend may need a moment after a reload, so an answer counts as changed only on the last try.
PAUSES_S = (0.0, 0.5, 1.5)
_REFUSED = (401, 403)
# A cached page would hide a broken application, and what tuner is given is for no visitor.
_UNCACHED = {"Cache-Control": "no-cache, no-store"}


class Answer(NamedTuple):
    status: int
    location: Optional[str]  # Of a redirect, without its query, which often holds a session.
    body: Optional[str]  # The hash of a file's first bytes.
    media_type: Optional[str]  # A script that is sent instead of run has another.


Answers = Mapping[Request, Answer]


@dataclass(frozen=True)
class Baseline:
    """How the server answered before the change."""

    answers: Answers = field(default_factory=dict)  # Those to compare.
    failing: Mapping[Request, Optional[int]] = field(default_factory=dict)  # None: no answer.
    unsteady: tuple[Request, ...] = ()


def baseline(requests: Sequence[Request], room: MemoryRoom) -> Baseline:
    """Asks twice, and keeps only what the two answers agree on."""
    first = _ask_all(requests, room, or_fail=True)
    second = _ask_all(first, room, or_fail=True)
    answers, unsteady = {}, []
    failing: dict[Request, int | None] = {}
    for request in requests:
        one, other = first.get(request), second.get(request)
        if one is None or other is None or max(one.status, other.status) >= 500:
            failing[request] = max(one.status, other.status) if one and other else None
            # A broken .htaccess file keeps its directory's files from being served.
            if one and one == other and request.is_file:
                answers[request] = one
        elif one.status != other.status:
            unsteady.append(request)
        elif not _is_a_refused_script(request, one):
            agreed = (x if x == y else None for x, y in zip(one[1:], other[1:]))
            answers[request] = Answer(one.status, *agreed)
    return Baseline(answers, failing, tuple(unsteady))


def _is_a_refused_script(request: Request, answer: Answer) -> bool:
    """One that tuner chose. It is not asked again: a faulty change could let it run."""
    chosen = request.is_script and not request.is_given and request.path != "/"
    return chosen and answer.status in _REFUSED


def changed_answers(before: Answers, room: MemoryRoom, *, exact: bool = True) -> list[str]:
    """Unless `exact`, only a page that has stopped working counts."""
    waiting = dict(before)
    now: Answers = {}
    for pause_s in PAUSES_S:
        time.sleep(pause_s if waiting else 0)
        now = _ask_all(waiting, room)
        waiting = {x: old for x, old in waiting.items() if _change(old, now.get(x), exact)}
    return [f"{x} {_change(old, now.get(x), exact)}" for x, old in waiting.items()]


def coverage(survey: Survey, before: Baseline, logs: Sequence[str], room: MemoryRoom) -> Coverage:
    """What the comparison could show, and what not. Asks the failing URLs once more."""
    now = _ask_all(before.failing, room)
    compared = [x for x in before.answers if x not in before.failing]
    dynamic = [x for x in compared if x.is_script and before.answers[x].status // 100 == 2]
    # A site's plain port may only redirect to its TLS port.
    unproven = {
        (place.host, place.path): str(place)
        for place in survey.scripted
        if not any(x.host == place.host and x.path.startswith(place.path) for x in dynamic)
    }
    return Coverage(
        urls=tuple(map(str, compared)),
        dynamic_urls=tuple(map(str, dynamic)),
        error_logs=tuple(logs),
        failing=tuple(
            FailingUrl(str(x), status, now[x].status if x in now else None)
            for x, status in before.failing.items()
        ),
        unsteady_urls=tuple(map(str, before.unsteady)),
        without_dynamic_page=tuple(unproven.values()),
        omitted=survey.omitted,
    )


def fetch(
    request: Request,
    more: Mapping[str, str] = _UNCACHED,
    method: str = "GET",
    most_bytes: int = BODY_BYTES,
) -> tuple[http.client.HTTPResponse, bytes] | None:
    connection = http.client.HTTPConnection(request.host, request.port)
    try:
        with closing(connection):
            connection.sock = socket.socket(family_of(request.address))
            connection.sock.settimeout(ANSWER_S)
            connection.sock.connect((request.address, request.port))
            if request.tls:
                # The peer is this machine's own Apache, and its certificate is not in question.
                connection.sock = unverified(connection.sock, request.host)
            headers = {"Host": str(request).split("/")[2], "User-Agent": f"tuner/{__version__}"}
            headers |= {"Connection": "close", **more}
            connection.request(method, request.path, headers=headers)
            with connection.getresponse() as response:
                return response, response.read(most_bytes) if request.is_file else b""
    except (OSError, ValueError, http.client.HTTPException):
        return None


def _ask_all(
    requests: Iterable[Request], room: MemoryRoom, *, or_fail: bool = False
) -> dict[Request, Answer]:
    # So that a hung server costs one wait, not hundreds. A hung script says nothing of the files.
    silent: set[tuple[str, int, bool]] = set()

    def ask(request: Request) -> Answer | None:
        port = (request.address, request.port, request.is_script)
        with room.for_a_request(or_fail=or_fail):
            asked_at = time.monotonic()
            fetched = None if port in silent else fetch(request)
        if fetched is None:
            if time.monotonic() - asked_at >= ANSWER_S:
                silent.add(port)
            return None
        response, body = fetched
        digest = hashlib.sha256(body).hexdigest() if response.status == 200 else None
        media_type = response.getheader("Content-Type", "").split(";")[0] if digest else None
        location = response.getheader("Location", "").split("?")[0]
        return Answer(response.status, location, digest, media_type)

    asked = list(requests)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return {x: answer for x, answer in zip(asked, pool.map(ask, asked)) if answer}


def _change(old: Answer, new: Answer | None, exact: bool) -> str:
    if new is None:
        return f"gave {old.status} and now gives no answer"
    if new.status >= 400 and old.status >= 500:
        return ""
    if new.status != old.status and (exact or new.status >= 500 > old.status):
        return f"gave {old.status} and now gives {new.status}"
    if exact and old.location not in (None, new.location):
        return f"led to {old.location} and now leads to {new.location}"
    if exact and old.media_type not in (None, new.media_type):
        return f"gave {old.media_type or 'no type'} and now gives {new.media_type or 'no type'}"
    return "now gives other content" if exact and old.body not in (None, new.body) else ""
