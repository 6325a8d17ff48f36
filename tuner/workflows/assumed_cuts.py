"""What is left of a plan when nothing may be lowered on the strength of an assumed size."""

from __future__ import annotations

from dataclasses import replace

from tuner.model.advice import Advice
from tuner.model.budget import Basis, Budget
from tuner.model.unknown import known
from tuner.workflows.advise import plan_within


def without_assumed_cuts(advice: Advice) -> Advice:
    """Leaves out each cut that rests on an assumed size, and all that counted on its memory.

    What counted on it shows when the rules are asked again, with those limits as they are now.
    """
    plan, budget = advice.plan, known(advice.budget)
    if budget is None or not any(x.planned and x.finding.lowers_on_assumption for x in plan.items):
        return advice
    still = {(x.target, x.value) for x in plan_within(advice, _uncut(budget)).decisions}
    items = tuple(
        replace(item, planned=False)
        if item.finding.lowers_on_assumption
        or any((x.target, x.value) not in still for x in item.decisions)
        else item
        for item in plan.items
    )
    return replace(advice, plan=replace(plan, items=items))


def _uncut(budget: Budget) -> Budget:
    held = [
        each
        for each in budget.allocations
        if each.workers < each.consumer.current
        and each.consumer.worker_bytes.basis is Basis.ASSUMED
        and not each.consumer.pinned
    ]
    full = {key for each in held for key in each.consumer.limits}
    allocations = []
    for each in budget.allocations:
        consumer = each.consumer
        if not consumer.pinned and not full.isdisjoint(consumer.limits):
            workers = consumer.current if each in held else min(each.workers, consumer.current)
            each = replace(each, workers=workers, ceiling=min(each.ceiling, workers))
        allocations.append(each)
    return replace(budget, allocations=tuple(allocations))
