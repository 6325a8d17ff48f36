"""Load inside a sandbox, from ab or from our own clients."""

from __future__ import annotations

import json
import re
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from benchmarks import browsers, clients
from tests.support.namespace import succeeded
from tests.support.programs import require
from tests.support.sandbox import Sandbox

NEVER_REACHED = 1_000_000  # Without -n, ab ends a timed run at 50,000 requests.


@dataclass(frozen=True)
class Load:
    rate: float  # Good answers a second.
    p99_ms: float
    failed: int
    extra: float = 0  # The scenario's own figure.
    page_ms: float = 0  # For a browser, the median time to fetch a page and its files.
    oom_kills: int = 0


def ab(
    box: Sandbox,
    path: str,
    *,
    body_bytes: int,
    count: float,
    seconds: int,
    keep_alive: bool = False,
    host: str = "127.0.0.1",
) -> Load:
    """Only whole answers count as served: ab also calls a dropped connection "complete"."""
    options = ["-q", "-r", "-c", max(1, round(count)), "-t", seconds, "-n", NEVER_REACHED]
    percentiles = f"/run/ab-{host}.csv"
    options += ["-H", f"Host: {host}", "-e", percentiles, *["-k"] * keep_alive]
    done = box.run(require("ab"), *options, f"http://127.0.0.1{path}", check=False)
    if "The timeout specified has expired" in done.stdout + done.stderr:  # Nothing came back.
        return Load(rate=0, p99_ms=seconds * 1000, failed=0)
    report = succeeded(done).stdout
    figures = dict(re.findall(r"^([\w -]+): +([\d.]+)", report, re.MULTILINE))
    complete, errors = int(figures["Complete requests"]), int(figures.get("Non-2xx responses", 0))
    served = max(0, min(complete - errors, int(figures["HTML transferred"]) // body_bytes))
    row = 99 if complete > 50 else 100  # With so few, ab reads past its array for the 99th.
    p99 = re.search(rf"^{row},([\d.]+)", box.read(percentiles), re.M) if complete > 1 else None
    return Load(
        rate=served / float(figures["Time taken for tests"]),
        p99_ms=float(p99[1]) if p99 else seconds * 1000,
        failed=max(complete - served, int(figures["Failed requests"])),
    )


def ab_on_each(
    box: Sandbox, hosts: Sequence[str], path: str, body_bytes: int, count: float, seconds: int
) -> Load:
    """The clients are shared among the virtual hosts. The p99 is the worst host's."""

    def one(host: str) -> Load:
        each = count / len(hosts)
        return ab(box, path, body_bytes=body_bytes, count=each, seconds=seconds, host=host)

    with ThreadPoolExecutor(len(hosts)) as pool:
        loads = list(pool.map(one, hosts))
    return Load(
        sum(x.rate for x in loads), max(x.p99_ms for x in loads), sum(x.failed for x in loads)
    )


def browse(box: Sandbox, *args: object) -> Load:
    """The arguments are those of `benchmarks.browsers`."""
    return Load(**json.loads(box.run(sys.executable, "-I", browsers.__file__, *args).stdout))


def own_clients(box: Sandbox, *args: object) -> Load:
    """The arguments are those of `benchmarks.clients`."""
    return Load(**json.loads(box.run(sys.executable, "-I", clients.__file__, *args).stdout))


def drain(box: Sandbox, most_s: float) -> None:
    """An overloaded server still works on the requests that the last run left behind."""
    ports = "( sport = :80 or sport = :443 )"
    held = ("ss", "-Htn", "state", "established", "state", "close-wait", ports)
    deadline = time.monotonic() + most_s
    while box.run(*held).stdout and time.monotonic() < deadline:
        time.sleep(0.2)
