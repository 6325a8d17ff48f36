"""What `apply` and `rollback` need before they change anything: a yes, and the right to."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar, cast

from tuner.apply.model import (
    ApplyError,
    ApplyOptions,
    ApplyOutcome,
    ApplyResult,
    FileRecord,
    Preview,
    Services,
)
from tuner.apply.services.activation import may_set_sysctl
from tuner.apply.storage.files import obstacles
from tuner.apply.storage.journal import Journal
from tuner.apply.storage.tree import WritableTree
from tuner.apply.transaction import explained
from tuner.model.errors import InputError
from tuner.model.plan import Action, Step

F = TypeVar("F", bound=Callable[..., ApplyOutcome])


class Operator(Protocol):
    def show(self, preview: Preview) -> None: ...

    def say(self, text: str) -> None:
        """Never raises: the terminal may be gone in the middle of a change."""

    def confirm(self, question: str) -> bool | None:
        """None where there is nobody to ask."""


def guarded(workflow: F) -> F:
    """A transaction handles its own failures, so whatever gets here came before any change."""

    @functools.wraps(workflow)
    def wrapper(*args: Any) -> ApplyOutcome:
        try:
            return workflow(*args)
        except (ApplyError, OSError) as error:
            remedy = "; run as root" if isinstance(error, PermissionError) and os.geteuid() else ""
            return ApplyOutcome(ApplyResult.REFUSED, error=explained(error) + remedy)

    return cast(F, wrapper)


def ask(operator: Operator, apply_options: ApplyOptions, question: str, *, outage: bool) -> None:
    if not apply_options.yes:
        answer = operator.confirm(question)
        if answer is None:
            more = " and --allow-restart" if outage and not apply_options.allow_restart else ""
            raise InputError(f"nothing was changed: without a terminal, this needs --yes{more}")
        if not answer:
            raise ApplyError("you answered no")
    if outage and not apply_options.allow_restart:
        answer = (
            None
            if apply_options.yes
            else operator.confirm("The stop and start is an outage. Go on?")
        )
        if answer is None:
            raise InputError(
                "nothing was changed: this needs a stop and start, which is an outage. Add"
                " --allow-restart, or --no-activate to write the files only"
            )
        if not answer:
            raise ApplyError("you answered no")


def denied(
    tree: WritableTree,
    journal: Journal,
    records: Sequence[FileRecord],
    steps: Sequence[Step],
    services: Services,
) -> str:
    """What this user may not do of all that is needed, or nothing."""
    remedy = "; run as root" if os.geteuid() else ""
    for path in obstacles(tree, records):
        return f"no permission to write {path}{remedy}"
    if not journal.is_writable():
        place = journal.shown(journal.directory)
        return f"no permission to write {place}{remedy}{', or' if remedy else ';'} give --state-dir"
    for what in _denied_steps(steps, services):
        return f"no permission to {what}{remedy or '; --no-activate writes the files only'}"
    return ""


def _denied_steps(steps: Sequence[Step], services: Services) -> Iterator[str]:
    owners = {fpm.name: fpm.uid for fpm in services.fpms}
    for step in steps:
        if step.action is Action.SYSCTL:
            keys = (command[-1].partition("=")[0] for command in step.commands)
            yield from (f"set {x}" for x in keys if not may_set_sysctl(x))
        elif os.geteuid():
            apache = step.action in (Action.RELOAD, Action.RESTART) and services.apache
            if (apache.uid if apache else owners.get(step.subject)) != os.geteuid():
                yield step.title[0].lower() + step.title[1:]
