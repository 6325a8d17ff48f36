"""Writes under a root directory: synced, atomic, and never through a link.

Paths are real ones, so a link on the way was put there since they were resolved. Following it
could lead out of a container, or from a tenant's directory to any file.
"""

from __future__ import annotations

import errno
import logging
import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from tuner.apply.model import FileAttributes
from tuner.host.base import Host
from tuner.host.root import RootHost
from tuner.model.patch import NO_LINK, Link

SELINUX_LABEL = "security.selinux"
NEW_FILE_MODE = 0o644
NEW_DIRECTORY_MODE = 0o755

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY
_WALK = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
_PLAIN = os.O_NOFOLLOW | os.O_NONBLOCK
# The kernel derives these from a file's contents and inode, so a copy of them would be false.
_DERIVED = ("security.ima", "security.evm")


@dataclass(frozen=True)
class WritableTree:
    root: str = "/"

    @classmethod
    def of(cls, host: Host) -> WritableTree:
        return cls((host.directory or "/") if isinstance(host, RootHost) else "/")

    @contextmanager
    def parent(self, path: str) -> Iterator[tuple[int, str]]:
        """A descriptor of the path's directory, and its name there. Errors name the whole path."""
        *directories, name = path.strip("/").split("/")
        try:
            if ".." in (*directories, name):
                raise OSError(errno.EINVAL, "the path holds `..`")
            descriptor = os.open(self.root, _WALK)
            try:
                for each in directories:
                    inner = os.open(each, _WALK | os.O_NOFOLLOW, dir_fd=descriptor)
                    os.close(descriptor)
                    descriptor = inner
                yield descriptor, name
            finally:
                os.close(descriptor)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None

    @contextmanager
    def opened(self, path: str, flags: int = os.O_RDONLY) -> Iterator[int]:
        if flags == os.O_RDONLY:
            logging.getLogger("tuner").debug("reading %s", path)
        with self.parent(path) as (directory, name):
            descriptor = os.open(name or ".", flags | _PLAIN, 0o600, dir_fd=directory)
            try:
                yield descriptor
            finally:
                os.close(descriptor)

    def status(self, path: str) -> os.stat_result | None:
        with suppress(FileNotFoundError), self.parent(path) as (directory, name):
            return os.stat(name or ".", dir_fd=directory, follow_symlinks=False)
        return None

    def read(self, path: str) -> bytes | None:
        found = self.status(path)
        if found is None:
            return None
        if not stat.S_ISREG(found.st_mode):
            raise OSError(errno.EINVAL, "not a regular file", path)
        with self.opened(path) as descriptor, open(descriptor, "rb", closefd=False) as stream:
            return stream.read()

    def content(self, path: str, *, is_link: bool) -> bytes | None:
        """Of a file or of a link, whichever it is meant to be."""
        if not is_link:
            return self.read(path)
        with suppress(FileNotFoundError), self.parent(path) as (directory, name):
            return Link(os.fsencode(os.readlink(name, dir_fd=directory)))
        return NO_LINK

    def link(self, path: str, target: bytes) -> None:
        self.remove(path)
        with self.parent(path) as (directory, name):
            os.symlink(os.fsdecode(target), name, dir_fd=directory)

    def names(self, path: str) -> list[str]:
        with suppress(FileNotFoundError), self.opened(path, _DIRECTORY) as descriptor:
            return sorted(os.listdir(descriptor))
        return []

    def attributes(self, path: str) -> FileAttributes | None:
        if self.status(path) is None:
            return None
        with self.opened(path) as descriptor:
            found, extended = os.fstat(descriptor), _extended(descriptor)
        return FileAttributes(found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode), extended)

    def missing_directories(self, path: str) -> list[str]:
        """The path and those above it that do not exist, outermost first."""
        if self.status(path):
            return []
        return [*self.missing_directories(posixpath.dirname(path)), path]

    def nearest_directory(self, path: str) -> str:
        missing = self.missing_directories(path)
        return posixpath.dirname(missing[0]) if missing else path

    def can_write(self, path: str) -> bool:
        with suppress(OSError), self.parent(path) as (directory, name):
            return os.access(name or ".", os.W_OK, dir_fd=directory, effective_ids=True)
        return False

    def make_directory(self, path: str, mode: int = NEW_DIRECTORY_MODE) -> None:
        with suppress(FileExistsError), self.parent(path) as (directory, name):
            umask = os.umask(0)
            try:
                os.mkdir(name, mode, dir_fd=directory)
            finally:
                os.umask(umask)
            _sync(directory)

    def create(self, path: str, data: bytes, attributes: FileAttributes | None = None) -> None:
        """A file that is private until it has been given these attributes."""
        self.remove(path)
        with self.opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
            _write(descriptor, data)
            if attributes:
                _give(descriptor, attributes)
            os.fsync(descriptor)

    def give(self, path: str, attributes: FileAttributes) -> None:
        with self.opened(path) as descriptor:
            _give(descriptor, attributes)
            os.fsync(descriptor)

    def rename(self, source: str, path: str) -> None:
        with self.parent(source) as (old, old_name), self.parent(path) as (new, name):
            os.replace(old_name, name, src_dir_fd=old, dst_dir_fd=new)
            _sync(new)

    def overwrite(self, path: str, data: bytes) -> None:
        """For a file that must keep its inode. Blank lines cover the old end until it is cut."""
        with self.opened(path, os.O_WRONLY) as descriptor:
            size = os.fstat(descriptor).st_size
            if len(data) > size:  # Takes the space first, so that a full disk harms nothing.
                os.lseek(descriptor, size, os.SEEK_SET)
                _write(descriptor, b"\n" * (len(data) - size))
                os.fsync(descriptor)
                os.lseek(descriptor, 0, os.SEEK_SET)
            _write(descriptor, data.ljust(size, b"\n"))
            os.ftruncate(descriptor, len(data))
            os.fsync(descriptor)

    def remove(self, path: str) -> None:
        if self.status(path):
            with self.parent(path) as (directory, name):
                os.unlink(name, dir_fd=directory)
                _sync(directory)

    def remove_if_empty(self, path: str) -> None:
        if self.status(path) and not self.names(path):
            with self.parent(path) as (directory, name):
                os.rmdir(name, dir_fd=directory)
                _sync(directory)


def _sync(directory: int) -> None:
    descriptor = os.open(".", _DIRECTORY, dir_fd=directory)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network filesystems cannot sync a directory.
            raise
    finally:
        os.close(descriptor)


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _extended(descriptor: int) -> dict[str, str]:
    if not hasattr(os, "listxattr"):
        return {}
    try:
        names = [name for name in os.listxattr(descriptor) if name not in _DERIVED]
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    return {name: os.getxattr(descriptor, name).hex() for name in names}


def _give(descriptor: int, attributes: FileAttributes) -> None:
    """The owner first, because a change of owner clears some bits of the mode."""
    found = os.fstat(descriptor)
    if (found.st_uid, found.st_gid) != (attributes.uid, attributes.gid):
        os.fchown(descriptor, attributes.uid, attributes.gid)
    inherited = _extended(descriptor)  # Such as the directory's default ACL.
    for name in inherited.keys() - attributes.extended.keys() - {SELINUX_LABEL}:
        os.removexattr(descriptor, name)
    for name, value in attributes.extended.items():
        if inherited.get(name) != value:
            os.setxattr(descriptor, name, bytes.fromhex(value))
    os.fchmod(descriptor, attributes.mode)
