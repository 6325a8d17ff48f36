"""h2load, read through its log of requests.

Its own report has no percentiles, and never comes if a client reconnects as the time runs out.
"""

from __future__ import annotations

from collections import Counter

from tuner.bench.generators.base import Generator, Job, Measured
from tuner.model.bench import Load


class H2load(Generator):
    """It starts its clock once connected."""

    name = "h2load"
    reconnects = False
    reports_when_interrupted = False

    def refusal(self, load: Load) -> str | None:
        closing = load.http_version == "2" and not load.keep_alive
        return "HTTP/2 always keeps its connections open" if closing else None

    def arguments(self, job: Job) -> list[str]:
        load, target = job.load, job.target
        headers = [(":authority", target.host_header), *target.headers]
        if not load.keep_alive:
            headers.append(("Connection", "close"))
        first = target.urls[0]
        address = f"[{target.address}]" if ":" in target.address else target.address
        return [
            "--npn-list=h2" if load.http_version == "2" else "--h1",
            *("--clients", str(load.concurrency), "--threads", str(job.threads)),
            *("--duration", f"{load.duration_s * 1000:.0f}ms", "--log-file", job.files[0]),
            f"--connect-to={address}:{first.port}",
            *(f"--header={name}: {value}" for name, value in headers),
            *(url.text() for url in target.urls),
        ]

    def read(self, job: Job, output: str) -> Measured | None:
        if "starting benchmark" not in output:
            return None
        took: Counter[int] = Counter()
        bad_statuses = broken = 0
        with open(job.files[0], "rb") as log:
            for line in log:
                _, status, us, *_ = line.split()
                if int(status) <= 0:
                    broken += 1
                else:
                    took[int(us)] += 1
                    bad_statuses += not status.startswith(b"2")
        latencies = [(us / 1000, count) for us, count in took.items()]
        return Measured(job.load.duration_s, latencies, sum(took.values()), bad_statuses, broken)
