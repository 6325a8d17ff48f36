"""Writes reports, which are private, and metrics, which anybody may read."""

from __future__ import annotations

import os
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from tuner.formats.documents import is_replaceable, replace_file
from tuner.host.base import Host, Stat
from tuner.model.errors import InputError
from tuner.pools.fpm_routes import pool_uses

if TYPE_CHECKING:
    from tuner.probe.subject import Subject


def write_report(path: str, text: str) -> None:
    """A new private file, even in the place of an older one. A device or a pipe is written to."""
    try:
        if is_replaceable(path):
            replace_file(path, text, "report")
            return
        with open(path, "w", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise InputError(f"cannot write: {error.strerror}", path) from None


def write_metrics(path: str, text: str) -> None:
    """In one step, and readable, since the collector runs as another user at any moment."""
    replace_file(path, text, "metrics file", mode=0o644)


def private_pools(subject: Subject) -> dict[str, str]:
    """A number for each pool whose name stands in a file that not everybody may read."""
    host = subject.host
    return {
        use.key: f"{use.fpm.name}/private-{number}"
        for number, use in enumerate(pool_uses(subject.facts), 1)
        if not (host and _is_public(host, use.pool.origin.file))
    }


def _is_public(host: Host, path: str) -> bool:
    real = PurePosixPath(host.real_path(path))
    # The top of a copied tree is not the host's own root directory.
    needs = {real: os.R_OK, **dict.fromkeys(list(real.parents)[:-1], os.X_OK)}
    return all(
        isinstance(found := host.stat(str(each)), Stat) and found.mode & right
        for each, right in needs.items()
    )
