"""The record of each apply, with its files as they were before and after."""

from __future__ import annotations

import fcntl
import os
import posixpath
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from tuner.apply.model import ApplyError, FileRecord, JournalEntry
from tuner.apply.storage import documents
from tuner.apply.storage.tree import NEW_DIRECTORY_MODE, WritableTree
from tuner.model.errors import InputError
from tuner.model.patch import FileChange, Link

FORMAT = 1

_KIND = "journal"
_PRIVATE = 0o700
# A read-only command holds the lock for an instant, to see whether an apply is running.
_LOCK_TRIES, _LOCK_PAUSE_S = 10, 0.02


@dataclass(frozen=True)
class Journal:
    tree: WritableTree
    directory: str

    def numbers(self) -> list[int]:
        """Oldest first. An entry exists from when its record does, which is written last."""
        return [x for x in self._directories() if self.tree.status(self.path(x, "entry.json"))]

    def path(self, number: int, name: str = "") -> str:
        return f"{self._entries}/{number:06}/{name}".rstrip("/")

    def shown(self, path: str) -> str:
        """Where the operator finds one of its paths."""
        return self.tree.root.rstrip("/") + path

    def document(self, number: int) -> dict[str, Any]:
        """An entry as plain JSON, which is much quicker to get than `load`."""
        path = self.path(number, "entry.json")
        return documents.parse(self.tree.read(path) or b"", self.shown(path), _KIND, FORMAT)

    def load(self, number: int) -> JournalEntry:
        path = self.shown(self.path(number, "entry.json"))
        return documents.validated(JournalEntry, self.document(number), path)

    def changes(self, entry: JournalEntry) -> tuple[FileChange, ...]:
        def change(index: int, record: FileRecord) -> FileChange:
            after = self._backup(entry, f"{index}.after")
            if not (record.attributes or record.is_link):
                return FileChange(record.path, None, after)
            before = self._backup(entry, f"{index}.before")
            kind = Link if record.is_link else bytes
            return FileChange(record.path, kind(before), kind(after))

        return tuple(change(index, record) for index, record in enumerate(entry.files))

    def begin(self, entry: JournalEntry, changes: Sequence[FileChange]) -> JournalEntry:
        self.tree.make_directory(self.path(entry.number), _PRIVATE)
        for index, change in enumerate(changes):
            if change.before is not None:
                self.keep(entry, f"{index}.before", change.before)
            self.keep(entry, f"{index}.after", change.after)
        return self.save(entry)

    def keep(self, entry: JournalEntry, name: str, data: bytes) -> str:
        path = self.path(entry.number, name)
        self.tree.create(path, data)
        return path

    def save(self, entry: JournalEntry, **changed: Any) -> JournalEntry:
        entry = replace(entry, changed_at=time.time(), **changed)
        draft = self.keep(entry, "entry.tmp", documents.dump(entry, _KIND, FORMAT))
        self.tree.rename(draft, self.path(entry.number, "entry.json"))
        return entry

    def discard(self, number: int) -> bool:
        """Removes an entry, which takes no space. Not if it keeps somebody's edits."""
        names = self.tree.names(self.path(number))
        if any(name.endswith(".edited") for name in names):
            return False
        for name in ("entry.json", *names):
            self.tree.remove(self.path(number, name))
        self.tree.remove_if_empty(self.path(number))
        return True

    def is_writable(self) -> bool:
        return self.tree.can_write(self.tree.nearest_directory(self._entries))

    def check_private(self) -> None:
        """An entry says what to write and to run, so nobody else may have been able to make one."""
        for path in (self.directory, self._entries):
            found = self.tree.status(path)
            if found and (found.st_uid not in (0, os.geteuid()) or found.st_mode & 0o022):
                cause = "another user can write here; make it private, or give --state-dir"
                raise InputError(cause, self.shown(path))

    @contextmanager
    def locked(self) -> Iterator[None]:
        for path in self.tree.missing_directories(self._entries):
            inside = f"{path}/".startswith(f"{self.directory}/")
            self.tree.make_directory(path, _PRIVATE if inside else NEW_DIRECTORY_MODE)
        self.check_private()
        with self.tree.parent(self._lock) as (directory, name):
            descriptor = os.open(
                name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600, dir_fd=directory
            )
        try:
            for _ in range(_LOCK_TRIES):
                if _try_lock(descriptor, fcntl.LOCK_EX):
                    break
                time.sleep(_LOCK_PAUSE_S)
            else:
                raise busy()
            yield
        finally:
            os.close(descriptor)

    def is_locked(self) -> bool:
        if not self.tree.status(self._lock):
            return False
        with self.tree.opened(self._lock) as descriptor:
            return not _try_lock(descriptor, fcntl.LOCK_SH)

    @property
    def _entries(self) -> str:
        return posixpath.join(self.directory, "journal")

    @property
    def _lock(self) -> str:
        return posixpath.join(self._entries, "lock")

    def _directories(self) -> list[int]:
        names = self.tree.names(self._entries)
        return sorted(int(name) for name in names if name.isascii() and name.isdigit())

    def _backup(self, entry: JournalEntry, name: str) -> bytes:
        path = self.path(entry.number, name)
        data = self.tree.read(path)
        if data is None:
            raise InputError("this backup is missing from the journal", self.shown(path))
        return data


def busy() -> ApplyError:
    return ApplyError("another apply or rollback is running; try again when it has ended")


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
