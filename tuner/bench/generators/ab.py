"""ApacheBench: one thread, one URL, HTTP/1.0."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path

from tuner.bench.generators.base import Generator, GeneratorJob, GeneratorOutput
from tuner.model.bench import Load

MAX_CONCURRENCY = 20_000  # ab's own limit.
# A timed run ends at 50,000 requests unless told more. One thread never reaches this rate.
UNREACHED_PER_S = 200_000
MAX_REQUESTS = 50_000_000
REQUEST_BYTES = 32  # Reserved for each at the start. Linux refuses more than the machine has.
WHOLE_MS = 100  # From here on, times rounded to a millisecond are exact enough.


class Ab(Generator):
    name = "ab"
    threaded = False

    def refusal(self, load: Load) -> str | None:
        if len(load.urls) > 1:
            return "ab loads one URL at a time; install wrk or h2load"
        if load.concurrency > MAX_CONCURRENCY:
            return f"ab opens at most {MAX_CONCURRENCY:,} connections"
        return super().refusal(load)

    def protocol(self, load: Load) -> str:
        return "1.0"

    def arguments(self, job: GeneratorJob) -> list[str]:
        load, target = job.load, job.target
        limit_s = math.ceil(load.duration_s) + 1
        host = target.host_header
        if target.urls[0].scheme == "https":  # ab gives all of it as the name in the handshake.
            host = re.sub(r":\d+$", "", host)
        headers = [("Host", host), *target.headers]
        return [
            *("-q", "-r", "-c", str(load.concurrency), "-t", str(limit_s), "-s", str(limit_s)),
            *("-n", str(min(limit_s * UNREACHED_PER_S, _most_requests()))),
            *("-e", job.files[0], "-g", job.files[1]),
            *(["-k"] if load.keep_alive else []),
            *(word for name, value in headers for word in ("-H", f"{name}: {value}")),
            target.urls[0].text(target.address),
        ]

    def read(self, job: GeneratorJob, output: str) -> GeneratorOutput | None:
        figures = dict(re.findall(r"(\w[\w -]*): +([\d.]+)", output))
        if "Complete requests" not in figures:
            refused = re.search(r"Connection re(fused|set)|aborted after", output)
            return GeneratorOutput(job.load.duration_s, [], 0, 0, 1) if refused else None
        complete = int(figures["Complete requests"])
        # ab counts a status at the headers, even of an answer that the time limit then cuts off.
        bad_statuses = min(complete, int(figures.get("Non-2xx responses", 0)))
        dropped = complete
        if int(figures["Total transferred"]):
            sizes = (int(figures.get(name, 0)) for name in ("Document Length", "HTML transferred"))
            odd = int(figures.get("Length", 0))
            dropped = cut_short(complete - bad_statuses, odd - bad_statuses, *sizes)
        # One reset can count as a receive error, an exception and a wrong length.
        errors = max(int(figures.get(kind, 0)) for kind in ("Receive", "Exceptions"))
        unconnected = re.search(r"\(Connect: (\d+)", output)
        broken = max(dropped, errors) + (int(unconnected[1]) if unconnected else 0)
        duration_s = float(figures["Time taken for tests"])
        latencies = _latencies(job, complete) if complete > dropped else []
        return GeneratorOutput(duration_s, latencies, complete - dropped, bad_statuses, broken)


def _most_requests() -> int:
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(MAX_REQUESTS, memory_bytes // 2 // REQUEST_BYTES)


def cut_short(complete: int, odd: int, page_bytes: float, received_bytes: float) -> int:
    """ab calls a connection closed without an answer complete, though of an `odd` length.

    So is a page that varies, which is no failure. The bytes received tell the two apart.
    """
    if odd <= 0 or not page_bytes:
        return 0
    return odd if complete - received_bytes / page_bytes > odd / 2 else 0


def _latencies(job: GeneratorJob, complete: int) -> list[tuple[float, int]]:
    """One file has every request, in whole milliseconds; the other each percent, exactly."""
    with open(job.files[1]) as rows:
        next(rows, None)
        slow = [ms for row in rows if (ms := int(row.split("\t")[4])) >= WHOLE_MS]
    latencies: list[tuple[float, int]] = [(ms, 1) for ms in slow]
    counted = 0
    for percent, ms in re.findall(r"^(\d+),([\d.]+)$", Path(job.files[0]).read_text(), re.M):
        upto = min(math.ceil(complete * int(percent) / 100), complete - len(slow))
        if upto > counted:
            latencies.append((min(float(ms), WHOLE_MS), upto - counted))
            counted = upto
    return latencies
