"""A value that a variable supplies stays the variable's: the advice is a new value for it."""

from __future__ import annotations

from dataclasses import replace

from tuner.model.facts import Facts
from tuner.model.plan import Decision, Plan


def for_variables(plan: Plan, facts: Facts) -> Plan:
    if not facts.variables:
        return plan
    items = (
        replace(item, decisions=tuple(_for_variable(x, facts) for x in item.decisions))
        for item in plan.items
    )
    return replace(plan, items=tuple(items))


def _for_variable(decision: Decision, facts: Facts) -> Decision:
    change, value = decision.change, decision.value
    origin = change.current.origin
    variable = facts.variables.get(str(origin)) if origin and not origin.via else None
    if not variable or value is None or "${" in value or value == change.current.value:
        return decision
    at = variable.set_at
    where = f"at {facts.place(at)}" if at else "in the server's environment"
    how = (
        f"set {variable.name}={value} {where}"
        if variable.is_whole
        else f"change {variable.name} {where}, so that {change.target.name} becomes {value}"
    )
    return replace(decision, change=replace(change, by_hand=how, variable=variable.name))
