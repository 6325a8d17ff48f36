"""Repeated trials at rising concurrency."""

from __future__ import annotations

import http.client
import socket
from collections.abc import Callable
from dataclasses import replace

from tuner.bench.model import Sweep, Trial, TrialsAtConcurrency, without_secrets
from tuner.bench.target import LoadTarget, LoadUrl
from tuner.host.base import encode
from tuner.host.tls import unverified
from tuner.model.bench import Load
from tuner.model.errors import InputError

# With this share failing, more clients would only hurt the server, and tell nothing new.
OVERLOADED = 0.1


def run_sweep(load: Load, sweep: Sweep, run: Callable[[Load, bool], Trial]) -> list[Trial]:
    """Each round visits every level, so that drift falls on all alike.

    `run(load, counts)` makes one trial; `counts` is false for a warm-up.
    """
    trials = []
    ceiling = max(sweep.concurrencies)
    for round_number in range(sweep.trials):
        for concurrency in sorted(set(sweep.concurrencies)):
            if concurrency > ceiling:
                break
            level = replace(load, concurrency=concurrency)
            if sweep.warm_up_s:
                run(replace(level, duration_s=sweep.warm_up_s), False)
            trials.append(run(level, True))
            if (
                not round_number
                and TrialsAtConcurrency(concurrency, (trials[-1],)).failed_share > OVERLOADED
            ):
                ceiling = concurrency
    return trials


def check_answers(target: LoadTarget, timeout_s: float) -> None:
    """One request to each URL: a dead server or a redirect is not worth a sweep."""
    for url in target.urls:
        shown = without_secrets(url.text())
        try:
            status, location = _ask(target, url, timeout_s)
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "strerror", None) or "no HTTP answer in time"
            raise InputError(f"{shown} does not answer: {cause}") from None
        if 300 <= status < 400:
            where = f" to {without_secrets(location)[:200]}" if location else ""
            raise InputError(f"{shown} redirects ({status}){where}; give the final URL instead")


def _ask(target: LoadTarget, url: LoadUrl, timeout_s: float) -> tuple[int, str | None]:
    headers = [("Host", target.host_header), *target.headers, ("Connection", "close")]
    head = "".join(f"{name}: {value}\r\n" for name, value in headers)
    server = socket.create_connection((target.address, url.port), timeout_s)
    if url.scheme == "https":
        server = unverified(server, url.host)
    with server, http.client.HTTPResponse(server) as response:
        server.sendall(encode(f"GET {url.path} HTTP/1.1\r\n{head}\r\n"))
        response.begin()
        return response.status, response.getheader("Location")
