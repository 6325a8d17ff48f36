"""The kernel's list of listening TCP sockets, through sock_diag. No packet is sent."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from tuner.host.base import Listener
from tuner.model.unknown import Fact, Unknown

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_DUMP_REQUEST = 0x301
_TCP_LISTEN = 10
_HEADER = struct.Struct("=IHHII")  # struct nlmsghdr
_REQUEST = struct.Struct("=BBxxI48x")  # struct inet_diag_req_v2
_ANSWER = struct.Struct("=4x2s46x4xII4xI")  # Of struct inet_diag_msg: port, queues and inode.


def list_listeners() -> Fact[tuple[Listener, ...]]:
    """Those of the calling thread's network namespace."""
    import socket

    if not hasattr(socket, "AF_NETLINK"):
        return Unknown("only Linux lists its accept queues")
    try:
        return (*_dump(socket.AF_INET), *_dump(socket.AF_INET6))
    except OSError as error:
        return Unknown(f"cannot list the listening sockets: {error}")


def _dump(family: int) -> Iterator[Listener]:
    import socket

    request = _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << _TCP_LISTEN)
    header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, 1, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(1)
        kernel.send(header + request)
        while data := kernel.recv(65536):
            offset = 0
            while offset < len(data):
                length, kind, *_ = _HEADER.unpack_from(data, offset)
                if kind != _SOCK_DIAG_BY_FAMILY:  # The end, or a kernel without tcp_diag.
                    return
                port, waiting, backlog, inode = _ANSWER.unpack_from(data, offset + _HEADER.size)
                yield Listener(int.from_bytes(port, "big"), backlog, waiting, inode)
                offset += (length + 3) & ~3
