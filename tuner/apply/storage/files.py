"""Puts a set of files in place."""

from __future__ import annotations

import errno
import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from tuner.apply.model import FileAttributes, FileRecord
from tuner.apply.storage.tree import NEW_FILE_MODE, SELINUX_LABEL, WritableTree

Content = tuple[FileRecord, "bytes | None"]  # None removes the file.


def put_in_place(
    tree: WritableTree, contents: Sequence[Content], directories: Sequence[str] = ()
) -> None:
    """All are written before the first is renamed, so a full disk leaves every file as it was."""
    pending = [(x, data) for x, data in contents if tree.content(x.path, is_link=x.is_link) != data]
    withheld = {}
    for record, data in pending:
        if record.is_link:
            if data:
                tree.link(record.scratch, data)
        elif data is not None:
            attributes = _attributes(tree, record)
            if _waits_in_the_open(tree, record):
                withheld[record.path] = attributes
                attributes = replace(attributes, mode=attributes.mode & 0o700)
            tree.create(record.scratch, data, attributes)
    for directory in directories:
        tree.make_directory(directory)
    for record, data in pending:
        if data is None or (record.is_link and not data):
            tree.remove(record.path)
        elif record.is_link:
            tree.rename(record.scratch, record.path)
        else:
            _replace(tree, record, data)
            if record.path in withheld:
                tree.give(record.path, withheld[record.path])
    for record, _ in contents:
        tree.remove(record.scratch)


def obstacles(tree: WritableTree, records: Sequence[FileRecord]) -> Iterator[str]:
    """The files and directories that this user could not write."""
    for record in records:
        found = None if record.is_link else tree.status(record.path)
        places = (posixpath.dirname(record.path), posixpath.dirname(record.scratch))
        needed = [*map(tree.nearest_directory, places), *([record.path] if found else [])]
        if os.geteuid() != 0 and found and found.st_uid != os.geteuid():
            yield record.path  # Its replacement could not be given the same owner.
        yield from (path for path in needed if not tree.can_write(path))


def _waits_in_the_open(tree: WritableTree, record: FileRecord) -> bool:
    """Whether its temporary file lies outside a directory that keeps some users from the file."""
    outside = PurePosixPath(record.scratch).parents
    between = (tree.status(str(x)) for x in PurePosixPath(record.path).parents if x not in outside)
    return any(found and found.st_mode & 0o011 != 0o011 for found in between)


def _replace(tree: WritableTree, record: FileRecord, data: bytes) -> None:
    """A rename would part a file from its hard links, and fails on one that is a mount point."""
    found = tree.status(record.path)
    if found is None or found.st_nlink == 1:
        try:
            tree.rename(record.scratch, record.path)
            return
        except OSError as error:
            if found is None or error.errno not in (errno.EBUSY, errno.EXDEV):
                raise
    tree.overwrite(record.path, data)


def _attributes(tree: WritableTree, record: FileRecord) -> FileAttributes:
    """A new file has its directory's label, as if it had been made there."""
    own = tree.attributes(record.path) or record.attributes
    if own:
        return own
    above = tree.attributes(tree.nearest_directory(posixpath.dirname(record.path)))
    label = {k: v for k, v in (above.extended if above else {}).items() if k == SELINUX_LABEL}
    return FileAttributes(os.geteuid(), os.getegid(), NEW_FILE_MODE, label)
