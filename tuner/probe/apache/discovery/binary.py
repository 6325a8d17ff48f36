"""What an httpd binary says of itself, read from its bytes.

This gives the answers of `-v`, `-V` and `-l` without running it, which is safe for a tenant's
binary and works for a container's or a copied one.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from tuner.host.base import MAX_FILE_BYTES, Host, decode
from tuner.model.config import Version
from tuner.model.unknown import Fact

_HTTPD_SYMBOL = b"ap_server_argv0"  # Every httpd exports it to its modules.
_DYNAMIC_SYMBOLS = 11  # SHT_DYNSYM
_OBJECT = 1  # STT_OBJECT


class HttpdBuild(NamedTuple):
    """What is compiled into httpd."""

    version: Version | None = None
    server_root: str | None = None
    main_file: str | None = None  # Usually relative to the server root.
    modules: tuple[str, ...] = ()  # The static ones; empty where the format hides them.


def read_build(host: Host, path: str, limit_bytes: int = MAX_FILE_BYTES) -> Fact[HttpdBuild | None]:
    """None if there is no such file, or it is some other program."""
    data = host.read_bytes(path, limit_bytes=limit_bytes)
    return parse_build(data) if isinstance(data, bytes) else data


def parse_build(data: bytes) -> HttpdBuild | None:
    if _HTTPD_SYMBOL not in data and b' -D HTTPD_ROOT="' not in data:
        return None
    version = re.search(rb"Apache/(\d)\.(\d{1,2})\.(\d{1,3})", data)
    try:
        modules = tuple(sorted(_module_symbols(data)))
    except (struct.error, IndexError, ValueError, OverflowError):  # Not a whole ELF file.
        modules = ()
    return HttpdBuild(
        tuple(map(int, version.groups())) if version else None,
        _compiled_in(data, b"HTTPD_ROOT"),
        _compiled_in(data, b"SERVER_CONFIG_FILE"),
        modules if "core_module" in modules else (),
    )


def _compiled_in(data: bytes, name: bytes) -> str | None:
    found = re.search(rb' -D %s="([^"\0]{1,4096})"' % name, data)
    return decode(found[1]) if found else None


def _module_symbols(data: bytes) -> Iterator[str]:
    """A static module is an exported variable that has the module's identifier as its name."""
    if not data.startswith(b"\x7fELF"):
        return
    order = "<" if data[5] == 1 else ">"
    # Only the fields that are used: where the sections are; a section's type, offset, size and
    # string table; a symbol's name, type and section.
    header, section, symbol = (
        ("40xQ10xHH", "4xI16xQQI", "IBxH16x")
        if data[4] == 2
        else ("32xI10xHH", "4xI8xIII", "I8xBxH")
    )
    start, step, count = struct.unpack_from(order + header, data)
    sections = [struct.unpack_from(order + section, data, start + n * step) for n in range(count)]
    for _, offset, size, link in [each for each in sections if each[0] == _DYNAMIC_SYMBOLS][:1]:
        names = sections[link][1]
        for at, info, defined in struct.iter_unpack(order + symbol, data[offset : offset + size]):
            if defined and info & 0xF == _OBJECT:
                name = decode(data[names + at : names + at + 128].partition(b"\0")[0])
                if name.endswith("_module") and not name.startswith("ap_"):
                    yield name
