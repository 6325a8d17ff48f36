"""The kernel's list of TCP sockets, through sock_diag. No packet is sent."""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple, TypeVar

from tuner.host.base import Connection, Listener
from tuner.model.unknown import Fact, Unknown

T = TypeVar("T")

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_DUMP_REQUEST = 0x301
_LISTENING = 1 << 10
_OPEN = 1 << 1 | 1 << 4 | 1 << 5 | 1 << 8  # ESTABLISHED, both FIN_WAITs and CLOSE_WAIT.
_INFO, _SKMEMINFO = 2, 7  # The attributes that can be asked for.
_HEADER = struct.Struct("=IHHII")  # struct nlmsghdr
_REQUEST = struct.Struct("=BBBxI48x")  # struct inet_diag_req_v2
_ANSWER = struct.Struct("=4x2s46x4xII4xI")  # Of struct inet_diag_msg: port, queues and inode.
_ATTRIBUTE = struct.Struct("=HH")  # struct rtattr
_DROPS = struct.Struct("=32xI")  # SK_MEMINFO_DROPS
# Of struct tcp_info: milliseconds since data was sent and received, and bytes acknowledged.
_ACTIVITY = struct.Struct("=44xI4xI64xQ")
_NOT_SENT = struct.Struct("=144xI")  # tcpi_notsent_bytes, since Linux 4.6.


class Socket(NamedTuple):
    port: int
    receive_queue: int
    send_queue: int
    inode: int
    attribute: bytes  # The one that was asked for, or nothing.


def list_listeners() -> Fact[tuple[Listener, ...]]:
    """Those of the calling thread's network namespace."""
    return _listed(_LISTENING, _SKMEMINFO, None, _listener)


def list_connections(ports: Collection[int]) -> Fact[tuple[Connection, ...]]:
    return _listed(_OPEN, _INFO, frozenset(ports), _connection)


def list_with_tcp_info(*states: int) -> Fact[tuple[Socket, ...]]:
    """The sockets in these TCP states, each with its `struct tcp_info` as the attribute."""
    return _listed(sum({1 << state for state in states}), _INFO, None, lambda found: found)


def _listener(found: Socket) -> Listener:
    dropped = _DROPS.unpack_from(found.attribute)[0] if len(found.attribute) >= _DROPS.size else 0
    return Listener(found.port, found.send_queue, found.receive_queue, found.inode, dropped)


def _connection(found: Socket) -> Connection:
    idle_s, received_ms = None, 0
    if len(found.attribute) >= _ACTIVITY.size and not found.receive_queue:
        sent_ms, received_ms, acknowledged = _ACTIVITY.unpack_from(found.attribute)
        if sent_ms <= received_ms and acknowledged > 1:  # The handshake may count as a byte.
            idle_s = sent_ms / 1000
    unsent_bytes = found.send_queue
    # The queue also holds what is only on its way, as every small response is for a round trip.
    if len(found.attribute) >= _NOT_SENT.size:
        (unsent_bytes,) = _NOT_SENT.unpack_from(found.attribute)
    return Connection(found.port, unsent_bytes, idle_s, received_ms / 1000)


def _listed(
    states: int, attribute: int, ports: frozenset[int] | None, make: Callable[[Socket], T]
) -> Fact[tuple[T, ...]]:
    import socket

    if not hasattr(socket, "AF_NETLINK"):
        return Unknown("only Linux lists its accept queues")
    try:
        return tuple(
            make(found)
            for family in (socket.AF_INET, socket.AF_INET6)
            for found in _dump(family, states, attribute)
            # Without an inode it is still in the accept queue, or its process has let it go.
            if found.inode and (ports is None or found.port in ports)
        )
    except OSError as error:
        return Unknown(f"cannot list the sockets: {error}")


def _dump(family: int, states: int, attribute: int) -> Iterator[Socket]:
    import socket

    request = _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << attribute - 1, states)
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
                message = data[offset + _HEADER.size : offset + length]
                port, received, unsent, inode = _ANSWER.unpack_from(message)
                extra = _attribute(message, attribute)
                yield Socket(int.from_bytes(port, "big"), received, unsent, inode, extra)
                offset += (length + 3) & ~3


def _attribute(message: bytes, wanted: int) -> bytes:
    offset = _ANSWER.size
    while offset < len(message):
        length, kind = _ATTRIBUTE.unpack_from(message, offset)
        if kind == wanted:
            return message[offset + _ATTRIBUTE.size : offset + length]
        offset += (length + 3) & ~3
    return b""
