"""The variables of the Ansible role: a plan as data. Its tasks are in templates/role."""

from __future__ import annotations

import hashlib
import posixpath
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.patch import FileChange, Patch
from tuner.model.plan import Action, Effect, Step
from tuner.model.unknown import known
from tuner.subsystems.activation import owner_of, testing_servers
from tuner.subsystems.base import Applied, RunningSystem

HEADER = "# Made by `tuner generate`, which replaces this whole role each time.\n"
_SERVER_ACTIONS = (Action.RELOAD, Action.RESTART, Action.RELOAD_FPM, Action.RESTART_FPM)

Values = dict[str, Any]


class _FromTheHost(str):
    """Written as `!unsafe`, which Ansible never templates."""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """ansible-lint wants lists indented."""
        super().increase_indent(flow, False)


_Dumper.add_representer(
    _FromTheHost, lambda dumper, text: dumper.represent_scalar("!unsafe", str(text), style='"')
)


def source_name(index: int, file: FileChange) -> str:
    """Under the role's files/. Ansible installs it under the same base name."""
    return f"{index}/{posixpath.basename(file.path)}"


def role_variables(facts: Facts, patch: Patch, steps: Sequence[Step], pid_file: str | None) -> str:
    # A new file goes first: it does nothing until something includes it.
    files = sorted(enumerate(patch.files), key=lambda x: x[1].before is not None)
    commands = {step: list(_commands(step, facts, patch, pid_file)) for step in steps}
    values = {
        "tuner_files": [_file(*each) for each in files],
        "tuner_planned_tests": [list(map(_word, x)) for x in _tests(facts, patch)],
        "tuner_needs_test": any(step.action in _SERVER_ACTIONS for step in steps),
        "tuner_steps": [each for step in steps for each in commands[step]],
        "tuner_outage": any(step.outage and commands[step] for step in steps),
        "tuner_by_hand": [_FromTheHost(step.title) for step in steps if not commands[step]],
    }
    text = yaml.dump(values, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=120)
    return HEADER + text


def _file(index: int, file: FileChange) -> Values:
    before = None if file.before is None else hashlib.sha256(file.before).hexdigest()
    return {
        "path": _word(file.path),
        "source": _word(source_name(index, file)),
        "backup": _word(f"{posixpath.basename(file.path)}.{(before or 'none')[:12]}"),
        "before": before,
        "after": hashlib.sha256(file.after).hexdigest(),
    }


def _word(text: str) -> _FromTheHost:
    if "$" in text or not text.isprintable():  # Its modules expand variables in paths and words.
        raise InputError(f"Ansible would not take {text!r} as it is; use `tuner apply`")
    return _FromTheHost(text)


def _tests(facts: Facts, patch: Patch) -> Iterator[Sequence[str]]:
    if not facts.apache.layout.test_command:
        return
    yield facts.apache.layout.test_command
    servers = testing_servers([Effect.of(x) for x in patch.decisions], facts)
    for fpm in facts.fpms:
        if fpm.binary and fpm.name in servers:
            yield fpm.binary, "--test", "-y", fpm.main_file


def _commands(step: Step, facts: Facts, patch: Patch, pid_file: str | None) -> Iterator[Values]:
    """Nothing where the step is left to the operator."""
    commands = step.commands
    if commands and commands[0][0] == "kill":  # A process id is another's by the time this runs.
        fpm = next(each for each in facts.fpms if each.name == step.subject)
        path = known(fpm.settings["pid"].effective) if "pid" in fpm.settings else None
        commands = (("pkill", "-USR2", "-F", path),) if path and path.startswith("/") else ()
    stop = facts.apache.layout.stop_command
    if stop in commands and not pid_file:  # A start that came too early would do nothing.
        return
    for command in commands:
        waiting = {"until_gone": _word(pid_file)} if pid_file and command == stop else {}
        yield {
            "title": _FromTheHost(step.title),
            "argv": list(map(_word, command)),
            "recovery": [
                list(map(_word, x)) for x in _recovery(step, command, commands[-1], patch)
            ],
            **waiting,
            **_kernel_value(step, command),
            **({"caution": _FromTheHost(step.caution)} if step.caution else {}),
        }


def _kernel_value(step: Step, command: Sequence[str]) -> Values:
    """What the role reads before the command, so that it can restore it."""
    if step.action is Action.SYSCTL:
        key, _, value = command[-1].partition("=")
        return {"sysctl": {"key": _word(key), "value": _word(value)}}
    return {"mount": _word(step.subject)} if step.action is Action.REMOUNT else {}


def _recovery(
    step: Step, command: Sequence[str], last: Sequence[str], patch: Patch
) -> Iterator[Sequence[str]]:
    """What follows a command once the old files are back, whether or not its server still runs."""
    owner = owner_of(step)
    if owner and step.action in (Action.DAEMON_RELOAD, Action.COMMAND):
        effects = [Effect.of(x) for x in patch.decisions if x.target.kind == owner.kind]
        back = owner.undo(step, Applied(effects, {}), RunningSystem())
        yield from back.commands if back else ()
    elif step.action in _SERVER_ACTIONS and command[0] == "systemctl":
        yield "systemctl", "reset-failed", command[-1]  # It refuses a unit that failed too often.
        yield "systemctl", "restart" if step.outage else "reload-or-restart", command[-1]
    elif step.action in _SERVER_ACTIONS:
        yield last
