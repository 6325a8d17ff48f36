"""Links in the document roots that lead to a network filesystem.

Nothing on that filesystem is touched: a dead file server would hang the run.
"""

from __future__ import annotations

import posixpath
import re
from collections import deque
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import islice

from tuner.host.base import Host
from tuner.host.files import MAX_LINKS
from tuner.model.unknown import known
from tuner.probe.apache.content.sample import MAX_DIRECTORIES, is_static_name, is_walkable, listing

MOST_LINKS_TRIED = 200  # In each tree.
MOST_LINKS_KEPT = 20

# A tenant chooses these names, and they go into a Directory section.
_PLAIN_PATH = r"[\w./@+ -]+"


def remote_links(
    host: Host, roots: Sequence[str], remote: Container[str], types: Mapping[str, str]
) -> dict[str, str]:
    """Each link with its filesystem's type. `types` has the network mounts, by mount point."""
    found: dict[str, str] = {}
    for root in filter(lambda root: is_walkable(host, root), roots):
        links = islice(_links(host, root, remote, MAX_DIRECTORIES // len(roots)), MOST_LINKS_TRIED)
        typed = ((link, kind) for link in links if (kind := _type_under(host, link, types)))
        found.update(islice(typed, MOST_LINKS_KEPT))
    return found


def _links(host: Host, root: str, remote: Container[str], directories: int) -> Iterator[str]:
    pending = deque([root.rstrip("/")])
    for _ in range(directories):
        if not pending:
            return
        directory = pending.popleft()
        for name, kind in listing(host, directory, root):
            path = f"{directory}/{name}"
            if kind == "directory" and path not in remote:
                pending.append(path)
            elif kind == "link" and re.fullmatch(_PLAIN_PATH, path) and not is_static_name(name):
                yield path


def _type_under(host: Host, path: str, types: Mapping[str, str]) -> str | None:
    """Resolves the path only as far as the first network mount."""
    real, ahead, links_left = "/", path.split("/")[::-1], MAX_LINKS
    while ahead and links_left:
        step = posixpath.normpath(posixpath.join(real, ahead.pop()))
        if step in types:
            return types[step]
        if target := known(host.read_link(step)):
            real, links_left = "/" if target.startswith("/") else real, links_left - 1
            ahead += target.split("/")[::-1]
        else:
            real = step
    return None
