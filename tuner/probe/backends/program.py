"""A running application server, as the reader of its settings sees it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from tuner.host.base import Host, Process
from tuner.host.root import RootHost
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.system.processes import executable, shares_root, unit_of, working_directory
from tuner.probe.system.systemd.launch import read_unit_launch
from tuner.probe.textfiles import read_config, text_of

_MOST_THREADS = 5000


class ProgramThread(NamedTuple):
    directory: str
    name: str


@dataclass(frozen=True)
class AppServer:
    """Its arguments and environment can hold passwords: only numbers may leave for the facts."""

    host: Host
    files: Host  # Its own, which in a container are not Apache's.
    address: str
    parent: Process
    children: Sequence[Process]
    binary: str  # The executable's name.
    directory: str
    environment: Mapping[str, str] = field(repr=False)

    @property
    def workers(self) -> Sequence[Process]:
        return self.children or (self.parent,)

    def path(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.directory, name))

    def text(self, path: str) -> Fact[Optional[str]]:
        unread: list[Unknown] = []
        text = read_config(self.files, path, unread)
        return unread[0] if unread else text

    def threads_of(self, process: Process) -> list[ProgramThread]:
        return read_threads(self.host, process.pid, _MOST_THREADS)

    def waits(self) -> list[str]:
        """What each worker's first thread waits on, where the kernel says."""
        channels = (text_of(self.host, f"/proc/{x.pid}/wchan") for x in self.workers)
        return [channel for channel in channels if channel not in ("", "0")]

    def unit_command(self, name: str) -> tuple[Sequence[str], Mapping[str, str]] | None:
        """For a program that has overwritten its own arguments: those that systemd gave `name`."""
        unit = unit_of(self.host, self.parent.pid)
        launch = read_unit_launch(self.host, unit) if unit else None
        words = after_the_program(launch.exec_start, name) if launch else None
        return None if launch is None or words is None else (words, launch.environment)


def read_threads(host: Host, pid: int, most: int) -> list[ProgramThread]:
    """The oldest first."""
    place = f"/proc/{pid}/task"
    names = (entry.name for entry in known(host.list_dir(place)) or ())
    ids = sorted(int(name) for name in names if name.isdigit())[:most]
    return [ProgramThread(f"{place}/{x}", text_of(host, f"{place}/{x}/comm")) for x in ids]


def running_program(
    host: Host, address: str, parent: Process, children: Sequence[Process]
) -> AppServer:
    """Raises InputError where its files are in a container that cannot be entered."""
    pid = parent.pid
    files = host if shares_root(host, pid) else RootHost(f"/proc/{pid}/root")
    variables = (each.partition("=") for each in text_of(host, f"/proc/{pid}/environ").split("\0"))
    return AppServer(
        host,
        files,
        address,
        parent,
        children,
        posixpath.basename(executable(host, pid) or parent.name),
        working_directory(host, pid),
        {name: value for name, _, value in variables},
    )


def after_the_program(argv: Sequence[str], name: str) -> Sequence[str] | None:
    """The arguments, less an interpreter or launcher before them. None if it is another program."""
    for at, word in enumerate(argv[:5]):
        if re.fullmatch(rf"(?:.*/)?{name}\d?", word):
            return argv[at + 1 :]
    return None


def count(name: str, text: str, origin: Origin | None = None) -> Setting:
    """A setting that must be a whole number. Other text stays out of the facts."""
    if re.fullmatch(r"[0-9]{1,7}", text):
        return Setting(name, str(int(text)), str(int(text)), origin)
    unknown = Unknown(f"{name} is not a plain number in {origin or 'its arguments'}")
    return Setting(name, unknown, unknown, origin)


def default(name: str, value: int | Unknown | None) -> Setting:
    """One that no line sets."""
    return Setting(name, None, str(value) if isinstance(value, int) else value)
