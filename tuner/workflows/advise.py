"""From facts to a plan."""

from __future__ import annotations

from tuner.budget.demand import Demand
from tuner.budget.limits import capacity
from tuner.budget.memory import make_budget
from tuner.budget.workload import pick_profile
from tuner.model.advice import Advice
from tuner.model.facts import Facts
from tuner.model.options import Options
from tuner.model.profile import Profile
from tuner.model.unknown import known
from tuner.plan.merge import make_plan
from tuner.rules.base import Context
from tuner.rules.catalogue import find_rule
from tuner.rules.engine import review
from tuner.workflows.profiles import load_profile


def check_options(options: Options) -> Profile | None:
    """Refuse a misspelt rule or profile before the host is read. Returns the profile asked for."""
    for rule_id in (*options.only, *options.skip):
        find_rule(rule_id)
    if options.profile is None:
        return None
    profile = load_profile(options.profile)
    for rule_id in profile.skip:
        find_rule(rule_id, options.profile)
    return profile


def advise(facts: Facts, options: Options) -> Advice:
    room = capacity(facts, options)
    profile, reason = check_options(options), "chosen with --profile"
    if profile is None:
        name, reason = pick_profile(facts, room)
        profile = load_profile(name)
    demand = Demand(facts, options, profile, known(room.cpus))
    budget = make_budget(demand)
    plan = make_plan(review(Context(facts, options, profile, demand, budget)), risky=options.risky)
    return Advice(facts, options, profile, reason, room, budget, plan)
