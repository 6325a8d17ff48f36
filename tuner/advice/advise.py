"""From facts to a plan."""

from __future__ import annotations

from dataclasses import replace

from tuner.advice.merge import make_plan
from tuner.advice.plan_results import plan_results, undone_plan
from tuner.advice.profiles import load_profile, shipped_profile
from tuner.advice.variables import for_variables
from tuner.advice.workload import pick_profile
from tuner.diagnosis.diagnosis import diagnose, slow_member
from tuner.model.advice import Advice
from tuner.model.applied import NOTHING_APPLIED, JournalFacts
from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.move import Move
from tuner.model.options import Options
from tuner.model.profile import Profile
from tuner.model.unknown import Unknown, known
from tuner.rules.base import Context
from tuner.rules.catalogue import find_remedy, find_rule
from tuner.rules.engine import review
from tuner.rules.remedies.sites import check_sites
from tuner.sizing.demand import Demand
from tuner.sizing.limits import capacity
from tuner.sizing.memory import make_budget
from tuner.sizing.prediction import predict, with_savings


def check_options(options: Options) -> Profile | None:
    """Refuse a misspelt rule or profile before the host is read. Returns the profile asked for."""
    for rule_id in (*options.only, *options.skip):
        find_rule(rule_id)
    for rule_id in options.remedies:
        find_remedy(rule_id)
        if rule_id in options.skip:
            raise InputError(f"{rule_id} is named by both --with and --skip")
    if options.sites and not options.remedies:
        raise InputError("--site needs --with: it picks the sites that a remedy covers")
    if options.profile is None:
        return None
    profile = load_profile(options.profile)
    for rule_id in profile.skip:
        find_rule(rule_id, options.profile)
    return profile


def advise(
    facts: Facts,
    options: Options,
    applied: JournalFacts = NOTHING_APPLIED,
    move: Move | None = None,
) -> Advice:
    check_sites(facts.servers, options.sites)
    room = capacity(facts, options)
    profile, reason = check_options(options), "chosen with --profile"
    if profile is None:
        name, reason = pick_profile(facts, room)
        profile = shipped_profile(name)
    demand = Demand(facts, options, profile, known(room.cpus))
    if options.profile is None and demand.observed.downloads:
        profile, reason = _for_downloads(profile, reason)
        demand = replace(demand, profile=profile)
    budget = make_budget(demand)
    # A log shows how much slower a member is, but not how quick the others are.
    prediction = (
        None if isinstance(budget, Unknown) or slow_member(facts) else predict(demand, budget)
    )
    context = Context(facts, options, profile, demand, budget, prediction, applied.drifts)
    context = _after(move, context) if move else context
    plan = make_plan(
        review(context), risky=options.risky, remedies=options.remedies, only=options.only
    )
    plan = for_variables(plan, facts)
    prediction = with_savings(prediction, plan)
    diagnosis = diagnose(facts, demand.observed, known(budget))
    advice = Advice(facts, options, profile, reason, room, budget, plan, diagnosis, (), prediction)
    advice = replace(advice, afterwards=next(plan_results(applied.plans, advice), None))
    advice = replace(advice, undone=undone_plan(applied.plans, advice))
    prediction = prediction if context.prediction else None  # A move has none.
    return replace(advice, budget=context.budget, prediction=prediction, move=move)


def _after(move: Move, context: Context) -> Context:
    """Every rule then sees the host as the move leaves it, so one plan sizes both servers."""
    if move.after is None:
        return replace(context, move=move)
    from tuner.sizing.moved import MovedDemand

    old, options = context.demand, context.options
    if options.only:
        options = replace(options, only=(*options.only, "mpm-sizing", "mpm-clamped", "fpm-sizing"))
    demand = MovedDemand(move.after, options, old.profile, old.cpus, old, move.pool)
    return Context(move.after, options, old.profile, demand, make_budget(demand), move=move)


def demand_of(advice: Advice) -> Demand:
    """What the advice was sized for."""
    return Demand(advice.facts, advice.options, advice.profile, known(advice.capacity.cpus))


def _for_downloads(profile: Profile, reason: str) -> tuple[Profile, str]:
    """Slow downloads replace a profile that nothing in the configuration called for."""
    if profile.name not in ("general", "small-vm"):
        return profile, reason
    return shipped_profile("static-mirror"), "workers were seen sending large files to slow clients"
