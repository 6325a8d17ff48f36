"""Installs and restores, writing each step to the journal before it is taken."""

from __future__ import annotations

import os
import shutil
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from tuner.apply.checks import error_logs, health
from tuner.apply.checks.configtest import ConfigTest, check_in_place
from tuner.apply.checks.memory_room import FPM_START_BYTES, MemoryRoom, MemoryShortError
from tuner.apply.checks.requests import Survey
from tuner.apply.model import (
    ApplyError,
    ApplyOutcome,
    ApplyResult,
    Coverage,
    JournalEntry,
    JournalStatus,
)
from tuner.apply.services.activation import perform, this_system
from tuner.apply.services.commands import PATH, run
from tuner.apply.services.fpm import StillBusyError
from tuner.apply.storage.files import put_in_place
from tuner.apply.storage.journal import Journal
from tuner.apply.storage.tree import WritableTree
from tuner.model.lane import KIND as LANE_KIND
from tuner.model.move import MOVE_KIND
from tuner.model.patch import FileChange
from tuner.model.plan import Action, Step
from tuner.model.units import counted
from tuner.subsystems.activation import owner_of
from tuner.subsystems.base import RunningSystem

Say = Callable[[str], None]

SHOWN_FAILURES = 3
_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_FPM_ACTIONS = (Action.RELOAD_FPM, Action.RESTART_FPM, Action.STOP_FPM)
_UNASKED = "any URL, since memory was too full for one more request"
_SELINUX = "/sys/fs/selinux/enforce"


@dataclass(frozen=True)
class Checks:
    tests: tuple[ConfigTest, ...] = ()
    survey: Survey = field(default_factory=Survey)
    logs: tuple[str, ...] = ()
    not_in_effect: Callable[[], list[str]] = list
    unloaded: tuple[str, ...] = ()  # Others' edits, which the activation loads along with ours.
    room: MemoryRoom = field(default_factory=MemoryRoom)
    must_compare: bool = False  # The change can alter an answer, so it is not made unchecked.


class Transaction:
    """One entry, for a caller that holds the lock."""

    def __init__(
        self,
        tree: WritableTree,
        journal: Journal,
        entry: JournalEntry,
        changes: Sequence[FileChange],
        checks: Checks,
        say: Say,
    ) -> None:
        self._tree, self._journal, self._entry = tree, journal, entry
        self._changes, self._checks, self._say = changes, checks, say
        self._before = health.Baseline()
        self._marks: list[error_logs.LogPosition] = []

    def install(self, steps: Sequence[Step], *, may_cut: bool) -> ApplyOutcome:
        tested = [(test, test.over({})) for test in self._checks.tests]
        self._observe()
        if any(step.action is Action.START_FPM for step in steps):  # Beside the old workers.
            self._checks.room.wait(FPM_START_BYTES, or_fail=True)
        with _interruptible() as shield:
            try:
                self._entry = self._journal.begin(self._entry, self._changes)
                self._say(f"Saved the originals in {self._journal.shown(self._own_directory)}.")
                self._write_new()
                for test, before in tested:
                    check_in_place(test, before)
                self._activate(steps, may_cut=may_cut)
                coverage = self._verify() if steps else None
                self._save(status=JournalStatus.APPLIED, completed=True, begun=())
            except (Exception, KeyboardInterrupt) as error:
                shield()
                return self._undo(self._explained(error))
        return ApplyOutcome(ApplyResult.APPLIED, self._entry.number, coverage=coverage)

    def restore(self, steps: Sequence[Step], *, may_cut: bool) -> ApplyOutcome:
        """It is not interrupted: half a rollback is of no use to anyone."""
        entry = self._entry
        self._observe()
        with _interruptible() as shield:
            shield()
            found = self._contents()
            try:
                if not entry.unfinished:  # Else the entry already says all that a recovery needs.
                    self._save(status=JournalStatus.RESTORING)
                self._write_old()
            except (OSError, ApplyError) as error:
                untouched = self._withdraw(entry, found)
                result = ApplyResult.REFUSED if untouched else ApplyResult.UNFINISHED
                return ApplyOutcome(result, entry.number, self._explained(error))
            try:
                self._activate_old(steps, may_cut=may_cut, revive=entry.unfinished)
            except (OSError, ApplyError) as error:
                if entry.unfinished:
                    return ApplyOutcome(
                        ApplyResult.UNFINISHED, entry.number, self._explained(error)
                    )
                return self._put_back(self._explained(error))
            try:
                if entry.completed:
                    self._save(status=JournalStatus.ROLLED_BACK, begun=())
                else:
                    self._close_as_failed(entry.cause or "it was interrupted")
            except OSError as error:
                return ApplyOutcome(ApplyResult.UNFINISHED, entry.number, _unrecorded(error))
        # Undoing a risky change alters answers on purpose.
        broken = health.changed_answers(self._before.answers, self._checks.room, exact=False)
        coverage = self._coverage() if steps and not broken else None
        return ApplyOutcome(ApplyResult.ROLLED_BACK, entry.number, _listed(broken), coverage)

    @property
    def _own_directory(self) -> str:
        return self._journal.path(self._entry.number)

    def _save(self, **changed: Any) -> None:
        self._entry = self._journal.save(self._entry, **changed)

    def _contents(self) -> list[bytes | None]:
        return [self._tree.content(x.path, is_link=x.is_link) for x in self._changes]

    def _withdraw(self, entry: JournalEntry, found: list[bytes | None]) -> bool:
        """Takes back a rollback that changed no file. False if it did, or if that fails."""
        with suppress(OSError):
            if self._contents() == found:
                for record in entry.files:
                    self._tree.remove(record.scratch)
                if self._journal.document(entry.number)["status"] != entry.status:
                    self._journal.save(entry)
                return True
        return False

    def _close_as_failed(self, cause: str) -> None:
        """An undone apply needs no entry, so on a full disk it goes rather than stay unfinished."""
        try:
            self._save(status=JournalStatus.FAILED, begun=(), cause=cause)
        except OSError:
            if not self._journal.discard(self._entry.number):
                raise

    def _observe(self) -> None:
        try:
            self._before = health.baseline(self._checks.survey.requests, self._checks.room)
        except MemoryShortError:
            if self._checks.must_compare:
                raise
            # Smaller limits, or the old files, may be just what a full server needs.
            self._checks = replace(self._checks, survey=Survey(omitted=(_UNASKED,)))
        self._marks = error_logs.mark(self._checks.logs)
        if failing := [f"{x} gives {y or 'no answer'}" for x, y in self._before.failing.items()]:
            self._say(f"Failing already, before any change: {_listed(failing)}.")

    def _coverage(self) -> Coverage:
        logs = error_logs.readable(self._marks)
        return health.coverage(self._checks.survey, self._before, logs, self._checks.room)

    def _write_new(self) -> None:
        entry = self._entry
        contents = [(record, change.after) for record, change in zip(entry.files, self._changes)]
        put_in_place(self._tree, contents, entry.directories)
        made = (x.path for x, data in contents if x.attributes is None and (data or not x.is_link))
        new = [*entry.directories, *made]
        if new and self._tree.root == "/" and os.path.exists(_SELINUX):
            restorecon = shutil.which("restorecon", path=PATH)
            if restorecon and run((restorecon, *new)).status:
                raise ApplyError("restorecon could not label the new files")
        self._say(f"Wrote {counted(len(contents), 'file')}.")

    def _write_old(self) -> None:
        entry = self._entry
        for index, change in enumerate(self._changes):
            found = self._tree.content(change.path, is_link=change.is_link)
            if found is not None and is_edited(found, change):
                kept = self._journal.shown(self._journal.keep(entry, f"{index}.edited", found))
                self._say(f"{change.path} was edited since; that version is kept as {kept}.")
        contents = [(record, change.before) for record, change in zip(entry.files, self._changes)]
        put_in_place(self._tree, contents[::-1])
        for directory in reversed(entry.directories):
            self._tree.remove_if_empty(directory)
        self._say(f"Restored {counted(len(contents), 'file')}.")

    def _activate(self, steps: Sequence[Step], *, may_cut: bool, revive: bool = False) -> None:
        for step in steps:
            begun = self._entry.begun
            with_this = tuple(dict.fromkeys((*begun, step)))
            try:
                self._save(begun=with_this)
            except OSError:
                # A full disk must not keep the site down, nor on files that are gone.
                if not (revive or self._entry.status is JournalStatus.RESTORING):
                    raise
                self._entry = replace(self._entry, begun=with_this)
            self._say(f"{step.title}.")
            try:
                perform(step, self._entry.services, may_cut=may_cut, revive=revive)
            except StillBusyError:
                self._entry = replace(self._entry, begun=begun)
                raise

    def _activate_old(self, steps: Sequence[Step], *, may_cut: bool, revive: bool) -> None:
        for test in self._checks.tests if steps else ():
            check_in_place(test)  # A reload on files that fail it would kill the server.
        self._activate(steps, may_cut=may_cut, revive=revive)

    def _verify(self) -> Coverage:
        failures = health.changed_answers(self._before.answers, self._checks.room)
        failures = failures or self._checks.not_in_effect()
        if failures or error_logs.new_failures(self._marks):
            raise ApplyError(_listed(failures) or "the error log shows a new failure")
        return self._coverage()

    def _undo(self, cause: str) -> ApplyOutcome:
        number = self._entry.number
        if number not in self._journal.numbers():
            with suppress(OSError):
                self._journal.discard(number)
            return ApplyOutcome(ApplyResult.REFUSED, error=cause)
        self._say("That failed, so it is being undone.")
        unloaded = self._checks.unloaded if self._entry.begun else ()
        with suppress(OSError):  # The entry already says all that a recovery needs.
            self._save(status=JournalStatus.RESTORING, cause=cause)
        try:
            self._write_old()
            self._activate_old(
                turned_back(self._entry.begun, self._entry, this_system()),
                may_cut=True,
                revive=True,
            )
        except (OSError, ApplyError) as error:
            more = f"{cause}. Undoing it failed too: {self._explained(error)}"
            return ApplyOutcome(ApplyResult.UNFINISHED, number, more)
        try:
            self._close_as_failed(cause)
        except OSError as error:
            return ApplyOutcome(
                ApplyResult.UNFINISHED, number, f"{cause}. Now {_unrecorded(error)}"
            )
        if broken := health.changed_answers(
            self._before.answers, self._checks.room, exact=bool(unloaded)
        ):
            cause += f". Even so, {_listed(broken)}"
            if unloaded:
                cause += f". Look at the earlier edits that were loaded too: {_listed(unloaded)}"
        return ApplyOutcome(ApplyResult.UNDONE, number, cause)

    def _put_back(self, cause: str) -> ApplyOutcome:
        """The old files no longer work, and the site must stay up."""
        self._say("That failed, so the applied files are being put back.")
        entry = self._entry
        try:
            self._write_new()
            steps = [_as_applied(step, entry) for step in entry.begun]
            if _feeds_new_pools(entry):
                steps.sort(key=lambda step: step.action in (Action.RELOAD, Action.RESTART))
            self._activate(steps, may_cut=True, revive=True)
            self._save(status=JournalStatus.APPLIED, begun=())
        except (OSError, ApplyError) as error:
            more = f"{cause}. Putting them back failed too: {self._explained(error)}"
            return ApplyOutcome(ApplyResult.UNFINISHED, entry.number, more)
        return ApplyOutcome(ApplyResult.UNDONE, entry.number, cause)

    def _explained(self, error: BaseException) -> str:
        logged = _listed(error_logs.new_failures(self._marks))
        return explained(error) + (f" ({logged})" if logged else "")


def explained(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "it was interrupted"
    if isinstance(error, OSError):
        cause = (error.strerror or str(error)).lower()
        return f"{error.filename}: {cause}" if error.filename else cause
    return str(error) if isinstance(error, ApplyError) else f"{type(error).__name__}: {error}"


def _unrecorded(error: OSError) -> str:
    return f"the old files are back, but the journal could not record that: {explained(error)}"


def is_edited(found: bytes | None, change: FileChange) -> bool:
    """An interrupted overwrite leaves blank lines at the end, which are nobody's edit."""
    if found is None or found in (change.before, change.after):
        return found is None and change.before is not None
    versions = (change.before or b"", change.after)
    return all(found != each.ljust(max(map(len, versions)), b"\n") for each in versions)


def turned_back(steps: Sequence[Step], entry: JournalEntry, system: RunningSystem) -> list[Step]:
    """The steps as they undo the entry."""
    owned = ((step, owner_of(step)) for step in steps)
    back = (x.undo(step, entry.applied(x.kind), system) if x else step for step, x in owned)
    # PHP-FPM keeps its new settings until Apache has stopped sending scripts to it.
    is_last = _FPM_ACTIONS if _feeds_new_pools(entry) else ()
    return sorted(filter(None, back), key=lambda step: step.action in is_last)


def _feeds_new_pools(entry: JournalEntry) -> bool:
    """Whether Apache's new files send requests to a pool that PHP-FPM's old files lack."""
    return any(effect.kind in (MOVE_KIND, LANE_KIND) for effect in entry.effects)


def _as_applied(step: Step, entry: JournalEntry) -> Step:
    owner = owner_of(step)
    return owner.redo(step, entry.applied(owner.kind)) if owner else step


def _listed(failures: Sequence[str]) -> str:
    more = len(failures) - SHOWN_FAILURES
    return "; ".join([*failures[:SHOWN_FAILURES], *([f"and {more} more"] if more > 0 else [])])


@contextmanager
def _interruptible() -> Iterator[Callable[[], None]]:
    """A closed terminal or a `kill` acts as Ctrl-C: once, and not after the shield is raised."""
    shielded: list[bool] = []

    def interrupt(*_: object) -> None:
        if not shielded:
            shielded.append(True)
            raise KeyboardInterrupt

    # Under nohup, a hangup is to be ignored.
    wanted = [x for x in _STOPPING if signal.getsignal(x) is not signal.SIG_IGN]
    previous = {number: signal.signal(number, interrupt) for number in wanted}
    try:
        yield lambda: shielded.append(True)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
