"""The `Subsystem` type: all that tuner does with one kind of setting.

A subsystem only calculates. It sees the host through the `CurrentFiles` and the `RunningSystem`
that it is given, and changes it through the edits and the steps that it returns.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Optional, Protocol, final

from tuner.model.budget import APACHE
from tuner.model.change import Activation, Target
from tuner.model.facts import Facts
from tuner.model.plan import Decision, Effect, Plan, Step
from tuner.model.setting import Setting
from tuner.model.unknown import Fact, Unknown
from tuner.subsystems.edits import Placements

SettingsByScope = Mapping[str, Mapping[str, Setting]]  # By `Target.scope`, then `Target.name`.


class NamedEntry(Protocol):
    @property
    def name(self) -> str: ...


class CurrentFiles(Protocol):
    """The host's files. None is a path that does not exist."""

    def real_path(self, path: str) -> str: ...

    def read_bytes(self, path: str) -> Fact[Optional[bytes]]: ...

    def list_dir(self, path: str) -> Fact[Optional[Sequence[NamedEntry]]]: ...


@dataclass(frozen=True)
class SnapshotFiles:
    """What a snapshot knows of the files: that these exist."""

    paths: frozenset[str] = frozenset()

    def real_path(self, path: str) -> str:
        return path

    def read_bytes(self, path: str) -> Fact[Optional[bytes]]:
        if path in self.paths:
            return Unknown(f"editing {path} needs the host, since a snapshot lacks its text")
        return None

    def list_dir(self, path: str) -> Unknown:
        return Unknown(f"listing {path} needs the host")


@dataclass(frozen=True)
class RunningSystem:
    """What can be asked of the host now. With the defaults it is out of reach, as with --root."""

    files: CurrentFiles = SnapshotFiles()
    sysctl: Callable[[str], Optional[str]] = lambda _: None
    scoreboard_slots: Callable[[], Optional[int]] = lambda: None


@dataclass(frozen=True)
class Applied:
    """What the journal keeps of one subsystem's part in an apply."""

    effects: Sequence[Effect]
    before: Mapping[str, str]  # From `Subsystem.remember`.


@dataclass(frozen=True)
class Subsystem(ABC):
    """A server is named by `APACHE`, or by its `Fpm.name`. Effects are of this kind only."""

    kind: str  # As in `Target.kind`. Reports, saved plans and journals hold it.
    title: str  # Above its rows in `tuner diff`.
    in_an_image: bool  # Whether a container's image can carry it.
    # What `tuner verify` calls these settings, if its copy of the server runs without them.
    not_in_a_shadow: Optional[str]
    drop_in: Optional[str]  # The name of its own file, which is read late and so can hide a line.
    is_per_apache: bool  # Whether two Apaches on one host each have their own value.
    unscoped_text: str = ""  # Where a comparison of snapshots says a line without a scope is.
    unset_text: str = "default"  # Where a value comes from that no line sets.
    is_clamped: bool = False  # The program may run with another number than the one written.
    affects_descriptors: bool = False  # How many files Apache opens, or may open.

    # Place, and read back.

    @abstractmethod
    def place(self, decisions: Sequence[Decision], facts: Facts, files: CurrentFiles) -> Placements:
        """For each decision, the edit that makes it win, or why there is none."""

    @abstractmethod
    def read_back(self, effect: Effect, facts: Facts, files: CurrentFiles) -> Setting:
        """The setting as the patched host has it. Any value but the planned one stops the edit."""

    @abstractmethod
    def settings(self, facts: Facts) -> SettingsByScope:
        """Those that the facts hold. Snapshots are compared by them, and hidden lines found."""

    @abstractmethod
    def inputs(self, facts: Facts, *, is_changed: bool) -> Iterable[str]:
        """The files whose change outdates a saved plan. `is_changed`: the plan has this kind."""

    # Test.

    @abstractmethod
    def faults(self, facts: Facts) -> Iterable[str]:
        """Why the program would refuse its files, by tuner's reading. A new one stops the edit."""

    @abstractmethod
    def tested_by(self, effect: Effect, facts: Facts) -> Iterable[str]:
        """The servers whose own configuration test reads it."""

    # Activate, and confirm.

    @abstractmethod
    def steps(self, effects: Sequence[Effect]) -> Iterable[Step]:
        """Commands of its own, which `apply` runs and `diff` prints. They precede any reload."""

    @abstractmethod
    def reloads(self, effect: Effect, facts: Facts) -> Mapping[str, Activation]:
        """The servers that need a reload or a restart for it. Each gets one for the whole plan."""

    @abstractmethod
    def confirm(self, effect: Effect, facts: Facts, system: RunningSystem) -> str | None:
        """The value in effect: any other than planned undoes the apply. None if none shows."""

    # Undo. The journal restores the files, and the servers are reloaded again.

    @abstractmethod
    def remember(
        self, effects: Sequence[Effect], facts: Facts, system: RunningSystem
    ) -> dict[str, str]:
        """What `steps` will overwrite, for the journal."""

    @abstractmethod
    def undo(self, step: Step, applied: Applied, system: RunningSystem) -> Step | None:
        """What takes one of its `steps` back, once the old files are in place."""

    @abstractmethod
    def redo(self, step: Step, applied: Applied) -> Step:
        """What takes an `undo` back, when a rollback fails."""

    # What only some kinds need.

    def can_read_back(self, effect: Effect, facts: Facts) -> bool:
        """False where a saved plan says too little about the line to find it again."""
        return True

    def has_scope(self, effect: Effect, facts: Facts) -> bool:
        """False once its pool, service or mount is gone, so that its value is not missed."""
        return True

    def malformed(self, effect: Effect) -> Iterable[str]:
        """What is wrong with an effect from a saved plan, before any command is made of it."""
        return ()

    def left_by_undo(self, applied: Applied, system: RunningSystem) -> Iterable[str]:
        """Sentences on what a rollback leaves as it is."""
        return ()

    def snippets(self, plan: Plan, facts: Facts) -> dict[str, str]:
        """Text for people that `generate` writes beside the files, by file name."""
        return {}

    def setting_name(self, target: Target) -> str:
        return target.name


class ServerSubsystem(Subsystem):
    """Settings that a server takes from its files, so that a reload activates and undoes them."""

    @final
    def steps(self, effects: Sequence[Effect]) -> Iterable[Step]:
        return ()

    def remember(
        self, effects: Sequence[Effect], facts: Facts, system: RunningSystem
    ) -> dict[str, str]:
        return {}

    def undo(self, step: Step, applied: Applied, system: RunningSystem) -> Step | None:
        raise TypeError(f"{self.kind} has no steps of its own")

    def redo(self, step: Step, applied: Applied) -> Step:
        raise TypeError(f"{self.kind} has no steps of its own")


def server_of(scope: str, facts: Facts) -> str:
    """The PHP-FPM that a pool's key, a unit or its own name stands for. Else Apache."""
    name = scope.partition("/")[0].removesuffix(".service")
    return name if any(fpm.name == name for fpm in facts.fpms) else APACHE
