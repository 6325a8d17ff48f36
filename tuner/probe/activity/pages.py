"""Asks this host's own status pages, where the configuration has them. Only for `tuner watch`."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tuner.host.base import decode
from tuner.host.loopback import Address, exchange, is_loopback
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.php import Pool
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.activity.status import (
    PoolStatus,
    ServerStatus,
    parse_pool_status,
    parse_server_status,
)
from tuner.probe.textfiles import whole_number

TIMEOUT_S = 0.25  # A server with a free worker answers in about 10 ms.
MOST_PAGES = 4  # With a status page in every virtual host, a few are enough to try.

_PLAIN_PATH = re.compile(r"/[\w./~-]{0,100}", re.A)
_HOST_NAME = re.compile(r"[\w.-]+", re.A)
_LOOPBACK_OF = {"": "127.0.0.1", "*": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}
_LOOPBACK_OF["localhost"] = "127.0.0.1"
_RECORD = struct.Struct(">BBHHBx")  # FastCGI: version, type, request, length and padding.
_BEGIN, _PARAMS, _STDIN, _STDOUT = 1, 4, 5, 6
_RESPONDER = b"\0\1" + bytes(6)


class StatusPage(NamedTuple):
    address: tuple[str, int]
    path: str
    name: str  # For the Host header.


def status_pages(servers: VirtualHosts) -> list[StatusPage]:
    """Where mod_status may answer on loopback, without TLS."""
    addresses = list(_plain_listeners(servers))
    pages = []
    for found in servers.find("SetHandler"):
        section = found.sections[-1] if found.sections else None
        if found.directive.text.lower() != "server-status" or not section:
            continue
        if section.name != "location" or not _PLAIN_PATH.fullmatch(section.text):
            continue
        ports = {_port(address) for address in found.server.addresses} or {None}
        name = found.server.name if found.server.section else "localhost"
        name = name if _HOST_NAME.fullmatch(name) else "localhost"
        pages += [StatusPage(x, section.text, name) for x in addresses if ports & {x[1], None}]
    return list(dict.fromkeys(pages))[:MOST_PAGES]


def ask_server(page: StatusPage) -> Fact[ServerStatus] | None:
    """None if it is too busy to answer; Unknown if the answer is no status page."""
    request = f"GET {page.path}?auto HTTP/1.0\r\nHost: {page.name}\r\nUser-Agent: tuner\r\n\r\n"
    answer = known(exchange(page.address, request.encode(), TIMEOUT_S))
    if not answer:
        return None
    head, _, body = decode(answer).partition("\r\n\r\n")
    code = re.match(r"HTTP/1\.[01] ([0-9]{3})", head)
    if code and code[1] != "200":
        return Unknown(f"{page.path} answers {code[1]}")
    return parse_server_status(body)


def ask_pool(pool: Pool) -> PoolStatus | None:
    """Through the pool's own socket, so that Apache need not pass the path on."""
    path = known(pool.setting("pm.status_path").effective) or ""
    listen = known(pool.setting("listen").effective) or ""
    address: Address | None = listen if listen.startswith("/") else _on_loopback(listen)
    if not address or not _PLAIN_PATH.fullmatch(path):
        return None
    request = _fastcgi_get({"SCRIPT_NAME": path, "SCRIPT_FILENAME": path, "REQUEST_METHOD": "GET"})
    answer = known(exchange(address, request, TIMEOUT_S)) or b""
    return known(parse_pool_status(_fastcgi_output(answer).partition("\r\n\r\n")[2]))


def _plain_listeners(servers: VirtualHosts) -> Iterator[tuple[str, int]]:
    secure = {443} | {_port(a) for x in servers.vhosts if x.serves_tls for a in x.addresses}
    for line in servers.main.own("Listen"):
        address = _on_loopback(line.args[0]) if line.args else None
        if address and address[1] not in secure and "https" not in line.args[1:]:
            yield address


def _on_loopback(listen: str) -> tuple[str, int] | None:
    name = listen.rpartition(":")[0].strip("[]")
    address, port = _LOOPBACK_OF.get(name, name), _port(listen)
    return (address, port) if port and 0 < port < 2**16 and is_loopback(address) else None


def _port(address: str) -> int | None:
    return whole_number(address.rpartition(":")[2])


def _fastcgi_get(variables: Mapping[str, str]) -> bytes:
    """Names and values are under 128 bytes, so each length takes one."""
    pairs = b"".join(bytes((len(k), len(v))) + (k + v).encode() for k, v in variables.items())
    records = ((_BEGIN, _RESPONDER), (_PARAMS, pairs), (_PARAMS, b""), (_STDIN, b""))
    return b"".join(_RECORD.pack(1, kind, 1, len(body), 0) + body for kind, body in records)


def _fastcgi_output(answer: bytes) -> str:
    output, offset = b"", 0
    while offset + _RECORD.size <= len(answer):
        _, kind, _, length, padding = _RECORD.unpack_from(answer, offset)
        offset += _RECORD.size
        if kind == _STDOUT:
            output += answer[offset : offset + length]
        offset += length + padding
    return decode(output)
