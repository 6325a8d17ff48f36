"""Which hosts an inventory has, and with which Python each can run tuner."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tuner.fleet.model import Inventory, SkippedHost
from tuner.fleet.transport.ansible import play
from tuner.model.errors import InputError

OLDEST_MINOR = 9
TIMEOUT_S = 120  # Logging in and starting Python.
# The system's own first. RHEL 8's is 3.6, with newer ones beside it.
PYTHONS = (
    *("/usr/bin/python3", "python3"),
    *(f"python3.{minor}" for minor in range(14, OLDEST_MINOR - 1, -1)),
    *("/usr/libexec/platform-python", "python"),
)
_QUESTION = (
    "import sys, sysconfig; v = sys.version_info;"
    " print('tuner-python %s %d %d %s' % (sys.argv[1], v[0], v[1],"
    f" sysconfig.get_config_var('SOABI'))); sys.exit(v < (3, {OLDEST_MINOR}))"
)
_ANSWER = re.compile(r"tuner-python ([0-9]{1,2}) ([0-9]) ([0-9]{1,2}) (\w[\w.-]{0,60})", re.ASCII)


@dataclass(frozen=True)
class InventoryHost:
    name: str
    groups: tuple[str, ...]
    variables: dict[str, Any]
    python: str  # From PYTHONS or the inventory, never from the host.
    abi: str


def survey(
    inventory: Inventory, names: Sequence[str]
) -> tuple[list[InventoryHost], list[SkippedHost]]:
    """`names` are the host variables to read. Both lists are in natural order."""
    for source in inventory.sources:
        if "," not in source and not os.path.exists(source):
            raise InputError("no such inventory; a list of hosts needs a comma", source)
    variables = {
        "tuner_names": names,
        "tuner_pythons": PYTHONS,
        "tuner_question": _QUESTION,
        "tuner_timeout": TIMEOUT_S,
    }
    listed: dict[str, dict[str, Any]] = {}
    found: dict[str, InventoryHost | SkippedHost] = {}
    for reply in play("survey.yml", inventory, variables):
        if reply.status != "ok":
            found[reply.host] = SkippedHost(reply.host, reply.reason)
        elif reply.task == "Variables":
            listed[reply.host] = reply.message
            found[reply.host] = SkippedHost(reply.host, "no answer")
        else:
            found[reply.host] = _remote(reply.host, listed[reply.host], reply.stdout)
    if not found:
        raise InputError("the inventory has no hosts", ", ".join(inventory.sources))
    ordered = [found[name] for name in sorted(found, key=natural)]
    remotes = [each for each in ordered if isinstance(each, InventoryHost)]
    return remotes, [each for each in ordered if isinstance(each, SkippedHost)]


def natural(name: str) -> list[str]:
    """A sort key that puts web2 before web10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"([0-9]+)", name)]


def _remote(name: str, listed: dict[str, Any], output: str) -> InventoryHost | SkippedHost:
    pythons, needed = listed["pythons"], f"tuner needs 3.{OLDEST_MINOR} or newer"
    answers = [
        ((int(major), int(minor)), pythons[int(index)], abi)
        for index, major, minor, abi in _ANSWER.findall(output)
        if int(index) < len(pythons)
    ]
    if not answers:
        where = f" at {pythons[0]}" if len(pythons) == 1 else ""
        return SkippedHost(name, f"it has no Python{where}; {needed}")
    version, python, abi = max(answers)
    if version < (3, OLDEST_MINOR):
        return SkippedHost(name, f"its Python is {version[0]}.{version[1]}; {needed}")
    given = {key: value for key, value in listed["given"].items() if value not in ("", None)}
    return InventoryHost(name, tuple(listed["groups"]), given, python, abi)
