"""Which filesystems hold the document roots and the logs, and how they are mounted."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Generic, Optional, TypeVar

from tuner.host.base import Host
from tuner.model.mounts import FstabEntry, Mount
from tuner.model.unknown import Fact, Unknown
from tuner.probe.system.fstab import parse_fstab, public_options
from tuner.probe.system.procfs import MountLine, parse_mountinfo
from tuner.probe.textfiles import read_config, text_of

T = TypeVar("T")

_FSTAB = "/etc/fstab"
_MAX_DEPTH = 200  # Far past any real path, and well within Python's recursion limit.
_MANY_NAMES = 200  # Past this many in one directory, listing it is cheaper than asking for each.


class _Links:
    """Tells which paths are links."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._asked: Counter[str] = Counter()
        self._listed: dict[str, set[str]] = {}

    def is_link(self, directory: str, name: str) -> bool:
        if directory in self._listed:
            return name in self._listed[directory]
        self._asked[directory] += 1
        if self._asked[directory] == _MANY_NAMES:
            entries = self._host.list_dir(directory or "/")
            if not isinstance(entries, Unknown):
                self._listed[directory] = {x.name for x in entries or () if x.kind == "link"}
        return isinstance(self._host.read_link(f"{directory}/{name}"), str)


class _MountFinder(Generic[T]):
    """Finds the mount under a path, resolving each directory once however many paths share it."""

    def __init__(self, host: Host, step: Callable[[Optional[T], str], Optional[T]]) -> None:
        self._host = host
        self._links = _Links(host)
        self._step = step  # From the mount under a path's parent to the mount under the path.
        self._seen: dict[str, tuple[str, Optional[T]]] = {"": ("", step(None, "/"))}

    def mount_of(self, path: str) -> Optional[T]:
        usable = path.startswith("/") and path.count("/") <= _MAX_DEPTH
        return self._visit(path)[1] if usable else None

    def _visit(self, path: str) -> tuple[str, Optional[T]]:
        found = self._seen.get(path)
        if found is None:
            head, _, name = path.rpartition("/")
            found = parent, mount = self._visit(head)
            real = f"{parent}/{name}"
            if name == ".." or (name and self._links.is_link(parent, name)):
                found = self._from_root(self._host.real_path(real))
            elif name not in ("", "."):
                found = real, self._step(mount, real)
            self._seen[path] = found
        return found

    def _from_root(self, real: str) -> tuple[str, Optional[T]]:
        path, mount = self._seen[""]
        for name in filter(None, real.split("/")):
            path = f"{path}/{name}"
            mount = self._step(mount, path)
        return path, mount


def read_mounts(
    host: Host, document_roots: Iterable[str], logs: Iterable[str], pid: Optional[int]
) -> Fact[tuple[Mount, ...]]:
    unread: list[Unknown] = []
    entries = parse_fstab(read_config(host, _FSTAB, unread) or "", _FSTAB)
    # An entry that is mounted at boot beats one that is not, and a later one an earlier.
    fstab = {
        host.real_path(entry.target): entry
        for entry in sorted(entries, key=_mounted_at_boot)
        if entry.target.startswith("/") and entry.type != "swap"
    }
    table = text_of(host, f"/proc/{pid or 'self'}/mountinfo")
    lines = parse_mountinfo(table or text_of(host, "/proc/self/mountinfo"))
    if lines:
        return _grouped(_mounted(host, lines, fstab), document_roots, logs)
    if fstab:
        return _grouped(_configured(host, fstab), document_roots, logs)
    if not (unread or host.live):
        return Unknown("a copied tree has no running kernel", "run tuner on the host")
    return unread[0] if unread else Unknown("there is no mount table and no fstab entry")


def _mounted_at_boot(entry: FstabEntry) -> bool:
    return "noauto" not in entry.options or "x-systemd.automount" in entry.options


def _grouped(
    mount_of: Callable[[str], Optional[Mount]], document_roots: Iterable[str], logs: Iterable[str]
) -> tuple[Mount, ...]:
    groups: dict[str, tuple[Mount, tuple[list[str], list[str]]]] = {}
    for column, paths in enumerate((document_roots, logs)):
        for path in dict.fromkeys(paths):
            if (mount := mount_of(path)) is not None:
                if mount.target not in groups:
                    groups[mount.target] = mount, ([], [])
                groups[mount.target][1][column].append(path)
    return tuple(
        replace(mount, document_roots=tuple(held[0]), logs=tuple(held[1]))
        for _, (mount, held) in sorted(groups.items())
    )


def _mounted(
    host: Host, lines: list[MountLine], fstab: dict[str, FstabEntry]
) -> Callable[[str], Optional[Mount]]:
    by_id = {line.id: line for line in lines}
    by_target: dict[str, list[MountLine]] = {}
    for line in lines:
        by_target.setdefault(line.target, []).append(line)

    def step(below: Optional[MountLine], path: str) -> Optional[MountLine]:
        # Following parents, rather than the longest prefix, passes over hidden mounts.
        for line in by_target.get(path, ()):
            if below is None or line.parent_id == below.id or line.parent_id not in by_id:
                below = line
        return below

    walk = _MountFinder(host, step)
    described: dict[str, Mount] = {}

    def mount_of(path: str) -> Optional[Mount]:
        line = walk.mount_of(path)
        if line is not None and line.id not in described:
            shown = line
            while shown.target not in fstab and _repeats(shown, by_id.get(shown.parent_id)):
                shown = by_id[shown.parent_id]
            options = public_options(f"{shown.options},{shown.filesystem_options}")
            described[line.id] = Mount(
                shown.target, shown.type, tuple(dict.fromkeys(options)), fstab.get(shown.target)
            )
        return None if line is None else described[line.id]

    return mount_of


def _repeats(line: MountLine, parent: Optional[MountLine]) -> bool:
    """Whether this only binds a directory onto itself, as systemd's sandboxing does."""
    if parent is None or parent.device != line.device or len(parent.target) >= len(line.target):
        return False
    inner = line.target.removeprefix(parent.target).lstrip("/")
    atimes = [{o for o in m.options.split(",") if "atime" in o} for m in (line, parent)]
    return posixpath.join(parent.root, inner) == line.root and atimes[0] == atimes[1]


def _configured(host: Host, fstab: dict[str, FstabEntry]) -> Callable[[str], Optional[Mount]]:
    options = Unknown("only fstab shows how it is mounted", "" if host.live else "run on the host")
    mounts = {
        target: Mount(target, entry.type, options, entry)
        for target, entry in fstab.items()
        if _mounted_at_boot(entry)
    }

    def step(below: Optional[Mount], path: str) -> Optional[Mount]:
        return mounts.get(path, below)

    sources = _MountFinder(host, step)
    for target, mount in mounts.items():
        entry = fstab[target]
        if {"bind", "rbind"} & set(entry.options) and (source := sources.mount_of(entry.source)):
            mounts[target] = replace(mount, type=source.type)
    return _MountFinder(host, step).mount_of
