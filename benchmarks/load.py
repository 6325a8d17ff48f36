"""Load inside a sandbox, from ab or from our own clients."""

from __future__ import annotations

import json
import re
import sys
import time
from dataclasses import dataclass

from benchmarks import clients
from tests.support.programs import require
from tests.support.sandbox import Sandbox

NEVER_REACHED = 1_000_000  # Without -n, ab ends a timed run at 50,000 requests.


@dataclass(frozen=True)
class Load:
    rate: float  # Good answers a second.
    p99_ms: float
    failed: int
    extra: float = 0  # The scenario's own figure.


def ab(
    box: Sandbox, path: str, *, body_bytes: int, count: int, seconds: int, keep_alive: bool = False
) -> Load:
    """Only whole answers count as served: ab also calls a dropped connection "complete"."""
    options = ["-q", "-r", "-c", count, "-t", seconds, "-n", NEVER_REACHED, *["-k"] * keep_alive]
    report = box.run(require("ab"), *options, "-e", "/run/ab.csv", f"http://127.0.0.1{path}").stdout
    figures = dict(re.findall(r"^([\w -]+): +([\d.]+)", report, re.MULTILINE))
    complete, errors = int(figures["Complete requests"]), int(figures.get("Non-2xx responses", 0))
    served = max(0, min(complete - errors, int(figures["HTML transferred"]) // body_bytes))
    row = 99 if complete > 50 else 100  # With so few, ab reads past its array for the 99th.
    p99 = re.search(rf"^{row},([\d.]+)", box.read("/run/ab.csv"), re.M) if complete > 1 else None
    return Load(
        rate=served / float(figures["Time taken for tests"]),
        p99_ms=float(p99[1]) if p99 else seconds * 1000,
        failed=max(complete - served, int(figures["Failed requests"])),
    )


def own_clients(box: Sandbox, *args: object) -> Load:
    """The arguments are those of `benchmarks.clients`."""
    return Load(**json.loads(box.run(sys.executable, "-I", clients.__file__, *args).stdout))


def drain(box: Sandbox, most_s: float) -> None:
    """An overloaded server still works on the requests that the last run left behind."""
    held = ("ss", "-Htn", "state", "established", "state", "close-wait", "sport = :80")
    deadline = time.monotonic() + most_s
    while box.run(*held).stdout and time.monotonic() < deadline:
        time.sleep(0.1)
