"""The plan that `generate` saves and `apply --plan` installs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Optional

from tuner.apply.model import InstallSummary, PendingInstall
from tuner.apply.storage import documents
from tuner.host.base import decode, encode
from tuner.host.live import LiveHost
from tuner.model.errors import InputError
from tuner.model.options import Options
from tuner.model.patch import FileChange, Link
from tuner.model.units import MIB
from tuner.model.unknown import Unknown
from tuner.subsystems.entries import is_plain_path
from tuner.subsystems.registry import subsystems

NAME = "plan.json"
FORMAT = 1
MAX_PLAN_BYTES = 512 * MIB

_KIND = "plan"
# A link, and where it leads.
_SWITCH = (
    r".*/(mods|conf)-enabled/([\w.+-]+) (\.\./\1-available/\2)?"
    r"|/etc/systemd/system/multi-user\.target\.wants/([\w.@-]+) ((/usr)?/\w+/systemd/system/\4)?"
    r"|/etc/rc\d\.d/[SK]\d\d([\w.-]+) (\.\./init\.d/\7)?"
)


@dataclass(frozen=True)
class _File:
    path: str
    before: Optional[str]
    after: str
    is_link: bool = False


@dataclass(frozen=True)
class _Saved(InstallSummary):
    files: tuple[_File, ...] = ()


def dump_plan(pending: PendingInstall) -> bytes:
    files = tuple(
        _File(x.path, None if x.before is None else decode(x.before), decode(x.after), x.is_link)
        for x in pending.files
    )
    return documents.dump(_Saved(**{**vars(pending), "files": files}), _KIND, FORMAT)


def _change(file: _File) -> FileChange:
    if file.is_link:
        return FileChange(file.path, Link(encode(file.before or "")), Link(encode(file.after)))
    before = None if file.before is None else encode(file.before)
    return FileChange(file.path, before, encode(file.after))


def load_plan(path: str) -> PendingInstall:
    data = LiveHost().read_bytes(path, limit_bytes=MAX_PLAN_BYTES)
    if data is None:
        raise InputError("no such file", path)
    if isinstance(data, Unknown):
        raise InputError(str(data))
    saved = documents.validated(_Saved, documents.parse(data, path, _KIND, FORMAT), path)
    try:
        files = tuple(map(_change, saved.files))
    except UnicodeError:
        raise InputError("damaged: a file holds a character that is no byte", path) from None
    pending = PendingInstall(**{**vars(saved), "files": files})
    for fault in _faults(pending):
        raise InputError(f"damaged: {fault}", path)
    return pending


def check_remedies(pending: PendingInstall, options: Options, path: str) -> None:
    """A saved plan is installed with the remedies that it holds, so those must be the named."""
    for name in sorted({*pending.remedies} - {*options.remedies}):
        raise InputError(f"it holds the remedy {name}; add --with {name}", path)
    for name in sorted({*options.remedies} - {*pending.remedies}):
        raise InputError(f"it does not hold {name}; give --with {name} to `generate`", path)


def _faults(pending: PendingInstall) -> Iterator[str]:
    paths = [file.path for file in pending.files]
    for path in paths:
        if not is_plain_path(path):
            yield f"{path!r} is not a plain absolute path"
    for file in pending.files:
        if file.is_link and not re.fullmatch(_SWITCH, f"{file.path} {decode(file.after)}"):
            yield f"the link {file.path!r} enables no module and no service"
    if len(set(paths)) < len(paths):
        yield "a file is listed twice"
    for effect in pending.effects:
        if effect.kind in subsystems():
            yield from subsystems()[effect.kind].malformed(effect)
        else:
            yield f"{effect.kind!r} is no kind of setting that this version of tuner knows"
