"""What becomes of a remedy's findings: an offer, a part of the plan, or a refusal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.model.finding import Finding, RuleInfo, Severity, Unchecked
from tuner.model.plan import PlannedFinding

GAIN_TO_WARN = 1.5


def remedy_item(rule: RuleInfo, found: Finding, named: Sequence[str]) -> PlannedFinding:
    severity = found.severity or (Severity.WARNING if found.gain >= GAIN_TO_WARN else None)
    found = replace(found, risky=True, severity=severity)
    if rule.id in named:
        return PlannedFinding(rule, found, planned=True)
    first = ("--with", found.needs_remedy) * bool(found.needs_remedy)
    command = ("tuner", "diff", "--patch", *first, "--with", rule.id)
    return PlannedFinding(rule, replace(found, changes=()), command=command)


def refusals(
    items: Sequence[PlannedFinding], unchecked: Sequence[Unchecked], named: Sequence[str]
) -> tuple[Unchecked, ...]:
    def reasons(rule_id: str) -> Iterator[str]:
        own = [x for x in items if x.rule.id == rule_id]
        yield from filter(None, (x.finding.obstacle or x.overruled for x in own))
        if not any(x.finding.changes for x in own):
            yield from (x.reason for x in unchecked if x.rule == rule_id)

    joined = {name: "; ".join(dict.fromkeys(reasons(name))) for name in named}
    return tuple(Unchecked(name, reason) for name, reason in joined.items() if reason)


def without_refused(item: PlannedFinding, refused: Sequence[Unchecked]) -> PlannedFinding:
    """A remedy's findings stand or fall together."""
    if not any(item.rule.id == each.rule for each in refused) or item.overruled:
        return item
    return replace(item, finding=replace(item.finding, changes=()), planned=False)
