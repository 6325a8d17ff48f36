"""What the cache would gain, by the access log."""

from __future__ import annotations

from typing import NamedTuple

from tuner.diagnosis.peak import CPU, DATABASE, MEMORY
from tuner.rules.base import Context

FEWEST_PAGES = 100
# What is left of a view's cost when its page comes from the cache: TLS, and the page's files.
LEFT_SHARE = 0.1
GAIN_TO_OFFER = 1.3
_NO_LIMIT_MENDS = (CPU, DATABASE, MEMORY)


class CacheGain(NamedTuple):
    pages: int  # The logged requests for the application.
    hit_share: float
    is_limited: bool  # By something that no worker limit mends.

    @property
    def factor(self) -> float:
        return 1 / (1 - self.hit_share * (1 - LEFT_SHARE)) if self.is_limited else 1.0

    @property
    def is_called_for(self) -> bool:
        return self.pages >= FEWEST_PAGES and self.factor >= GAIN_TO_OFFER


def estimated_gain(ctx: Context) -> CacheGain | None:
    """At the peak, if its lines were read. None without a log that shows whole requests."""
    logs = ctx.facts.evidence.logs
    traffic = logs and (logs.peak_traffic or logs.traffic)
    if not (traffic and traffic.repeats and traffic.repeats.pages):
        return None
    repeats, bottleneck = traffic.repeats, ctx.demand.observed.bottleneck
    # A plan that runs into the CPU at once mends nothing either.
    soon = ctx.prediction and ctx.prediction.next_bottleneck in _NO_LIMIT_MENDS
    is_limited = bottleneck in _NO_LIMIT_MENDS or (bottleneck and soon and ctx.gain < GAIN_TO_OFFER)
    hits = repeats.hits_within(ctx.profile.cached_page_s)
    return CacheGain(repeats.pages, hits / repeats.pages, bool(is_limited))
