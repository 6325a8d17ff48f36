"""A host as it would be with some files and links changed, without writing anything."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from typing import Optional

from tuner.host.base import MAX_FILE_BYTES, DirectoryEntry, Host, Stat, decode, encode
from tuner.host.view import HostView
from tuner.model.patch import FileChange, Link
from tuner.model.unknown import Fact, Unknown


class OverlayHost(HostView):
    def __init__(self, below: Host, files: Mapping[str, bytes]) -> None:
        super().__init__(below)
        self._links = {x: decode(data) for x, data in files.items() if isinstance(data, Link)}
        self._files = {below.real_path(x): y for x, y in files.items() if x not in self._links}
        self._entries: dict[str, dict[str, DirectoryEntry]] = {}
        # A new file of a checkout also shows in the server's directory that it is mounted in.
        new = below.checkout and below.checkout.addition
        mounted = [below.checkout.on_the_server(new.local)] if below.checkout and new else []
        for path in (*self._files, *self._links, *(x for x in mounted if self._has(x))):
            directory, name = posixpath.split(path)
            entry = DirectoryEntry(name, "link" if path in self._links else "file")
            self._entries.setdefault(directory, {})[name] = entry
            while directory != "/":
                directory, name = posixpath.split(directory)
                self._entries.setdefault(directory, {})[name] = DirectoryEntry(name, "directory")

    def _has(self, path: str) -> bool:
        return self._below.real_path(path) in self._files

    def read_bytes(
        self, path: str, *, limit_bytes: int = MAX_FILE_BYTES, follow: bool = True
    ) -> Fact[Optional[bytes]]:
        if (target := self._link_at(path)) is not None:
            real = self.real_path(path)
            return (
                self.read_bytes(real, limit_bytes=limit_bytes) if target and real != path else None
            )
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
        kept = (x for x in entries if self._link_at(posixpath.join(path, x)) != "")
        return tuple(entries[name] for name in sorted(kept, key=encode))

    def read_link(self, path: str) -> Fact[Optional[str]]:
        target = self._link_at(path)
        return self._below.read_link(path) if target is None else target or None

    def real_path(self, path: str) -> str:
        target = self._link_at(path)
        if target is None:
            return super().real_path(path)
        directory, name = posixpath.split(path)
        home = self._below.real_path(directory)
        return super().real_path(posixpath.join(home, target)) if target else f"{home}/{name}"

    def _link_at(self, path: str) -> str | None:
        """Where a changed link leads; empty if it is gone. Only links to files are changed."""
        if not self._links:
            return None
        directory, name = posixpath.split(path)
        return self._links.get(posixpath.join(super().real_path(directory), name))

    def stat(self, path: str, *, follow: bool = True) -> Fact[Optional[Stat]]:
        if (target := self._link_at(path)) is not None:
            if target and not follow:
                return Stat("link", len(target), 0o777, 0, 0, 0.0, (0, hash(path)), 1)
            real = self.real_path(path)
            return self.stat(real) if target and real != path else None
        below = self._below.stat(path, follow=follow)
        if below is not None:
            return below
        real = self.real_path(path)
        if real in self._files:
            return Stat("file", len(self._files[real]), 0o644, 0, 0, 0.0, (0, hash(real)), 1)
        if real in self._entries:
            return Stat("directory", 0, 0o755, 0, 0, 0.0, (0, hash(real)), 1)
        return None


def found_at(host: Host, change: FileChange) -> Fact[Optional[bytes]]:
    """What the host has now, to compare with the change's `before` and `after`."""
    if not change.is_link:
        return host.read_bytes(change.path)
    target = host.read_link(change.path)
    if target is None and host.stat(change.path, follow=False) is not None:
        return Unknown(f"{change.path} is not a link")
    return target if isinstance(target, Unknown) else Link(encode(target or ""))
