"""The hosts of an inventory that can run tuner, each with its own options."""

from __future__ import annotations

import math
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from tuner.advice.advise import check_options
from tuner.advice.profiles import profile_values, shipped_profiles
from tuner.fleet.model import EVERY_HOST, Inventory, SkippedHost
from tuner.fleet.transport.jobs import JobSender
from tuner.fleet.transport.survey import InventoryHost, survey
from tuner.fleet.transport.wire import Json
from tuner.model.errors import InputError
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.model.units import counted, parse_size

Say = Callable[[str], None]


def _text(value: Any) -> str:
    if isinstance(value, (list, dict, bool)):
        raise ValueError("it must be one word or number")
    return str(value)


def _words(value: Any) -> tuple[str, ...]:
    words = value if isinstance(value, list) else _text(value).split(",")
    return tuple(_text(word).strip() for word in words)


def _mapping(value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        raise ValueError("it must be a mapping of names to values")
    return {name: _text(each) for name, each in value.items()}


def _positive(parse: Callable[[str], float], noun: str) -> Callable[[Any], float]:
    def read(value: Any) -> float:
        with suppress(ValueError):
            if 0 < (number := parse(_text(value))) < math.inf:
                return number
        raise ValueError(f"it must be {noun} above 0")

    return read


_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("config", "root", "server_root", "profile", "group", "state_dir"), _text),
    **dict.fromkeys(("defines", "skip", "check_urls"), _words),
    **dict.fromkeys(("pid", "concurrency"), _positive(int, "a whole number")),
    "env": _mapping,
    "memory": _positive(parse_size, "a size, such as 2G,"),
    "cpus": _positive(float, "a number"),
}
_SELECTION = ("pid", "config", "root", "server_root", "defines", "env")


@dataclass(frozen=True)
class FleetHost:
    remote: InventoryHost
    group: str
    selection: Selection
    options: Options
    state_dir: str | None = None
    urls: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.remote.name

    def job(self, verb: str, **more: object) -> tuple[InventoryHost, Json]:
        """What `tuner.fleet.agent` is to do there."""
        job = {"verb": verb, "selection": asdict(self.selection), "options": asdict(self.options)}
        if self.options.profile not in (None, *shipped_profiles()):  # A file on this machine.
            profile = check_options(self.options)
            job["profile"] = profile_values(profile) if profile else {}
        return self.remote, {**job, **more}


@dataclass(frozen=True)
class Fleet:
    sender: JobSender
    members: tuple[FleetHost, ...]
    skipped: tuple[SkippedHost, ...]
    scratch: Path


@contextmanager
def open_fleet(inventory: Inventory, options: Options, say: Say) -> Iterator[Fleet]:
    check_options(options)
    remotes, skipped = survey(inventory, [f"tuner_{name}" for name in _READERS])
    say(f"{counted(len(remotes), 'host')} of {len(remotes) + len(skipped)} can be asked.")
    sizes = Counter(group for remote in remotes for group in remote.groups)
    with tempfile.TemporaryDirectory(prefix="tuner-") as scratch:
        sender, members = JobSender(inventory, Path(scratch)), []
        for remote in remotes:
            try:
                member = fleet_host(remote, options, sizes)
                if obstacle := sender.prepare(remote):
                    raise InputError(obstacle)
                members.append(member)
            except InputError as error:
                skipped.append(SkippedHost(remote.name, str(error)))
        yield Fleet(sender, tuple(members), tuple(skipped), Path(scratch))


def fleet_host(remote: InventoryHost, options: Options, group_sizes: Counter[str]) -> FleetHost:
    """The command line wins over a host's variables, as it does in Ansible."""
    given = {}
    for variable, value in remote.variables.items():
        name = variable.removeprefix("tuner_")
        try:
            given[name] = _READERS[name](value)
        except ValueError as error:
            raise InputError(f"{variable} is {value!r}: {error}") from None
    own = replace(
        options,
        profile=options.profile or given.get("profile"),
        memory_bytes=options.memory_bytes or given.get("memory"),
        cpus=options.cpus or given.get("cpus"),
        concurrency=options.concurrency or given.get("concurrency"),
        skip=(*options.skip, *given.get("skip", ())),
    )
    check_options(own)
    # The narrowest group with company says most about what a host is for.
    shared = (x for x in sorted(remote.groups) if x != "ungrouped" and group_sizes[x] > 1)
    group = given.get("group") or min(shared, key=group_sizes.__getitem__, default=EVERY_HOST)
    selection = Selection(**{name: given[name] for name in _SELECTION if name in given})
    return FleetHost(
        remote, group, selection, own, given.get("state_dir"), given.get("check_urls", ())
    )
