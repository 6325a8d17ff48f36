"""Configuration that lies here and is meant for another machine: a repository, or loose files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from tuner.model.config import Version
from tuner.model.setting import Origin


def is_within(path: str, directory: str) -> bool:
    return f"{path}/".startswith(f"{directory.rstrip('/')}/")


def mounted(path: str, mounts: Mapping[str, str]) -> str | None:
    """Where the deepest mount that covers a path leads."""
    head = path.rstrip("/")
    while (head or "/") not in mounts:
        if not head:
            return None
        head = head.rpartition("/")[0]
    return (mounts[head or "/"] + path[len(head) :]).rstrip("/")


@dataclass(frozen=True)
class StatedSize:
    """The limits that a Compose file gives the server's container."""

    file: str
    memory_bytes: Optional[int] = None
    cpus: Optional[float] = None


@dataclass(frozen=True)
class BaseImage:
    """The one whose files stand in for those that a repository lacks."""

    name: str
    origin: Origin
    unfollowed: Optional[Origin] = None  # A command that keeps tuner from assuming any of them.

    @property
    def is_php(self) -> bool:
        """Its PHP is built for mod_php alone, and is not the distribution's."""
        return self.name.rpartition("/")[2].startswith("php:")


@dataclass(frozen=True)
class Addition:
    """A file that the repository does not have yet, and the line that would install it."""

    local: str
    dockerfile: str
    line: str


@dataclass(frozen=True)
class Checkout:
    """Where the server's paths are on this machine."""

    top: str  # What reports and patches name files from; "/" where there is no such place.
    main_file: str  # As the server names it.
    mounts: dict[str, str] = field(default_factory=dict)  # The server's path, and the one here.
    size: Optional[StatedSize] = None
    base: Optional[BaseImage] = None
    addition: Optional[Addition] = None

    def local(self, path: str) -> str:
        return mounted(path, self.mounts) or path

    def on_the_server(self, local: str) -> str:
        return mounted(local, {here: there for there, here in self.mounts.items()}) or local

    def holds(self, local: str) -> bool:
        return any(is_within(local, place) for place in self.mounts.values())

    def name(self, path: str) -> str:
        """As its authors know the file."""
        local = self.local(path)
        inside = self.top != "/" and is_within(local, self.top)
        return local[len(self.top) + 1 :] if inside else local


class BuildCommand(NamedTuple):
    """Shell text that builds or starts an image."""

    origin: Origin
    text: str
    is_certain: bool = True  # False for what runs at the start, or in a script.


class Image(NamedTuple):
    """What the checkout's Dockerfile or Compose file gives the server. It can hold secrets."""

    mounts: dict[str, str]
    env: dict[str, str]
    set_at: dict[str, Origin]  # The line of each variable.
    loads_modules: list[Origin]  # Commands that may enable modules.
    commands: list[BuildCommand]
    copied_at: dict[str, Origin]  # The line of each COPY, by the server's path.
    workdirs: list[str]
    version: Optional[Version] = None
    is_built: bool = False  # By a Dockerfile, whose COPY keeps the files of the base image.
    size: Optional[StatedSize] = None
    volumes: tuple[str, ...] = ()  # These hide the files of the base image.
    base: str = ""
    base_at: Optional[Origin] = None  # The line that names it, or the stage that it is built in.
    context: str = ""  # Of the build, where a COPY line at the Dockerfile's end would serve.
    start_command: str = ""  # Compose's, in place of the image's own.

    # Where the base image is known, and so is what the commands make of it.
    base_files: tuple[str, ...] = ()
    mpm: Optional[str] = None
    before: tuple[str, ...] = ()  # Lines that commands add to the repository's main file.
    after: tuple[str, ...] = ()


@dataclass(frozen=True)
class Variable:
    """One that supplies the value of a line."""

    name: str
    set_at: Optional[Origin] = None
    is_whole: bool = True  # False where the line adds to it, as in `${SECONDS}s`.
