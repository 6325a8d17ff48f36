"""What holds the server back, according to the evidence."""

from __future__ import annotations

from dataclasses import dataclass

from tuner.model.units import rounded_text

NOTABLE_GAIN = 1.1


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
    lacks_traffic: bool = False  # It says that there was too little to find a limit.


@dataclass(frozen=True)
class Prediction:
    """Estimated requests a second at a peak like the one that was seen."""

    current_per_s: float
    recommended_per_s: float  # It ranks findings. People are shown its range: the next two.
    low_per_s: float
    high_per_s: float
    most_per_s: float  # With the plan, and with more clients.
    next_bottleneck: str  # What runs out there.
    is_lower_bound: bool = False  # The plan also saves CPU time, which these figures leave out.

    @property
    def gain(self) -> float:
        return self.recommended_per_s / self.current_per_s

    @property
    def may_reach_the_limit(self) -> bool:
        """With the clients of the peak that was seen."""
        return self.most_per_s < self.high_per_s

    @property
    def range_text(self) -> str:
        low, high = rounded_text(self.low_per_s), rounded_text(self.high_per_s)
        if self.is_lower_bound:
            return f"at least {low}"
        is_sure = self.low_per_s > self.current_per_s
        return f"between {low} and {high}" if is_sure else f"at most {high}"
