"""What `tuner watch` writes to a pipe: one line a sample."""

from __future__ import annotations

import time

from tuner.model.evidence import Sample
from tuner.model.text import printable


def sample_line(sample: Sample | None, bottleneck: str | None) -> str:
    if sample is None:
        return f"{clock(time.time())} down"
    apache = sample.apache
    long_lived = {name: getattr(sample, name) for name in ("tunnels", "streams", "unanswered")}
    pools = (
        f"{printable(key)}={pool.busy}/{pool.limit}+{pool.queued}"
        for key, pool in sample.pools.items()
    )
    return " ".join(
        (
            clock(sample.at + sample.length_s),
            f"workers={apache.busy}/{apache.limit}",
            f"keep-alive={apache.keep_alive}",
            *(f"{name}={count}" for name, count in long_lived.items() if count),
            f"queue={apache.queued}/{sample.backlog}",
            f"dropped={sample.dropped}",
            *pools,
            f"cpu={sample.server_cpus:.2f}/{sample.cpus:g}",
            f"memory={sample.memory_share:.0%}",
            f"limit={bottleneck or 'none'}",
        )
    )


def clock(at: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(at))
