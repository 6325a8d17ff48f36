"""What these rules share: worker counts as the plan leaves them, and changes made by hand."""

from __future__ import annotations

from tuner.budget.limits import GIVEN, MACHINE
from tuner.model.budget import Allocation, Budget, Limit
from tuner.model.change import Activation, Change, Exactly, Target
from tuner.model.setting import Setting
from tuner.model.unknown import known, need
from tuner.pools.fpm_routes import PoolUse
from tuner.rules.base import Context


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


def by_hand(kind: str, current: Setting, value: object, where: str, scope: str = "") -> Change:
    """A change to a program that tuner does not test and reload. `where` says how to make it."""
    target = Target(kind, current.name, scope)
    return Change(target, Exactly(str(value)), current, "", Activation.NONE, by_hand=where)
