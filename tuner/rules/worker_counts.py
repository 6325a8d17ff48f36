"""Worker counts and memory as the plan leaves them, for rules that depend on them."""

from __future__ import annotations

from tuner.model.budget import Allocation, Budget, Limit
from tuner.model.unknown import known, need
from tuner.pools.fpm_routes import PoolUse
from tuner.rules.base import Context
from tuner.sizing.limits import GIVEN, MACHINE


def allocations(ctx: Context) -> dict[str, Allocation]:
    """By key, for rules that look up hundreds of pools."""
    budget = known(ctx.budget)
    return {each.consumer.key: each for each in budget.allocations} if budget else {}


def pool_children(use: PoolUse, allocation: Allocation | None) -> int:
    return allocation.workers if allocation else need(use.pool.setting("pm.max_children").number)


def machine(budget: Budget) -> Limit | None:
    """The memory that all the site's services share."""
    whole = (limit for limit in budget.limits if limit.key in (MACHINE, GIVEN))
    return min(whole, key=lambda limit: limit.total_bytes.value, default=None)
