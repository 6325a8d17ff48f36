"""Load from ab, inside a sandbox."""

from __future__ import annotations

import re
from dataclasses import dataclass

from tests.support.programs import require
from tests.support.sandbox import Sandbox

NEVER_REACHED = 1_000_000  # Without -n, ab ends a timed run at 50,000 requests.


@dataclass(frozen=True)
class Load:
    requests_per_s: float
    failed: int
    oom_kills: int


def drive(box: Sandbox, url_path: str, *, body_bytes: int, clients: int, duration_s: int) -> Load:
    """Only whole answers count as served: ab also calls a dropped connection "complete"."""
    kills_before = box.oom_kills()
    options = ["-q", "-r", "-c", clients, "-t", duration_s, "-n", NEVER_REACHED]
    report = box.run(require("ab"), *options, f"http://127.0.0.1{url_path}").stdout
    figures = dict(re.findall(r"^([\w -]+): +([\d.]+)", report, re.MULTILINE))
    complete, errors = int(figures["Complete requests"]), int(figures.get("Non-2xx responses", 0))
    served = max(0, min(complete - errors, int(figures["HTML transferred"]) // body_bytes))
    return Load(
        requests_per_s=served / float(figures["Time taken for tests"]),
        failed=max(complete - served, int(figures["Failed requests"])),
        oom_kills=box.oom_kills() - kills_before,
    )
