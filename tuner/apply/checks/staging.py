"""Shows a program the new files at their real paths, in a mount namespace of its own."""

from __future__ import annotations

import ctypes
import os
import stat
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from tuner.apply.model import Command
from tuner.apply.services.commands import CommandResult, run
from tuner.apply.storage.tree import WritableTree
from tuner.model.patch import Link

_CLONE_NEWNS = 0x20000
_MS_BIND, _MS_REC, _MS_PRIVATE = 0x1000, 0x4000, 0x40000


def run_over(
    files: Mapping[str, bytes], command: Command, env: Mapping[str, str]
) -> CommandResult | None:
    """None where this user, container or system has no mount namespaces."""
    with staged(files) as prepare:
        try:
            return run(command, env, prepare)
        except subprocess.SubprocessError:
            return None


@contextmanager
def staged(files: Mapping[str, bytes]) -> Iterator[Callable[[], None]]:
    """What a new process runs first to see these files. It fails without mount namespaces."""
    with tempfile.TemporaryDirectory(prefix="tuner-stage-") as stage:
        yield partial(_lay_over, ctypes.CDLL(None, use_errno=True), files, Path(stage))


def _like(original: str | Path, copy: Path) -> None:
    """A server that reads it as an ordinary user must have the same rights."""
    with suppress(OSError):
        found = os.lstat(original)
        if not copy.is_symlink():
            copy.chmod(stat.S_IMODE(found.st_mode))
        os.lchown(copy, found.st_uid, found.st_gid)


def _lay_over(libc: ctypes.CDLL, files: Mapping[str, bytes], stage: Path) -> None:
    def mount(source: str | Path, target: str | Path, flags: int, kind: bytes = b"") -> None:
        if libc.mount(os.fsencode(source), os.fsencode(target), kind, flags, None):
            raise OSError(ctypes.get_errno(), "cannot mount")

    os.umask(0o022)
    if libc.unshare(_CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "cannot unshare")
    mount("none", "/", _MS_REC | _MS_PRIVATE)  # Before anything else, or mounts would spread.
    mount("tmpfs", stage, 0, b"tmpfs")  # Nothing is left behind, and nothing reaches a disk.

    # A new name cannot be mounted, so its directory is replaced with a likeness that has it.
    links = {path: data for path, data in files.items() if isinstance(data, Link)}
    new = [path for path in files if path in links or not os.path.lexists(path)]
    homes = {path: WritableTree().nearest_directory(os.path.dirname(path)) for path in new}
    for number, home in enumerate(sorted(set(homes.values()))):
        if stage.is_relative_to(home):
            raise OSError("the stage would hide itself")
        likeness = stage / f"directory-{number}"
        likeness.mkdir()
        _like(home, likeness)
        for entry in (x for x in Path(home).iterdir() if str(x) not in links):
            stand_in = likeness / entry.name
            if entry.is_symlink():
                stand_in.symlink_to(os.readlink(entry))
                _like(entry, stand_in)
                continue
            (stand_in.mkdir if entry.is_dir() else stand_in.touch)()
            mount(entry, stand_in, _MS_BIND | _MS_REC)
        for path in (path for path in new if homes[path] == home):
            stand_in = likeness / os.path.relpath(path, home)
            stand_in.parent.mkdir(parents=True, exist_ok=True)
            if path not in links:
                stand_in.touch()
            elif links[path]:
                stand_in.symlink_to(os.fsdecode(links[path]))
        mount(likeness, home, _MS_BIND | _MS_REC)
    for number, path in enumerate(x for x in files if x not in links):
        copy = stage / f"file-{number}"
        copy.write_bytes(files[path])
        _like(path, copy)
        mount(copy, path, _MS_BIND)
