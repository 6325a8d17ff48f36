"""A host as it would be with some files replaced or added, without writing anything."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from typing import Optional

from tuner.host.base import MAX_FILE_BYTES, DirectoryEntry, Host, Stat, encode
from tuner.host.view import HostView
from tuner.model.unknown import Fact, Unknown


class OverlayHost(HostView):
    def __init__(self, below: Host, files: Mapping[str, bytes]) -> None:
        super().__init__(below)
        self._files = {below.real_path(path): data for path, data in files.items()}
        self._entries: dict[str, dict[str, DirectoryEntry]] = {}
        for path in self._files:
            directory, name = posixpath.split(path)
            self._entries.setdefault(directory, {})[name] = DirectoryEntry(name, "file")
            while directory != "/":
                directory, name = posixpath.split(directory)
                self._entries.setdefault(directory, {})[name] = DirectoryEntry(name, "directory")

    def read_bytes(
        self, path: str, *, limit_bytes: int = MAX_FILE_BYTES, follow: bool = True
    ) -> Fact[Optional[bytes]]:
        data = self._files.get(self.real_path(path) if follow else path)
        if data is not None:
            return data
        return self._below.read_bytes(path, limit_bytes=limit_bytes, follow=follow)

    def list_dir(self, path: str) -> Fact[Optional[tuple[DirectoryEntry, ...]]]:
        below = self._below.list_dir(path)
        added = self._entries.get(self.real_path(path))
        if added is None or isinstance(below, Unknown):
            return below
        entries = {**added, **{entry.name: entry for entry in below or ()}}
        return tuple(entries[name] for name in sorted(entries, key=encode))

    def stat(self, path: str, *, follow: bool = True) -> Fact[Optional[Stat]]:
        below = self._below.stat(path, follow=follow)
        if below is not None:
            return below
        real = self.real_path(path)
        if real in self._files:
            return Stat("file", len(self._files[real]), 0o644, 0, 0, 0.0, (0, hash(real)), 1)
        if real in self._entries:
            return Stat("directory", 0, 0o755, 0, 0, 0.0, (0, hash(real)), 1)
        return None
