"""Settles what several rules ask of one setting."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tuner.advice.remedies import refusals, remedy_item, without_refused
from tuner.model.change import (
    PINNED,
    Activation,
    Added,
    AtLeast,
    AtMost,
    Change,
    Constraint,
    Exactly,
    Removed,
    Target,
)
from tuner.model.finding import RuleResults
from tuner.model.plan import Conflict, Decision, Plan, PlannedFinding
from tuner.model.setting import Setting
from tuner.model.unknown import Unknown

_UNLIMITED = ("infinity", "unlimited")


class _IrreconcilableError(Exception):
    pass


def make_plan(
    review: RuleResults, *, risky: bool, remedies: Sequence[str] = (), only: Sequence[str] = ()
) -> Plan:
    items = sorted(
        (
            remedy_item(rule, found, remedies)
            if rule.is_remedy
            else PlannedFinding(rule, found, planned=risky or not found.risky)
            for rule, found in review.findings
        ),
        key=lambda x: (
            x.severity.rank,
            bool(x.finding.obstacle),
            -x.finding.gain,
            x.finding.risky,
            x.rule.id,
        ),
    )
    plan = _merged(items, review, remedies)
    stopping = [x for x in plan.items if x.planned and _restarts(x)]
    wanted = {
        kind for x in stopping if not x.is_minor or x.rule.id in only for kind in _restarts(x)
    }
    # What is only tidy may share a stop and start, but never causes one.
    if waiting := {id(x.finding) for x in stopping if not _restarts(x) <= wanted}:
        items = [
            replace(x, planned=False, waits_for_a_restart=True) if id(x.finding) in waiting else x
            for x in items
        ]
        return _merged(items, review, remedies)
    return plan


def _restarts(item: PlannedFinding) -> set[str]:
    """The kinds of setting for which tuner would stop a server."""
    changes = (x.change for x in item.decisions if not x.change.by_hand)
    return {x.target.kind for x in changes if x.activate is Activation.RESTART}


def _merged(items: list[PlannedFinding], review: RuleResults, remedies: Sequence[str]) -> Plan:
    conflicts: list[Conflict] = []
    # Dropping a finding frees its other settings, so the rest are merged again.
    while True:
        refused = refusals(items, review.unchecked, remedies)
        items = [without_refused(x, refused) for x in items]
        asked = _by_target(item for item in items if item.planned and not item.overruled)
        decisions, losers = _settle_all(asked, conflicts)
        if not losers:
            break
        items = [replace(x, overruled=losers[id(x)]) if id(x) in losers else x for x in items]
    decided = (_decided(item, decisions) for item in items)
    return Plan(
        # A finding whose changes all hold already has nothing to say.
        tuple(x for x in decided if x.decisions or x.overruled or not x.finding.changes),
        tuple(conflicts),
        review.unchecked,
        review.skipped,
        review.crashed,
        refused,
    )


_Asked = dict[Target, list[tuple[PlannedFinding, Change]]]


def _by_target(items: Iterable[PlannedFinding]) -> _Asked:
    asked: _Asked = defaultdict(list)
    for item in items:
        for change in item.finding.changes:
            asked[change.target].append((item, change))
    return asked


def _settle_all(
    asked: _Asked, conflicts: list[Conflict]
) -> tuple[dict[Target, Decision | None], dict[int, str]]:
    decisions: dict[Target, Decision | None] = {}
    outranked: dict[int, str] = {}
    tied: list[Target] = []
    for target, requests in asked.items():
        try:
            decisions[target] = _settle([change for _, change in requests])
        except _IrreconcilableError:
            top = max(change.priority for _, change in requests)
            winner = "the profile pins" if top == PINNED else "the memory budget sets"
            weaker = [item for item, change in requests if change.priority < top]
            outranked.update({id(item): f"{winner} {target.name}" for item in weaker})
            if not weaker:
                tied.append(target)
    if outranked:  # Without them, a tie may turn out not to be one.
        return decisions, outranked
    losers = {}
    for target in sorted(tied):
        rules = tuple(sorted({item.rule.id for item, _ in asked[target]}))
        conflicts.append(Conflict(target, rules))
        reason = f"{' and '.join(rules)} disagree on {target.name}"
        losers.update({id(item): reason for item, _ in asked[target]})
    return decisions, losers


def _decided(item: PlannedFinding, decisions: dict[Target, Decision | None]) -> PlannedFinding:
    if item.overruled:
        return replace(item, planned=False)
    if item.planned:
        found = [decisions[change.target] for change in item.finding.changes]
    else:
        found = [_settle([change]) for change in item.finding.changes]
    return replace(item, decisions=tuple(filter(None, found)))


def _settle(changes: Sequence[Change]) -> Decision | None:
    """Keep the current value if it suits every rule; else take the nearest that does."""
    constraints = [change.constraint for change in changes]
    exact = {x for x in constraints if not isinstance(x, (AtLeast, AtMost))}
    low = max((x.value for x in constraints if isinstance(x, AtLeast)), default=float("-inf"))
    high = min((x.value for x in constraints if isinstance(x, AtMost)), default=float("inf"))
    if len(exact) > 1 or low > high:
        raise _IrreconcilableError
    wanted: Constraint
    if exact:
        (wanted,) = exact
        value = _exact_value(wanted)
        if len(exact) < len(set(constraints)) and not low <= _number(value) <= high:
            raise _IrreconcilableError
        if isinstance(wanted, Exactly) and _already_is(changes[0].current, wanted.value):
            return None
    else:
        current = _number(changes[0].current.effective)
        if low <= current <= high:
            return None
        wanted = AtMost(int(high)) if current > high or low == float("-inf") else AtLeast(int(low))
        value = str(wanted.value)
    deciding = max((x for x in changes if x.constraint == wanted), key=lambda x: x.priority)
    return Decision(deciding, value)


def _exact_value(constraint: Exactly | Removed | Added) -> str | None:
    if isinstance(constraint, Removed):
        return None
    return constraint.summary if isinstance(constraint, Added) else constraint.value


def _number(text: Unknown | str | None) -> float:
    """Not-a-number satisfies no bound."""
    if not isinstance(text, str):
        return float("nan")
    try:
        return float("inf") if text in _UNLIMITED else float(text)
    except ValueError:
        return float("nan")


def _already_is(current: Setting, value: str) -> bool:
    """Both as written and in effect: a value that httpd clamps is neither here nor there."""
    shown = [x for x in (current.value, current.effective) if x is not None]
    return bool(shown) and all(isinstance(x, str) and x.lower() == value.lower() for x in shown)
