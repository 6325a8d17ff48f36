"""Writes a patch's files under a directory, each at its path on the host."""

from __future__ import annotations

import os
from pathlib import Path

from tuner.host.base import Stat
from tuner.host.root import RootHost
from tuner.model.errors import InputError
from tuner.workflows.patching import Proposal


def write_files(proposal: Proposal, out: str) -> list[str]:
    """Returns the paths written, relative to `out`."""
    host, patch = proposal.subject.host, proposal.patch
    directory = Path(out).resolve()
    if host and directory == Path(host.directory if isinstance(host, RootHost) else "/").resolve():
        raise InputError("--out is the server's own root; `tuner apply` installs a plan", out)
    written = []
    try:
        for file in patch.files:
            found = host and host.stat(file.path)
            # A configuration file may hold passwords, so its copy is no more open than it is.
            mode = found.mode & 0o777 if isinstance(found, Stat) else 0o644
            written.append(_write(directory, file.path.lstrip("/"), file.after, mode))
        for name, text in patch.snippets.items():
            written.append(_write(directory, name, text.encode("utf-8", "surrogateescape"), 0o644))
    except OSError as error:
        raise InputError(f"cannot write: {error.strerror}", error.filename or out) from None
    return written


def _write(directory: Path, name: str, data: bytes, mode: int) -> str:
    path = directory / name
    if not path.parent.resolve().is_relative_to(directory):
        raise InputError("a link leads out of the output directory", str(path.parent))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # Never through a link that stands there.
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
        os.fchmod(stream.fileno(), mode)
        stream.write(data)
    return name
