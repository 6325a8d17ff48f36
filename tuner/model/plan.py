"""The one set of changes that `recommend`, `diff`, `generate` and `apply` share."""

from __future__ import annotations

from dataclasses import dataclass

from tuner.model.change import Change, Target
from tuner.model.finding import Finding, RuleInfo, Severity, Unchecked


@dataclass(frozen=True)
class Decision:
    """A change with its value settled."""

    change: Change
    value: str | None  # None where the line is removed.

    @property
    def target(self) -> Target:
        return self.change.target


@dataclass(frozen=True)
class Item:
    """A finding, and what became of its changes."""

    rule: RuleInfo
    finding: Finding
    decisions: tuple[Decision, ...] = ()
    planned: bool = False  # False for a risky finding without --risky: shown, but not made.
    overruled: str = ""  # Why its changes were dropped.

    @property
    def severity(self) -> Severity:
        return self.finding.severity or self.rule.severity


@dataclass(frozen=True)
class Conflict:
    """Rules that cannot both have their way. The setting stays as it is."""

    target: Target
    rules: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    items: tuple[Item, ...] = ()  # Worst first.
    conflicts: tuple[Conflict, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    skipped: tuple[Unchecked, ...] = ()
    crashed: tuple[Unchecked, ...] = ()

    @property
    def decisions(self) -> tuple[Decision, ...]:
        """Each planned change, once."""
        planned = (item.decisions for item in self.items if item.planned)
        return tuple({each.target: each for group in planned for each in group}.values())


@dataclass(frozen=True)
class Step:
    """One thing to do, once the files are in place, for the changes to take effect."""

    title: str
    commands: tuple[tuple[str, ...], ...]  # Empty where this host offers none.
    outage: bool = False
