"""What holds the server back, according to the evidence."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnosis:
    # "accept-queue", "workers", "keep-alive", "php-fpm", "database", "cpu", "memory",
    # "descriptors" or "application". None without evidence, and on a healthy host.
    bottleneck: str | None
    sentence: str  # Names the limit and the evidence for it. The report opens with it.
    confidence: str  # "high", "medium", "low", or "none" without evidence.
    basis: str = ""  # What was looked at: "the last 2 h of the access log, a 5 min recording".
