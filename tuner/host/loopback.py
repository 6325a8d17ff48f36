"""One request to a server on this machine, with a deadline. Only `tuner watch` makes any."""

from __future__ import annotations

import ipaddress
import socket
import time
from typing import Union

from tuner.model.units import MIB
from tuner.model.unknown import Fact, Unknown

MAX_ANSWER_BYTES = 4 * MIB  # A scoreboard has a byte for each worker.

Address = Union[str, tuple[str, int]]  # A Unix socket's path, or a loopback address and a port.


def exchange(address: Address, request: bytes, timeout_s: float) -> Fact[bytes]:
    """Send the request, and read until the server closes the connection."""
    family = socket.AF_UNIX
    if not isinstance(address, str):
        if not is_loopback(address[0]):
            return Unknown(f"{address[0]} is not a loopback address")
        family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    deadline = time.monotonic() + timeout_s
    answer = bytearray()
    try:
        with socket.socket(family) as server:
            server.settimeout(timeout_s)
            server.connect(address)
            server.sendall(request)
            while len(answer) <= MAX_ANSWER_BYTES and (left_s := deadline - time.monotonic()) > 0:
                server.settimeout(left_s)
                chunk = server.recv(65536)
                if not chunk:
                    return bytes(answer)
                answer += chunk
    except OSError as error:
        return Unknown((error.strerror or "no answer in time").lower())
    return Unknown("no whole answer in time")


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False
