"""Writes a patch's files under a directory, each at its path on the host, and saves the plan."""

from __future__ import annotations

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tuner.advice.pipeline import probe_and_advise
from tuner.apply.pending import pending_install
from tuner.apply.storage.saved_plan import NAME, dump_plan, load_plan
from tuner.host.base import Host, Stat, encode
from tuner.host.root import RootHost
from tuner.model.errors import InputError
from tuner.model.move import MOVE_RULE
from tuner.model.options import Options
from tuner.model.patch import Link
from tuner.model.selection import Selection
from tuner.patch.proposal import Proposal, propose
from tuner.probe.apache.htaccess.rights import ALL_READ, PublicPaths


class _Rights(NamedTuple):
    mode: int
    gid: int | None = None  # The group that the mode is meant for, unless everybody may read.


_PRIVATE, _PUBLIC = _Rights(0o600), _Rights(0o644)
REMOVALS = "remove-links.sh"
_REMOVE_FIRST = "# A copy of this directory cannot remove anything. Run this along with it.\n"


def generate(
    selection: Selection, options: Options, target: str, out: str
) -> tuple[Proposal, list[str]]:
    """`target` is "host", "container" or "ansible"."""
    if target != "host" and MOVE_RULE in options.remedies:
        raise InputError(f"--target {target} cannot carry {MOVE_RULE}; use `tuner diff --patch`")
    if target == "container":
        from tuner.export.container.proposal import container_proposal

        proposal = container_proposal(*probe_and_advise(selection, options))
    else:
        proposal = propose(selection, options)
    if target == "ansible":
        from tuner.export.role.write import write_role

        return proposal, write_role(proposal, out)
    return proposal, write_files(proposal, out)


def write_files(proposal: Proposal, out: str) -> list[str]:
    """Returns the paths written, relative to `out`."""
    host, patch = proposal.subject.host, proposal.patch
    directory = Path(out).resolve()
    if host and directory == Path(host.directory if isinstance(host, RootHost) else "/").resolve():
        raise InputError("--out is the server's own root; `tuner apply` installs a plan", out)
    written = []
    try:
        _remove_earlier_run(directory, {file.path for file in patch.files})
        # Before the files, since it is the list by which the next run knows them.
        plan = _write(directory, NAME, dump_plan(pending_install(proposal)), _PRIVATE)
        for file in patch.files:
            if file.after or not file.is_link:
                rights = _PUBLIC if file.is_link else _rights(host, file.path)
                written.append(_write(directory, file.path.lstrip("/"), file.after, rights))
        if gone := [x.path for x in patch.files if x.is_link and not x.after]:
            script = f"{_REMOVE_FIRST}rm {shlex.join(gone)}\n"
            written.append(_write(directory, REMOVALS, encode(script), _PUBLIC))
        for name, text in patch.snippets.items():
            rights = _rights(host if name == "fstab.snippet" else None, "/etc/fstab")
            written.append(_write(directory, name, encode(text), rights))
    except OSError as error:
        raise InputError(f"cannot write: {error.strerror}", error.filename or out) from None
    return [*written, plan]


def _rights(host: Host | None, path: str) -> _Rights:
    """A file may hold passwords, so its copy is no more open than it is behind its directories."""
    if host is None:
        return _PUBLIC
    if not PublicPaths(host).all_may_enter(os.path.dirname(host.real_path(path))):
        return _PRIVATE
    found = host.stat(path)
    if not isinstance(found, Stat):
        return _PUBLIC if found is None else _PRIVATE
    return _Rights(found.mode & 0o777, None if found.mode & ALL_READ == ALL_READ else found.gid)


def _remove_earlier_run(directory: Path, current: set[str]) -> None:
    """Its files would look like part of this plan. Only what tuner itself wrote is removed."""
    if not os.path.lexists(directory / NAME):
        return
    try:
        earlier = load_plan(str(directory / NAME)).files
    except InputError as error:
        raise InputError(f"{error}; remove it, or choose another --out") from None
    paths = {directory / x.path.lstrip("/"): x.after for x in earlier if x.path not in current}
    stale = [path for path in paths if path.resolve() == path and path.is_file()]
    links = (directory / x.path.lstrip("/") for x in earlier if x.is_link)
    stale += (x for x in links if x.parent.resolve() == x.parent and x.is_symlink())
    if any(x.is_link for x in earlier):
        (directory / REMOVALS).unlink(missing_ok=True)
    for path in stale:
        if not path.is_symlink() and path.read_bytes() != paths[path]:
            cause = "an earlier run's file, edited since and not in this plan; move it away"
            raise InputError(cause, str(path))
    for path in stale:
        path.unlink()
        with suppress(OSError):  # At the first that is not empty.
            for parent in path.relative_to(directory).parents:
                (directory / parent).rmdir()


def _write(directory: Path, name: str, data: bytes, rights: _Rights) -> str:
    path = directory / name
    if not path.parent.resolve().is_relative_to(directory):
        raise InputError("a link leads out of the output directory", str(path.parent))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # Never through a link that stands there.
    if isinstance(data, Link):
        path.symlink_to(os.fsdecode(data))
        return name
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
        same_group = rights.gid in (None, os.fstat(stream.fileno()).st_gid)
        os.fchmod(stream.fileno(), rights.mode if same_group else rights.mode & 0o700)
        stream.write(data)
    return name
