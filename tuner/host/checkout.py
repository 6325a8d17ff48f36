"""A server of which there are only some files, each where it would be installed."""

from __future__ import annotations

import errno
import os
import posixpath
from typing import Optional

from tuner.host.base import DirectoryEntry, Stat, encode
from tuner.host.root import RootHost
from tuner.model.checkout import Checkout, Image, mounted
from tuner.model.unknown import Fact, Unknown


class CheckoutHost(RootHost):
    """Nothing of this machine shows but the mounts. A file's real path is the one here."""

    checkout: Checkout

    def __init__(self, checkout: Checkout, image: Image) -> None:
        super().__init__("/")
        self.checkout, self.image = checkout, image
        self._mounts = {**{local: local for local in checkout.mounts.values()}, **checkout.mounts}
        self._ways: dict[str, set[str]] = {}  # The directories that lead to the mounts.
        for path in self._mounts:
            while path != "/":
                path, name = posixpath.split(path)
                self._ways.setdefault(path, set()).add(name)

    def _on_disk(self, resolved: str) -> str:
        if local := mounted(resolved, self._mounts):
            return local
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))

    def _open_plainly(self, path: str) -> int:
        return RootHost("/")._open_plainly(self._on_disk(path))

    def real_path(self, path: str) -> str:
        real = super().real_path(path)
        return mounted(real, self._mounts) or real

    def stat(self, path: str, *, follow: bool = True) -> Fact[Optional[Stat]]:
        found = super().stat(path, follow=follow)
        if found is None and (real := super().real_path(path)) in self._ways:
            return Stat("directory", 0, 0o755, 0, 0, 0.0, (0, hash(real)), 1)
        return found

    def list_dir(self, path: str) -> Fact[Optional[tuple[DirectoryEntry, ...]]]:
        found, names = super().list_dir(path), self._ways.get(super().real_path(path))
        if not names or isinstance(found, Unknown):
            return found
        entries = {entry.name: entry for entry in found or ()}
        for name in names:
            if isinstance(below := self.stat(posixpath.join(path, name)), Stat):
                entries[name] = DirectoryEntry(name, below.kind)
        return tuple(entries[name] for name in sorted(entries, key=encode))
