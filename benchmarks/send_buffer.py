"""What a cap on send buffers costs one fast client that is 100 ms away, with sendfile on event."""

from __future__ import annotations

import statistics
import sys

from benchmarks import distant
from benchmarks.results import Result, Target, spread
from tests.support.sandbox import Sandbox
from tuner.rules.apache.workers.downloads import DISTANT_RTT_MS, capped_mbit_s

SECONDS = 5
CAPS_KIB = (0, 8, 16, 64, 256)


def mbit_s(cap_kib: int) -> float:
    with Sandbox("event") as box:
        box.run("truncate", "--size", "10G", "/var/www/html/large.iso")
        settings = f"EnableSendfile On\nSendBufferSize {cap_kib << 10}\n"
        box.write("/etc/apache2/conf-enabled/cap.conf", settings)
        box.start()
        command = (sys.executable, "-I", distant.__file__, DISTANT_RTT_MS, SECONDS, "/large.iso")
        return float(box.run(*command).stdout)


def run(repeats: int) -> Result:
    rounds = [[mbit_s(cap) for cap in CAPS_KIB] for _ in range(repeats)]
    rows, targets = [], []
    for cap, rates in zip(CAPS_KIB, zip(*rounds)):
        if not cap:
            rows.append(["none", spread(rates, 1), ""])
            continue
        low = capped_mbit_s(cap << 10, DISTANT_RTT_MS)
        rows.append([f"{cap} KiB", spread(rates, 1), f"{low:.2g}"])
        median = statistics.median(rates)
        targets.append(Target(f"{cap} KiB: over the least that tuner says", median / low, ">=", 1))
    return Result(["SendBufferSize", "Mbit/s", "The least, as tuner says"], rows, targets)
