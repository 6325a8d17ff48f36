"""A copy or mount of another machine's filesystem."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping, Sequence

from tuner.host.base import Hardware, Output, Process
from tuner.host.files import MAX_LINKS, FileHost
from tuner.model.errors import InputError
from tuner.model.unknown import Fact, Unknown


class RootHost(FileHost):
    """Links and `..` resolve inside the directory, and nothing in it is run."""

    live = False

    def __init__(self, directory: str) -> None:
        if not os.path.isdir(directory):
            raise InputError("no such directory", directory)
        self.directory = os.path.abspath(directory).rstrip("/")
        self._resolved: dict[str, str] = {}

    def locate(self, path: str, *, follow: bool = True) -> str:
        return self._on_disk(self._resolve(path, follow, MAX_LINKS) or "/")

    def _on_disk(self, resolved: str) -> str:
        return self.directory + resolved

    def real_path(self, path: str) -> str:
        try:
            return self._resolve(path, True, MAX_LINKS) or "/"
        except (OSError, ValueError):
            return path

    def _resolve(self, path: str, follow: bool, links_left: int) -> str:
        """The real path inside the root, with "" for the root itself."""
        head, _, name = path.rstrip("/").rpartition("/")
        parent = self._resolve_directory(head, links_left)
        if name in ("", "."):
            return parent
        if name == "..":
            return parent.rpartition("/")[0]
        resolved = f"{parent}/{name}"
        if not follow:
            return resolved
        try:
            target = os.readlink(self._on_disk(resolved))
        except OSError:  # Not a link, or not there.
            return resolved
        if links_left == 0:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        absolute = target if target.startswith("/") else f"{parent}/{target}"
        return self._resolve(absolute, True, links_left - 1)

    def _resolve_directory(self, path: str, links_left: int) -> str:
        resolved = self._resolved.get(path)
        if resolved is None:
            resolved = ""
            for name in filter(None, path.split("/")):
                self._resolved.setdefault(resolved, resolved)
                resolved = self._resolve(f"{resolved}/{name}", True, links_left)
            self._resolved[path] = resolved
        return resolved

    def processes(self) -> Fact[tuple[Process, ...]]:
        return Unknown("a copied tree has no processes", "run tuner on the host")

    def hardware(self) -> Fact[Hardware]:
        return Unknown("a copied tree does not show its hardware", "give --memory and --cpus")

    def query(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Fact[Output]:
        return Unknown("nothing in a copied tree is run")
