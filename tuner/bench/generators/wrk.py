"""wrk, steered by a script."""

from __future__ import annotations

import math
import re
from pathlib import Path

from tuner.bench.generators.base import Generator, GeneratorJob, GeneratorOutput
from tuner.host.base import encode

# wrk times no answer slower than its timeout, and reserves 8 MB for each second of that, which a
# small machine refuses. So past this, an answer is recorded as taking as long as the timeout.
TIMED_S = 30

# wrk pads its histogram: a request that took n times the mean interval also counts as one of
# n-1, n-2, ... 2 intervals. That gives percentiles unlike any other tool's, so `done` takes the
# padding out again. It reads the histogram directly, as wrk's accessor takes quadratic time.
_SCRIPT = """
local turn = 0
function wrk.resolve(host, service) wrk.addrs = wrk.lookup(address, service) end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
function done(summary, latency)
  local ffi, errors = require("ffi"), summary.errors
  ffi.cdef("typedef struct { uint64_t count, limit, min, max, data[1]; } histogram;")
  local all = ffi.cast("histogram **", latency)[0]
  assert(tonumber(all.max) == latency.max, "this version of wrk is not supported")
  local interval = math.huge
  if tonumber(all.count) > summary.requests - errors.timeout then
    interval = math.floor(summary.duration / math.floor(summary.requests / connections))
  end
  local longest = latency.max
  for us = 0, longest do
    local count = tonumber(all.data[us])
    if count > 0 and us > interval and us + interval <= longest then
      count = count - tonumber(all.data[us + interval])
    end
    if count > 0 then io.write(string.format("took %d %d\\n", us, count)) end
  end
  io.write(string.format("took %d %d\\n", tonumber(all.limit), errors.timeout))
  io.write(string.format("total %d %d %d %d\\n", summary.duration, summary.requests,
    errors.status, errors.connect + errors.read + errors.write))
end
"""


class Wrk(Generator):
    """It counts a redirect as a success, and starts its clock once connected."""

    name = "wrk"

    def arguments(self, job: GeneratorJob) -> list[str]:
        load, target = job.load, job.target
        headers = [("Host", target.host_header), *target.headers]
        if not load.keep_alive:
            headers.append(("Connection", "close"))
        head = "".join(f"{name}: {value}\r\n" for name, value in headers)
        requests = ", ".join(_lua(f"GET {url.path} HTTP/1.1\r\n{head}\r\n") for url in target.urls)
        Path(job.files[0]).write_text(
            f"local address, connections = {_lua(target.address)}, {load.concurrency}\n"
            f"local requests = {{{requests}}}{_SCRIPT}"
        )
        first, limit_s = target.urls[0], math.ceil(load.duration_s) + 1
        timed_s = min(limit_s, max(TIMED_S, math.ceil(load.timeout_s)))
        return [
            *("--connections", str(load.concurrency), "--threads", str(job.threads)),
            *("--duration", f"{limit_s}s", "--timeout", f"{timed_s + 1}s"),
            *("--script", job.files[0], f"{first.scheme}://{first.authority(target.name)}/"),
        ]

    def read(self, job: GeneratorJob, output: str) -> GeneratorOutput | None:
        total = re.search(r"^total (\d+) (\d+) (\d+) (\d+)$", output, re.MULTILINE)
        if not total:
            return None
        duration_us, answers, bad_statuses, broken = map(int, total.groups())
        took = re.findall(r"^took (\d+) (\d+)$", output, re.MULTILINE)
        latencies = [(int(us) / 1000, int(count)) for us, count in took if int(count)]
        return GeneratorOutput(duration_us / 1e6, latencies, answers, bad_statuses, broken)


def _lua(text: str) -> str:
    return '"' + "".join(f"\\{byte:03d}" for byte in encode(text)) + '"'
