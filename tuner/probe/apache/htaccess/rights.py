"""Who can reach a file: every user of the host, or the one that Apache runs as."""

from __future__ import annotations

import posixpath
from functools import cached_property

from tuner.host.base import Host, Stat
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.unknown import known

# The group's bit counts too: mode 604 keeps out the members of the file's group.
ALL_READ, ALL_ENTER = 0o044, 0o011


class PublicPaths:
    """Takes real paths, and looks at each directory once."""

    def __init__(self, host: Host) -> None:
        self._host = host
        # The mode of a copied tree's top says nothing about the machine that it came from.
        self._enterable = {"/": True}

    def all_may_read(self, path: str, found: Stat) -> bool:
        return found.mode & ALL_READ == ALL_READ and self.all_may_enter(posixpath.dirname(path))

    def all_may_enter(self, directory: str) -> bool:
        """This one and each above it. One that does not exist yet keeps nobody out."""
        if directory not in self._enterable:
            found = self._host.stat(directory)
            is_open = found is None or (
                isinstance(found, Stat) and found.mode & ALL_ENTER == ALL_ENTER
            )
            above = posixpath.dirname(directory)
            self._enterable[directory] = is_open and self.all_may_enter(above)
        return self._enterable[directory]


class RunUser:
    """The account of Apache's workers. One that cannot be looked up has everybody's rights."""

    def __init__(self, host: Host, servers: VirtualHosts) -> None:
        self._host, self._main = host, servers.main

    def may_enter(self, directory: Stat) -> bool:
        if directory.mode & 0o111 == 0o111:
            return True
        if self._account is None:
            return False
        uid, gids = self._account
        right = 0o100 if directory.uid == uid else 0o010 if directory.gid in gids else 0o001
        return bool(directory.mode & right)

    @cached_property
    def _account(self) -> tuple[int, frozenset[int]] | None:
        user, group = (
            "".join(line.text for line in self._main.own(name)[-1:]) for name in ("user", "group")
        )
        for name, _, uid, *_ in self._rows("/etc/passwd"):
            if user in (name, f"#{uid}"):
                gids = (
                    int(gid)
                    for own, _, gid, members, *_ in self._rows("/etc/group")
                    if group in (own, f"#{gid}") or name in members.split(",")
                )
                return int(uid), frozenset(gids)
        return None

    def _rows(self, path: str) -> list[list[str]]:
        rows = (line.split(":") for line in (known(self._host.read_text(path)) or "").split("\n"))
        return [row for row in rows if len(row) > 3 and row[2].isdecimal()]
