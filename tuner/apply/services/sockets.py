"""Which sockets a process holds, and who is at the other end of one of ours. Linux only."""

from __future__ import annotations

import os
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Union

Address = Union[str, tuple[str, int]]  # A path, or an IP address and a port.

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY = 4, 20
_ONE, _ALL = 0x1, 0x301
_ESTABLISHED, _CLOSE_WAIT, _LISTEN = 1, 8, 10
_ANY_STATE = 0xFFFFFFFF
_NO_COOKIE = b"\xff" * 8
_HEADER = struct.Struct("=IHHII")  # struct nlmsghdr
_ATTRIBUTE = struct.Struct("=HH")  # struct rtattr
_TCP_REQUEST = struct.Struct("=BBxxI2s2s16s16s4x8s")  # struct inet_diag_req_v2
_TCP_ANSWER = struct.Struct("=xBxx2s2x16s28x4xII4xI")  # struct inet_diag_msg
_UNIX_REQUEST = struct.Struct("=BxxxIII8s")  # struct unix_diag_req
_UNIX_ANSWER = struct.Struct("=4xI8x")  # struct unix_diag_msg
_NAME, _PEER, _QUEUE = 0, 2, 4  # The attributes of a Unix socket.


class Listening(NamedTuple):
    inode: int
    address: Address
    waiting: int  # Connections that nobody has accepted yet.
    backlog: int


def held_by(pid: int) -> set[int]:
    """The inodes of its sockets; none once it has ended. Raises PermissionError."""
    inodes = set()
    with suppress(FileNotFoundError, ProcessLookupError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(FileNotFoundError):
                target = os.readlink(f"/proc/{pid}/fd/{name}")
                if target.startswith("socket:["):
                    inodes.add(int(target[len("socket:[") : -1]))
    return inodes


def listening(pid: int) -> list[Listening]:
    """The sockets on which it listens. Raises OSError where the system does not show them."""
    held = held_by(pid)
    return [each for each in listeners() if each.inode in held]


def listeners() -> list[Listening]:
    """All of them, whoever holds them. Raises OSError where the system does not show them."""
    return [*_tcp_sockets(1 << _LISTEN), *_unix_sockets(1 << _LISTEN)]


def accepted(pools: Sequence[Listening]) -> dict[int, set[int]]:
    """For each listener's inode, those of the connections that it has accepted and not closed."""
    by_place: dict[str | int, set[int]] = {_place(pool): set() for pool in pools}
    states = 1 << _ESTABLISHED | 1 << _CLOSE_WAIT
    ports = [place for place in by_place if isinstance(place, int)]
    tcp = (each for port in ports for each in _tcp_sockets(states, port))
    for each in (*tcp, *_unix_sockets(states)):
        if each.inode and _place(each) in by_place:
            by_place[_place(each)].add(each.inode)
    return {pool.inode: by_place[_place(pool)] for pool in pools}


def _place(each: Listening) -> str | int:
    return each.address if isinstance(each.address, str) else each.address[1]


def far_end(connection: socket.socket) -> int:
    """The inode of the server's end of a connection within this machine; 0 until it is accepted."""
    if connection.family == socket.AF_UNIX:
        own = os.fstat(connection.fileno()).st_ino
        request = _UNIX_REQUEST.pack(socket.AF_UNIX, _ANY_STATE, own, 1 << _PEER, _NO_COOKIE)
        peers = (_attributes(answer).get(_PEER) for answer in _ask(request, _ONE))
        return next((int(struct.unpack("=I", peer)[0]) for peer in peers if peer), 0)
    family, ends = connection.family, (connection.getpeername(), connection.getsockname())
    ports = (end[1].to_bytes(2, "big") for end in ends)
    hosts = (socket.inet_pton(family, end[0]) for end in ends)
    request = _TCP_REQUEST.pack(family, socket.IPPROTO_TCP, _ANY_STATE, *ports, *hosts, _NO_COOKIE)
    answers = map(_TCP_ANSWER.unpack_from, _ask(request, _ONE))
    return next((int(inode) for state, *_, inode in answers if state != _LISTEN), 0)


def _tcp_sockets(states: int, own_port: int = 0) -> Iterator[Listening]:
    for family, address_bytes in ((socket.AF_INET, 4), (socket.AF_INET6, 16)):
        ends = (own_port.to_bytes(2, "big"), *[b""] * 4)
        request = _TCP_REQUEST.pack(family, socket.IPPROTO_TCP, states, *ends)
        for answer in _ask(request, _ALL):
            _, port, host, waiting, backlog, inode = _TCP_ANSWER.unpack_from(answer)
            address = socket.inet_ntop(family, host[:address_bytes]), int.from_bytes(port, "big")
            yield Listening(inode, address, waiting, backlog)


def _unix_sockets(states: int) -> Iterator[Listening]:
    request = _UNIX_REQUEST.pack(socket.AF_UNIX, states, 0, 1 << _NAME | 1 << _QUEUE, b"")
    for answer in _ask(request, _ALL):
        found = _attributes(answer)
        path = os.fsdecode(found.get(_NAME, b"").rstrip(b"\0"))
        (inode,) = _UNIX_ANSWER.unpack_from(answer)
        yield Listening(inode, path, *struct.unpack("=II", found[_QUEUE]))


def _ask(request: bytes, flags: int) -> list[bytes]:
    if not hasattr(socket, "AF_NETLINK"):
        raise OSError("only Linux lists its sockets")
    header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, flags, 1, 0)
    answers: list[bytes] = []
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + request)
        while flags == _ALL or not answers:
            data = kernel.recv(65536)
            while data:
                length, kind, *_ = _HEADER.unpack_from(data)
                if kind != _SOCK_DIAG_BY_FAMILY:  # The end, or there is no such socket.
                    return answers
                answers.append(data[_HEADER.size : length])
                data = data[(length + 3) & ~3 :]
    return answers


def _attributes(unix_answer: bytes) -> dict[int, bytes]:
    found, rest = {}, unix_answer[_UNIX_ANSWER.size :]
    while rest:
        length, kind = _ATTRIBUTE.unpack_from(rest)
        found[kind], rest = rest[_ATTRIBUTE.size : length], rest[(length + 3) & ~3 :]
    return found
