"""The base of hosts that differ from another host in a few answers."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Mapping, Sequence
from typing import BinaryIO, Optional

from tuner.host.base import (
    MAX_FILE_BYTES,
    Connection,
    DirectoryEntry,
    Hardware,
    Host,
    Listener,
    Output,
    Process,
    Stat,
)
from tuner.model.unknown import Fact


class HostView(Host):
    """Passes every call on. A view serves one reading, so it remembers where directories lead."""

    def __init__(self, below: Host) -> None:
        self.live = below.live
        self.entered_through = below.entered_through
        self.checkout, self.image = below.checkout, below.image
        self._below = below
        self._real_directories: dict[str, str] = {}

    def read_bytes(
        self, path: str, *, limit_bytes: int = MAX_FILE_BYTES, follow: bool = True
    ) -> Fact[Optional[bytes]]:
        return self._below.read_bytes(path, limit_bytes=limit_bytes, follow=follow)

    def open_log(self, path: str) -> Fact[Optional[BinaryIO]]:
        return self._below.open_log(path)

    def list_dir(self, path: str) -> Fact[Optional[tuple[DirectoryEntry, ...]]]:
        return self._below.list_dir(path)

    def stat(self, path: str, *, follow: bool = True) -> Fact[Optional[Stat]]:
        return self._below.stat(path, follow=follow)

    def read_link(self, path: str) -> Fact[Optional[str]]:
        return self._below.read_link(path)

    def real_path(self, path: str) -> str:
        """As below, but quick for thousands of files, or links to files, in a few directories."""
        if self.checkout:  # One of its files can lie elsewhere than its directory.
            return self._below.real_path(path)
        step = path
        for _ in range(2):
            directory, _, name = step.rpartition("/")
            if name in ("", ".", "..") or not step.startswith("/"):
                break
            if directory not in self._real_directories:
                real = self._below.real_path(directory or "/")
                self._real_directories[directory] = real.rstrip("/")
            parent = self._real_directories[directory]
            target = self._below.read_link(f"{parent}/{name}")
            if not isinstance(target, str):
                return f"{parent}/{name}"
            step = posixpath.join(f"{parent}/", target)
        return self._below.real_path(path)

    def processes(self) -> Fact[tuple[Process, ...]]:
        return self._below.processes()

    def listeners(self) -> Fact[tuple[Listener, ...]]:
        return self._below.listeners()

    def connections(self, ports: Collection[int]) -> Fact[tuple[Connection, ...]]:
        return self._below.connections(ports)

    def hardware(self) -> Fact[Hardware]:
        return self._below.hardware()

    def query(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Fact[Output]:
        return self._below.query(argv, env)
