"""Asks the server before and after a change, and compares its answers."""

from __future__ import annotations

import hashlib
import http.client
import socket
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple, Optional

from tuner import __version__
from tuner.apply.addresses import family_of
from tuner.apply.requests import Request
from tuner.host.tls import unverified

ANSWER_S = 10
AT_ONCE = 4
BODY_BYTES = 65536
# A backend may need a moment after a reload, so an answer counts as changed only on the last try.
PAUSES_S = (0.0, 0.5, 1.5)
_BACKEND_DOWN = (502, 503, 504)


class Answer(NamedTuple):
    status: int
    location: Optional[str]  # Of a redirect, without its query, which often holds a session.
    body: Optional[str]  # The hash of a file's first bytes.


Answers = Mapping[Request, Answer]


def baseline(requests: Iterable[Request]) -> dict[Request, Answer]:
    """Asks twice, and keeps only what the two answers agree on."""
    first = _ask_all(dict.fromkeys(requests))
    return {
        request: Answer(
            again.status,
            again.location if again.location == first[request].location else None,
            again.body if again.body == first[request].body else None,
        )
        for request, again in _ask_all(first).items()
        if again.status == first[request].status and again.status not in _BACKEND_DOWN
    }


def changed_answers(before: Answers, *, exact: bool = True) -> list[str]:
    """Unless `exact`, only a page that has stopped working counts."""
    waiting = dict(before)
    now: Answers = {}
    for pause_s in PAUSES_S:
        time.sleep(pause_s if waiting else 0)
        now = _ask_all(waiting)
        waiting = {x: old for x, old in waiting.items() if _change(old, now.get(x), exact)}
    return [f"{x} {_change(old, now.get(x), exact)}" for x, old in waiting.items()]


def fetch(request: Request) -> tuple[http.client.HTTPResponse, bytes] | None:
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
            connection.request("GET", request.path, headers={**headers, "Connection": "close"})
            with connection.getresponse() as response:
                return response, response.read(BODY_BYTES) if request.is_file else b""
    except (OSError, ValueError, http.client.HTTPException):
        return None


def _ask_all(requests: Iterable[Request]) -> dict[Request, Answer]:
    silent: set[tuple[str, int]] = set()  # So that a hung server costs one wait, not hundreds.

    def ask(request: Request) -> Answer | None:
        port, asked_at = (request.address, request.port), time.monotonic()
        fetched = None if port in silent else fetch(request)
        if fetched is None:
            if time.monotonic() - asked_at >= ANSWER_S:
                silent.add(port)
            return None
        response, body = fetched
        digest = hashlib.sha256(body).hexdigest() if response.status == 200 else None
        return Answer(response.status, response.getheader("Location", "").split("?")[0], digest)

    asked = list(requests)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return {x: answer for x, answer in zip(asked, pool.map(ask, asked)) if answer}


def _change(old: Answer, new: Answer | None, exact: bool) -> str:
    if new is None:
        return f"gave {old.status} and now gives no answer"
    if new.status != old.status and (exact or new.status >= 500 > old.status):
        return f"gave {old.status} and now gives {new.status}"
    if exact and old.location not in (None, new.location):
        return f"led to {old.location} and now leads to {new.location}"
    return "now gives other content" if exact and old.body not in (None, new.body) else ""
