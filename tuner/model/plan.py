"""The one set of changes that `recommend`, `diff`, `generate` and `apply` share."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field
from enum import Enum
from typing import Optional

from tuner.model.change import Activation, Change, Target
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
class PlannedFinding:
    """A finding, and what became of its changes."""

    rule: RuleInfo
    finding: Finding
    decisions: tuple[Decision, ...] = ()
    planned: bool = False  # False for a risky finding without --risky: shown, but not made.
    overruled: str = ""  # Why its changes were dropped.
    command: tuple[str, ...] = ()  # For a remedy that is only offered: what shows its changes.
    waits_for_a_restart: bool = False  # Minor, and left out because nothing else stops Apache.

    @property
    def severity(self) -> Severity:
        return self.finding.severity or self.rule.severity

    @property
    def is_possible(self) -> bool:
        """Nothing stands in its way, or its command names the remedy that clears the way."""
        return not self.finding.obstacle or bool(self.command and self.finding.needs_remedy)

    @property
    def is_minor(self) -> bool:
        return self.finding.minor and self.severity is Severity.INFO

    @property
    def needs_risky(self) -> bool:
        """Whether --risky would bring its changes into the plan."""
        return bool(self.decisions) and not (self.planned or self.waits_for_a_restart)


@dataclass(frozen=True)
class Conflict:
    """Rules that cannot both have their way. The setting stays as it is."""

    target: Target
    rules: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    """Every rule's findings, merged."""

    items: tuple[PlannedFinding, ...] = ()  # Worst first.
    conflicts: tuple[Conflict, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    skipped: tuple[Unchecked, ...] = ()
    crashed: tuple[Unchecked, ...] = ()
    refused: tuple[Unchecked, ...] = ()  # Remedies that were named, and cannot be made.

    @property
    def decisions(self) -> tuple[Decision, ...]:
        """Each planned change, once."""
        planned = (item.decisions for item in self.items if item.planned)
        return tuple({each.target: each for group in planned for each in group}.values())


@dataclass(frozen=True)
class Effect:
    """What a decision means to the running system. Saved plans and the journal hold these."""

    kind: str
    name: str
    scope: str
    was: Optional[str]
    value: Optional[str]
    activate: Activation

    @classmethod
    def of(cls, decision: Decision) -> Effect:
        target, change = decision.target, decision.change
        return cls(
            target.kind, target.name, target.scope, change.was, decision.value, change.activate
        )


class Action(str, Enum):
    SYSCTL = "sysctl"
    REMOUNT = "remount"
    DAEMON_RELOAD = "daemon-reload"
    RELOAD_FPM = "reload-php-fpm"
    RESTART_FPM = "restart-php-fpm"
    START_FPM = "start-php-fpm"
    STOP_FPM = "stop-php-fpm"
    RELOAD = "reload"
    RESTART = "restart"
    RECORDER = "recorder"
    COMMAND = "command"  # Any other of a subsystem's own, run as it is written.


@dataclass(frozen=True)
class Step:
    """One thing to do, once the files are in place, for the changes to take effect."""

    title: str
    commands: tuple[tuple[str, ...], ...]  # Empty where it is left to the operator.
    action: Action
    subject: str = ""  # The PHP-FPM service or the mount point.
    caution: str = field(default="", compare=False)  # For whoever runs the commands without tuner.
    line: str = field(default="", compare=False)  # To paste, where the bare commands are unsafe.
    kind: str = field(default="", compare=False)  # The subsystem whose own step it is.

    @property
    def shell_lines(self) -> list[str]:
        """What is printed for a person to paste."""
        return [self.line] if self.line else [shlex.join(command) for command in self.commands]

    @property
    def outage(self) -> bool:
        return self.action in (Action.RESTART, Action.RESTART_FPM)
