"""What a program's file says about it. The program is not run."""

from __future__ import annotations

import contextlib
import re

from tuner.host.base import Host
from tuner.model.units import KIB, MIB
from tuner.model.unknown import known

_MOST_BYTES = 256 * MIB


def text_in_program(host: Host, path: str, pattern: bytes) -> str:
    """The first match's group, which is short; or nothing."""
    stream = known(host.open_log(host.real_path(path))) if path.startswith("/") else None
    if stream is None:
        return ""
    with stream, contextlib.suppress(OSError):
        data = b""
        while stream.tell() < _MOST_BYTES and (chunk := stream.read(MIB)):
            data = data[-KIB:] + chunk
            if found := re.search(pattern, data):
                return found[1].decode()
    return ""
