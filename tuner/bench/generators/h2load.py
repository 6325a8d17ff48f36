"""h2load, read through its log of requests.

Its own report has no percentiles, and never comes if a client reconnects as the time runs out.
"""

from __future__ import annotations

import math
import re
import subprocess
from collections import Counter
from functools import cache

from tuner.bench.generators.base import Generator, GeneratorJob, GeneratorOutput
from tuner.model.bench import Load

OLDEST = (1, 41)  # The first with --connect-to.
VERSION_S = 10


class H2load(Generator):
    """It starts its clock once connected."""

    name = "h2load"
    reconnects = False
    reports_when_interrupted = False

    def refusal(self, load: Load) -> str | None:
        if _version(self.path) < OLDEST:
            return "h2load must be 1.41 or newer"
        closing = load.http_version == "2" and not load.keep_alive
        return "HTTP/2 always keeps its connections open" if closing else None

    def arguments(self, job: GeneratorJob) -> list[str]:
        load, target = job.load, job.target
        headers = [(":authority", target.host_header), *target.headers]
        if not load.keep_alive:
            headers.append(("Connection", "close"))
        first = target.urls[0]
        address = f"[{target.address}]" if ":" in target.address else target.address
        return [
            "--npn-list=h2" if load.http_version == "2" else "--h1",
            *("--clients", str(load.concurrency), "--threads", str(job.threads)),
            # Before 1.44 it ignores a unit, and takes whole seconds.
            *("--duration", str(math.ceil(load.duration_s)), "--log-file", job.files[0]),
            f"--connect-to={address}:{first.port}",
            *(f"--header={name}: {value}" for name, value in headers),
            *(url.text(target.name) for url in target.urls),
        ]

    def read(self, job: GeneratorJob, output: str) -> GeneratorOutput | None:
        if "starting benchmark" not in output:
            return None
        took: Counter[int] = Counter()
        bad_statuses = broken = 0
        end_us = math.inf
        with open(job.files[0], "rb") as log:
            for line in log:
                began_us, status, us, *_ = line.split()
                end_us = min(end_us, int(began_us) + job.load.duration_s * 1e6)
                if int(began_us) + int(us) > end_us:
                    continue
                if int(status) <= 0:
                    broken += 1
                else:
                    took[int(us)] += 1
                    bad_statuses += not status.startswith(b"2")
        latencies = [(us / 1000, count) for us, count in took.items()]
        return GeneratorOutput(
            job.load.duration_s, latencies, sum(took.values()), bad_statuses, broken
        )


@cache
def _version(path: str) -> tuple[int, ...]:
    """One that does not say is taken for new enough: running it will show."""
    try:
        said = subprocess.run(
            [path, "--version"], capture_output=True, timeout=VERSION_S, check=False
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return OLDEST
    found = re.search(rb"nghttp2/(\d+)\.(\d+)", said)
    return tuple(map(int, found.groups())) if found else OLDEST
