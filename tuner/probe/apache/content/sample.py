"""A bounded sample of the sizes and types of the files under the document roots.

Tenants can write in these trees, so no link inside one is followed and no file is opened.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Container, Iterator, Sequence

from tuner.host.base import DirectoryEntry, Host, Stat
from tuner.model.content import LARGE_FILE_BYTES, SMALL_FILE_BYTES, TreeSample, lineage
from tuner.model.units import KIB
from tuner.model.unknown import known

MAX_TREES = 20
# All trees share these equally.
MAX_DIRECTORIES = 400
MAX_FILES = 2000
MAX_ENTRIES = 40_000
MAX_DIRECTORY_BYTES = 512 * KIB  # Some 15,000 names: listing more takes too long.
MOST_PER_DIRECTORY = 50
WORTH_COMPRESSING_BYTES = KIB

_CODE = {"php", "phtml", "inc", "module", "py", "pyc", "pl", "cgi", "rb", "po", "mo", "twig"}
_TEXT = {"html", "htm", "css", "js", "mjs", "json", "svg", "xml"}
_ASSETS = {"css", "js", "mjs", "svg", "png", "jpg", "jpeg", "gif", "webp", "avif", "woff", "woff2"}
_NOT_SERVED = ("node_modules", "vendor")


def sample_trees(
    host: Host, roots: Sequence[str], remote: Container[str]
) -> tuple[TreeSample, ...]:
    """Directories in `remote` are not entered: a dead file server would hang the run."""
    samples = []
    for root in roots:
        if is_walkable(host, root):
            files = list(_files(host, root, remote, len(roots)))
            samples.append(
                TreeSample(
                    root,
                    len(files),
                    small=sum(size <= SMALL_FILE_BYTES for _, size in files),
                    large=sum(size >= LARGE_FILE_BYTES for _, size in files),
                    text=sum(x in _TEXT and size >= WORTH_COMPRESSING_BYTES for x, size in files),
                    assets=sum(suffix in _ASSETS for suffix, _ in files),
                )
            )
    return tuple(samples)


def is_walkable(host: Host, root: str) -> bool:
    return host.is_dir(root) and not any(map(host.is_foreign_link, lineage(root)))


def is_static_name(name: str) -> bool:
    return "." in name and _suffix(name) in _CODE | _TEXT | _ASSETS


def listing(host: Host, path: str, root: str) -> tuple[DirectoryEntry, ...]:
    """Empty for a huge directory, and for a link other than the root itself."""
    own = host.stat(f"{path}/.") if path == root else host.stat(path, follow=False)
    if not isinstance(own, Stat) or own.kind != "directory" or own.size_bytes > MAX_DIRECTORY_BYTES:
        return ()
    return known(host.list_dir(path)) or ()


def _files(host: Host, root: str, remote: Container[str], trees: int) -> Iterator[tuple[str, int]]:
    """Suffixes and sizes, breadth first, and spread evenly over each directory's names."""
    pending = deque([root.rstrip("/")])
    files_left, entries_left = MAX_FILES // trees, MAX_ENTRIES // trees
    for _ in range(MAX_DIRECTORIES // trees):
        if not pending or min(files_left, entries_left) <= 0:
            return
        path = pending.popleft()
        entries = listing(host, path, root)
        entries_left -= len(entries)
        shown = [x for x in entries if not x.name.startswith(".") and x.name not in _NOT_SERVED]
        below = (f"{path}/{entry.name}" for entry in shown if entry.kind == "directory")
        pending += (directory for directory in below if directory not in remote)
        names = [x.name for x in shown if x.kind == "file" and _suffix(x.name) not in _CODE]
        quota = min(MOST_PER_DIRECTORY, max(1, files_left // (len(pending) + 1)))
        for name in names[:: max(1, math.ceil(len(names) / quota))]:
            files_left -= 1
            found = host.stat(f"{path}/{name}", follow=False)
            if isinstance(found, Stat) and found.kind == "file":
                yield _suffix(name), found.size_bytes


def _suffix(name: str) -> str:
    return name.rpartition(".")[2].lower()
