"""File access that never blocks on a FIFO, opens a device or reads without bound."""

from __future__ import annotations

import errno
import logging
import os
import posixpath
import re
import stat
from abc import abstractmethod
from operator import attrgetter
from typing import BinaryIO, Optional

from tuner.host.base import MAX_FILE_BYTES, DirectoryEntry, Host, Kind, Stat
from tuner.model.units import format_size
from tuner.model.unknown import Fact, Unknown

log = logging.getLogger("tuner")

_OPEN_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | os.O_CLOEXEC
_WALK_FLAGS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_CLOEXEC
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ESRCH)
_CHUNK_BYTES = 65536
_NAME = attrgetter("name")
MAX_LINKS = 40  # As Linux.
# These name whichever process opens them: followed from here, they would be tuner's own output.
_OWN_OUTPUT = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/[^/]+/fd/\d+")

# Begins the reason of every file refused for its kind or size, rather than for permissions.
REFUSED = "refusing to read"


class FileHost(Host):
    """A host whose files are somewhere in this machine's filesystem."""

    @abstractmethod
    def locate(self, path: str, *, follow: bool = True) -> str:
        """Where this machine finds the host's `path`. May raise OSError."""

    def read_bytes(
        self, path: str, *, limit_bytes: int = MAX_FILE_BYTES, follow: bool = True
    ) -> Fact[Optional[bytes]]:
        log.debug("reading %s", path)
        try:
            local = self.locate(path, follow=follow)
            found = os.stat(local, follow_symlinks=follow)
            if not stat.S_ISREG(found.st_mode):
                return self._irregular(path, found.st_mode)
            if found.st_size > limit_bytes:
                return _too_large(path, limit_bytes)
            descriptor = self._open(path, local) if follow else self._open_plainly(path)
            try:
                data = _read_up_to(descriptor, limit_bytes, found.st_size)
            finally:
                os.close(descriptor)
        except (OSError, ValueError) as error:
            return b"" if follow and self.real_path(path) == os.devnull else _failure(path, error)
        return data if len(data) <= limit_bytes else _too_large(path, limit_bytes)

    def open_log(self, path: str) -> Fact[Optional[BinaryIO]]:
        log.debug("reading %s", path)
        try:
            real, link_owners = self._trace(path)
            if _OWN_OUTPUT.fullmatch(real):
                remedy = "pipe that output into `tuner logs -` or `tuner recommend --log -`"
                return Unknown(f"{path} is the server's standard output, not a file", remedy)
            if real == os.devnull:
                return None
            mode = os.stat(self.locate(real)).st_mode
            if not stat.S_ISREG(mode):
                return _not_regular(path, mode)
            stream = os.fdopen(self._open_plainly(real), "rb")
        except (OSError, ValueError) as error:
            return _failure(path, error)
        found = os.fstat(stream.fileno())
        if stat.S_ISREG(found.st_mode) and link_owners <= {0, os.geteuid(), found.st_uid}:
            return stream
        stream.close()
        return Unknown(f"{REFUSED} {path}: another user's link leads to it")

    def _trace(self, path: str) -> tuple[str, set[int]]:
        """The real path, and the owners of the links on the way to it."""
        real, ahead = "/", path.split("/")[::-1]
        owners: list[int] = []
        while ahead:
            whole = posixpath.join(real, *ahead[::-1])
            if _OWN_OUTPUT.fullmatch(whole):
                return whole, set(owners)
            step = posixpath.normpath(posixpath.join(real, ahead.pop()))
            local = self.locate(step, follow=False)
            if step == real or not os.path.islink(local):
                real = step
                continue
            owners.append(os.lstat(local).st_uid)
            if len(owners) > MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            target = os.readlink(local)
            real = "/" if target.startswith("/") else real
            ahead.extend(target.split("/")[::-1])
        return real, set(owners)

    def _irregular(self, path: str, mode: int) -> Fact[bytes]:
        if stat.S_ISCHR(mode) and self.real_path(path) == os.devnull:
            return b""
        return _not_regular(path, mode)

    def _open(self, path: str, local: str) -> int:
        return os.open(local, _OPEN_FLAGS)

    def _open_plainly(self, path: str) -> int:
        """Open one component at a time, so that nobody can swap a link in on the way."""
        *directories, name = [part for part in path.split("/") if part]
        if ".." in directories:
            raise OSError(errno.EINVAL, "the path holds `..`")
        descriptor = os.open(self.locate("/"), _WALK_FLAGS)
        try:
            for directory in directories:
                try:
                    inner = os.open(directory, _WALK_FLAGS | os.O_NOFOLLOW, dir_fd=descriptor)
                except NotADirectoryError:
                    raise OSError(errno.ELOOP, f"{directory} is a link") from None
                os.close(descriptor)
                descriptor = inner
            return os.open(name, _OPEN_FLAGS | os.O_NOFOLLOW, dir_fd=descriptor)
        finally:
            os.close(descriptor)

    def list_dir(self, path: str) -> Fact[Optional[tuple[DirectoryEntry, ...]]]:
        try:
            with os.scandir(self.locate(path)) as found:
                entries = [DirectoryEntry(entry.name, _entry_kind(entry)) for entry in found]
        except (OSError, ValueError) as error:
            return _failure(path, error)
        if "".join(map(_NAME, entries)).isascii():  # Then text sorts as its bytes do.
            return tuple(sorted(entries, key=_NAME))
        return tuple(sorted(entries, key=lambda entry: os.fsencode(entry.name)))

    def stat(self, path: str, *, follow: bool = True) -> Fact[Optional[Stat]]:
        try:
            found = os.stat(self.locate(path, follow=follow), follow_symlinks=follow)
        except (OSError, ValueError) as error:
            return _failure(path, error)
        return Stat(
            _KINDS.get(stat.S_IFMT(found.st_mode), "other"),
            found.st_size,
            stat.S_IMODE(found.st_mode),
            found.st_uid,
            found.st_gid,
            found.st_mtime,
            (found.st_dev, found.st_ino),
            found.st_nlink,
        )

    def read_link(self, path: str) -> Fact[Optional[str]]:
        try:
            return os.readlink(self.locate(path, follow=False))
        except OSError as error:
            return None if error.errno == errno.EINVAL else _failure(path, error)
        except ValueError as error:
            return _failure(path, error)


_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}


def _entry_kind(entry: os.DirEntry[str]) -> Kind:
    if entry.is_file(follow_symlinks=False):
        return "file"
    if entry.is_dir(follow_symlinks=False):
        return "directory"
    return "link" if entry.is_symlink() else "other"


def _read_up_to(descriptor: int, limit_bytes: int, expected_bytes: int) -> bytes:
    # Files in /proc claim to be empty, so the size is only a hint.
    first = os.read(descriptor, expected_bytes + 1 if expected_bytes else _CHUNK_BYTES)
    if len(first) in (0, expected_bytes):
        return first
    chunks, total = [first], len(first)
    while total <= limit_bytes and (chunk := os.read(descriptor, _CHUNK_BYTES)):
        chunks.append(chunk)
        total += len(chunk)
    return b"".join(chunks)


def _not_regular(path: str, mode: int) -> Unknown:
    what = {stat.S_IFDIR: "a directory", stat.S_IFIFO: "a FIFO", stat.S_IFLNK: "a link"}
    return Unknown(f"{REFUSED} {path}: it is {what.get(stat.S_IFMT(mode), 'a device or socket')}")


def _too_large(path: str, limit_bytes: int) -> Unknown:
    return Unknown(f"{REFUSED} {path}: it is larger than the limit of {format_size(limit_bytes)}")


def _failure(path: str, error: OSError | ValueError) -> Unknown | None:
    if not isinstance(error, OSError):
        return Unknown(f"cannot read {path!r}: {error}")
    if error.errno in _ABSENT:
        return None
    denied = error.errno in (errno.EACCES, errno.EPERM) and os.geteuid() != 0
    cause = (error.strerror or "unknown error").lower()
    return Unknown(f"cannot read {path}: {cause}", "run as root" if denied else "")
