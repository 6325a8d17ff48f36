"""`tuner bundle`: one file that runs on a server with nothing but Python."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from tuner.fleet.bundle.archive import bundle_bytes
from tuner.fleet.bundle.libraries import OWN_ABI
from tuner.fleet.transport.survey import OLDEST_MINOR
from tuner.model.errors import InputError

_TARGET = re.compile(r"3\.([0-9]{1,2})(?:-(x86_64|aarch64))?(-musl)?")


def write_bundle(path: str, targets: Sequence[str]) -> list[str]:
    """Returns the kinds of Python that the file runs on."""
    abis = list(dict.fromkeys(map(_abi, targets))) or [OWN_ABI]
    data = bundle_bytes(abis)
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o755), "wb") as file:
            file.write(data)
    except OSError as error:
        raise InputError(f"cannot write: {error.strerror}", path) from None
    return abis


def _abi(target: str) -> str:
    if target.startswith("cpython-"):
        return target
    found = _TARGET.fullmatch(target)
    if found is None:
        raise InputError(f"{target!r} is not a target, such as 3.9, 3.12-aarch64 or 3.12-musl")
    if int(found[1]) < OLDEST_MINOR:
        raise InputError(f"tuner needs Python 3.{OLDEST_MINOR} or newer, not {target}")
    return f"cpython-3{found[1]}-{found[2] or 'x86_64'}-linux-{'musl' if found[3] else 'gnu'}"
