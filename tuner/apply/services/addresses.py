"""Keeps every connection on this machine."""

from __future__ import annotations

import ipaddress
import socket
from contextlib import suppress

_LOOPBACK_FOR = {
    **dict.fromkeys(("", "*", "_default_", "0.0.0.0", "localhost"), "127.0.0.1"),
    "::": "::1",
}
_ANY_PORT = 9


def local_address(host: str) -> str | None:
    """Where to reach what listens on `host`, if that is on this machine. No name is looked up."""
    host = host.strip("[]").lower()
    try:
        address = ipaddress.ip_address(_LOOPBACK_FOR.get(host, host))
    except ValueError:
        return None
    if address.is_loopback:
        return str(address)
    # A standby machine listens on an address that another one holds, so ask the routing table.
    # Connecting a datagram socket sends nothing.
    with suppress(OSError), socket.socket(family_of(str(address)), socket.SOCK_DGRAM) as probe:
        probe.connect((str(address), _ANY_PORT))
        if ipaddress.ip_address(probe.getsockname()[0]) == address:
            return str(address)
    return None


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET
