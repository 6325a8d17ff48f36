"""The requests that a generator still waits for, which it leaves out of its own figures."""

from __future__ import annotations

import contextlib
import os
import struct
from typing import NamedTuple

from tuner.host.sockets import list_with_tcp_info
from tuner.model.unknown import Unknown

_ESTABLISHED, _SYN_SENT = 1, 2
# Of struct tcp_info: state, retransmissions, and milliseconds since data or the handshake came.
_INFO = struct.Struct("=BxB49xI")


class UnansweredRequest(NamedTuple):
    length_s: float  # The least time for which a connection has heard nothing from the server.
    connecting: bool


def open_sockets(pid: int) -> set[int] | None:
    """Their inodes; None without Linux's /proc."""
    try:
        names = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return None
    inodes = set()
    for name in names:
        with contextlib.suppress(OSError):
            link = os.readlink(f"/proc/{pid}/fd/{name}")
            if link.startswith("socket:["):
                inodes.add(int(link[8:-1]))
    return inodes


def read_unanswered(inodes: set[int]) -> list[UnansweredRequest] | None:
    found = list_with_tcp_info(_ESTABLISHED, _SYN_SENT)
    if isinstance(found, Unknown):
        return None
    silences = []
    for each in found:
        if each.inode in inodes and not each.receive_queue and len(each.attribute) >= _INFO.size:
            state, retransmissions, silent_ms = _INFO.unpack_from(each.attribute)
            connecting = state == _SYN_SENT
            # A SYN is sent again after a second at the soonest.
            silences.append(
                UnansweredRequest(retransmissions if connecting else silent_ms / 1000, connecting)
            )
    return silences
