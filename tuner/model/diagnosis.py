"""What holds the server back, according to the evidence."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnosis:
    """What holds the server back, and how sure that is."""

    # "accept-queue", "workers", "keep-alive", "php-fpm", "database", "cpu", "memory",
    # "descriptors" or "application". None without evidence, and on a healthy host.
    bottleneck: str | None
    sentence: str  # Names the limit and the evidence for it. The report opens with it.
    confidence: str  # "high", "medium", "low", or "none" without evidence.
    basis: str = ""  # What was looked at: "the last 2 h of the access log, a 5 min recording".
    is_untried: bool = False  # The sentence says that new limits have not met a peak yet.


@dataclass(frozen=True)
class Prediction:
    """Estimated requests a second at a peak like the one that was seen."""

    current_per_s: float
    recommended_per_s: float
    low_per_s: float  # The range of `recommended_per_s`.
    high_per_s: float
    most_per_s: float  # With the plan, and with more clients.
    next_bottleneck: str  # What runs out there.

    @property
    def gain(self) -> float:
        return self.recommended_per_s / self.current_per_s
