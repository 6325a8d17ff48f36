"""The plan as a plain Ansible role, for teams that apply everything their own way."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tuner.export.role.variables import HEADER, role_variables, source_name
from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.plan import Action, Step
from tuner.patch.proposal import Proposal
from tuner.probe.apache.tls_keys import key_with_a_prompt
from tuner.resources import data_directory

ROLE, PLAYBOOK = "roles/tuner", "tuner.yml"
_VARIABLES = "vars/main.yml"


def write_role(proposal: Proposal, out: str) -> list[str]:
    """Returns the paths written, relative to `out`."""
    facts, patch, templates = proposal.subject.facts, proposal.patch, data_directory("templates")
    fixed = templates / "role"
    files = {
        _VARIABLES: role_variables(facts, patch, _steps(proposal), _pid_file(facts)).encode(),
        **{str(x.relative_to(fixed)): x.read_bytes() for x in sorted(fixed.rglob("*.yml"))},
        **{f"files/{source_name(index, x)}": x.after for index, x in enumerate(patch.files)},
        **{name: text.encode("utf-8", "surrogateescape") for name, text in patch.snippets.items()},
    }
    role, playbook = Path(out, ROLE), Path(out, PLAYBOOK)
    written = [f"{ROLE}/{name}" for name in files]
    try:
        _remove_earlier_run(role)
        role.mkdir(mode=0o700, parents=True)  # A configuration file may hold passwords.
        for name, data in files.items():
            (role / name).parent.mkdir(parents=True, exist_ok=True)
            (role / name).touch(mode=0o600)  # So that a copy of it is private too.
            (role / name).write_bytes(data)
        if not os.path.lexists(playbook):  # One that is there may name the user's own hosts.
            shutil.copyfile(templates / "role-playbook.yml", playbook)
            written.append(PLAYBOOK)
    except OSError as error:
        raise InputError(f"cannot write: {error.strerror}", error.filename or out) from None
    return written


def _steps(proposal: Proposal) -> Sequence[Step]:
    """Where a person must type a passphrase, a stop would leave Apache down."""
    host, servers = proposal.subject.host, proposal.subject.facts.servers
    key = host and key_with_a_prompt(host, servers)
    return [
        replace(step, title=f"{step.title}. It asks for the passphrase of {key}", commands=())
        if key and step.action is Action.RESTART
        else step
        for step in proposal.steps
    ]


def _remove_earlier_run(role: Path) -> None:
    if not os.path.lexists(role):
        return
    variables = role / _VARIABLES
    ours = variables.is_file() and variables.read_bytes().startswith(HEADER.encode())
    if role.is_symlink() or not ours:
        raise InputError("tuner did not make this; move it, or choose another --out", str(role))
    shutil.rmtree(role)


def _pid_file(facts: Facts) -> str | None:
    servers = facts.servers
    return next((servers.path(line.text) for line in servers.main.own("pidfile")[-1:]), None)
