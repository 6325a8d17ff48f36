"""The share of a pool that one of several sites may have."""

from __future__ import annotations

from tuner.model.budget import APACHE, Allocation, Budget
from tuner.sizing.consumers import TENANT_SHARE


def share_of(workers: int) -> int:
    return max(1, int(workers * TENANT_SHARE))


def site_workers(budget: Budget, allocation: Allocation, limit: int) -> int:
    """For the site that has reached its own `limit`. It stays there without proof of a need."""
    consumer, front = allocation.consumer, budget.allocation(APACHE)
    if not (consumer.is_proven and consumer.need and front):
        return limit
    return max(limit, min(consumer.need.value, share_of(min(allocation.fitting, front.workers))))
