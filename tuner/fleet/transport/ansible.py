"""Runs a playbook of templates/fleet, and gives each host's result as it arrives."""

from __future__ import annotations

import json
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.fleet.model import Inventory
from tuner.model.errors import InputError
from tuner.resources import data_directory

MOST_REASON_CHARS = 300
_RESULT = "tuner-result "
# 2 is a failed host and 4 an unreachable one, but 4 is also a file that Ansible cannot parse.
_HOST_STATUSES = (0, 2, 4)
# The user's ansible.cfg holds, but for what would hide a result or run another task.
_SETTINGS = {
    "ANSIBLE_STDOUT_CALLBACK": "tuner_lines",
    "ANSIBLE_ANY_ERRORS_FATAL": "false",
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
    "ANSIBLE_RETRY_FILES_ENABLED": "false",
    "ANSIBLE_NO_LOG": "false",
    "ANSIBLE_NOCOLOR": "true",
    "ANSIBLE_FORCE_COLOR": "false",
    "ANSIBLE_RUN_TAGS": "all",
    "ANSIBLE_SSH_RETRIES": "0",  # A retry would run an apply or a rollback twice.
}


@dataclass(frozen=True)
class Reply:
    host: str
    task: str
    status: str  # "ok", "failed" or "unreachable".
    message: Any
    stdout: str
    stderr: str

    @property
    def reason(self) -> str:
        """Why it did not work, in a line."""
        if self.status == "unreachable":
            return f"unreachable: {_short(str(self.message))}"
        last_line = (self.stdout.strip() or self.stderr.strip()).rpartition("\n")[2]
        return _short(last_line.removeprefix("tuner: ") or str(self.message)) or "no answer"


def play(
    playbook: str,
    inventory: Inventory,
    variables: Mapping[str, object],
    hosts: Collection[str] | None = None,
) -> Iterator[Reply]:
    """On these hosts, or else on all within the inventory's limit."""
    program, book = _program(), data_directory("templates") / "fleet" / playbook
    with tempfile.TemporaryDirectory(prefix="tuner-") as scratch:
        values, names, errors = (Path(scratch, x) for x in ("vars.json", "hosts", "errors"))
        values.write_text(json.dumps(variables, ensure_ascii=False), encoding="utf-8")
        names.write_text("\n".join(map(_pattern, hosts or ())))
        limit = inventory.limit if hosts is None else f"@{names}"
        command = [
            *(program, str(book), f"--forks={inventory.forks}", f"--extra-vars=@{values}"),
            *(f"--inventory={source}" for source in inventory.sources),
            *([] if limit is None else [f"--limit={limit}"]),
            *(["--become"] if inventory.become else []),
        ]
        logging.getLogger("tuner").debug("running %s", shlex.join(command))
        answered = False
        with errors.open("wb") as stderr:
            process = subprocess.Popen(
                command,
                env={**os.environ, **_SETTINGS},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                encoding="utf-8",
                errors="replace",
            )
        with process:
            try:
                for line in process.stdout or ():
                    if line.startswith(_RESULT):
                        answered = True
                        yield Reply(**json.loads(line.removeprefix(_RESULT)))
            except BaseException:
                process.terminate()
                raise
        if process.returncode not in _HOST_STATUSES or (process.returncode and not answered):
            said = errors.read_text(errors="replace")
            cause = re.split(r"\[ERROR\]:|ERROR!", said, maxsplit=1)[-1]
            raise InputError(f"Ansible: {_short(cause) or f'exit status {process.returncode}'}")


def _program() -> str:
    """pipx and uv put an extra's commands beside this Python, and not on the PATH."""
    places = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    if found := shutil.which("ansible-playbook", path=places):
        return found
    raise InputError("-i needs Ansible: install ansible-core, or tuner with its `fleet` extra")


def _pattern(host: str) -> str:
    """Matches this name, whatever Ansible would make of its colons, commas or stars."""
    if re.fullmatch(r"\w[\w.-]*", host, re.ASCII):
        return host
    return "~" + "".join(f"\\U{ord(char):08x}" for char in host) + "$"


def _short(text: str) -> str:
    line = " ".join(text.split()).removeprefix("Task failed: ")
    return line if len(line) <= MOST_REASON_CHARS else line[:MOST_REASON_CHARS] + "..."
