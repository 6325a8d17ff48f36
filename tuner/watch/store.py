"""Writes the recorder's store, and keeps it within 14 days and 20 MB."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tuner.formats.recording import KEPT_S, STORE_PART, part_name, part_origin
from tuner.model.errors import InputError
from tuner.model.evidence import Recording
from tuner.model.units import KIB, MIB

MOST_BYTES = 14 * MIB  # The rest of 20 MB is for the part that is being saved, and the directory.
BLOCK_BYTES = 4 * KIB
MOST_UNSAVED = 56  # Parts that wait in memory for room on the disk.


class Store:
    """Each save replaces one file in one step, so a kill or a full disk leaves the last one."""

    def __init__(self, directory: str) -> None:
        self._directory = Path(directory)
        self._unsaved: dict[str, Recording] = {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self._directory.mkdir(mode=0o700, exist_ok=True)
            descriptor = os.open(self._directory, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            remedy = "; run as root" if isinstance(error, PermissionError) else ""
            cause = f"cannot open the recorder's store: {error.strerror}{remedy}"
            raise InputError(cause, str(self._directory)) from None
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError("a recorder is running already", str(self._directory)) from None
            yield
        finally:
            os.close(descriptor)

    def save(self, part: Recording, now: float) -> None:
        """Raises InputError, and then tries this part again with the next."""
        if part.timeline:
            self._unsaved[part_name(part)] = part
        self._unsaved = dict(list(self._unsaved.items())[-MOST_UNSAVED:])
        self._prune(now)
        for name, each in list(self._unsaved.items()):
            STORE_PART.save(each, str(self._directory / name))
            del self._unsaved[name]
            self._prune(now)

    def _prune(self, now: float) -> None:
        with suppress(OSError):  # If the directory is at fault, the save says so.
            for draft in self._directory.glob(".tuner-*"):  # Left by a kill.
                draft.unlink()
            parts = [
                (x, path) for path in self._directory.iterdir() if (x := part_origin(path.name))
            ]
            total_bytes = 0
            for (began_at, _), path in sorted(parts, reverse=True):
                total_bytes += -(-path.stat().st_size // BLOCK_BYTES) * BLOCK_BYTES
                if began_at < now - KEPT_S or total_bytes > MOST_BYTES:
                    path.unlink()
