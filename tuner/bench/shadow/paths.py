"""The shadow's own paths and ports. Both sides of a comparison get the same ones."""

from __future__ import annotations

import os
import secrets
import socket

from tuner.bench.shadow.model import LOOPBACK
from tuner.model.errors import InputError

PREFIX = "tuner-shadow-"
# On disk, unlike /tmp on many systems: logs in a tmpfs would count as the shadow's memory.
_PARENT = "/var/tmp"
# Below the ports that clients are given, one of which could take it between two starts.
_PORTS = range(20_000, 32_000)
_ATTEMPTS = 100
_LONGEST_PARENT = 50  # A socket's whole path has 107 bytes.


class ShadowPaths:
    def __init__(self) -> None:
        self.directory = os.path.join(_parent(), PREFIX + secrets.token_hex(6))
        self._numbers: dict[str, int] = {}
        self._ports: dict[str, int] = {}

    def path(self, name: str) -> str:
        return f"{self.directory}/{name}"

    def stand_in(self, kind: str, original: str) -> str:
        """One for each original, so that the shadow holds as many descriptors."""
        return self.path(f"{kind}-{self._numbers.setdefault(original, len(self._numbers))}")

    def port(self, original: str) -> int:
        if original not in self._ports:
            self._ports[original] = self._free_port()
        return self._ports[original]

    def _free_port(self) -> int:
        for _ in range(_ATTEMPTS):
            port = secrets.choice(_PORTS)
            with socket.socket() as probe:
                try:
                    probe.bind((LOOPBACK, port))
                except OSError:
                    continue
            if port not in self._ports.values():
                return port
        raise InputError(f"found no free port on {LOOPBACK} for the shadow")


def _parent() -> str:
    for parent in (os.environ.get("TMPDIR", ""), _PARENT, "/tmp"):
        # The path goes unquoted into two configuration languages.
        plain = parent.isascii() and all(x.isalnum() or x in "/._-" for x in parent)
        fits = plain and parent.startswith("/") and len(parent) <= _LONGEST_PARENT
        if fits and os.access(parent, os.W_OK) and (os.geteuid() or _open_to_workers(parent)):
            return parent
    raise InputError("no temporary directory can hold the shadow; set TMPDIR to a short path")


def _open_to_workers(path: str) -> bool:
    path = os.path.realpath(path)
    return bool(os.stat(path).st_mode & 0o001) and (
        path == "/" or _open_to_workers(os.path.dirname(path))
    )
