"""What the readers of small configuration and kernel files have in common."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Optional

from tuner.host.base import Host, encode
from tuner.httpd.semantics.patterns import has_wildcard
from tuner.model.setting import Setting, Shadowed
from tuner.model.units import MIB
from tuner.model.unknown import Fact, Unknown, known

BOM = "\ufeff"
MAX_CONFIG_BYTES = 8 * MIB  # A stock php.ini, the largest of these files, has 75 kB.

_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,20}")


def split_lines(text: str) -> list[str]:
    """Lines without a byte-order mark or line ends. Only a line feed ends a line."""
    return text.removeprefix(BOM).replace("\r\n", "\n").split("\n")


def text_of(host: Host, path: str) -> str:
    """A file's text without the white space around it; empty if it cannot be had."""
    return (known(host.read_text(path)) or "").removeprefix(BOM).strip()


def read_config(host: Host, path: str, unread: list[Unknown]) -> Optional[str]:
    """A file's text. One that exists and cannot be read is added to `unread`."""
    text = host.read_text(path, limit_bytes=MAX_CONFIG_BYTES)
    if isinstance(text, str) and "\n" not in text and "\r" in text.strip():
        # Programs disagree on where such lines end, so no line of it can be named or edited.
        text = Unknown(f"{path} ends its lines with bare carriage returns", "convert them to LF")
    if isinstance(text, Unknown):
        unread.append(text)
        return None
    return text


def whole_number(text: str) -> Optional[int]:
    return int(text) if _WHOLE_NUMBER.fullmatch(text) else None


def unquote(text: str) -> str:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if quoted else text


def names_in(host: Host, directory: str, unread: list[Unknown]) -> list[str]:
    entries = host.list_dir(directory)
    if isinstance(entries, Unknown):
        unread.append(entries)
        return []
    return [entry.name for entry in entries or ()]


def glob(host: Host, pattern: str, unread: list[Unknown]) -> list[str]:
    """What glob(3) finds for an absolute pattern in the C locale, less directories."""
    paths = ["/"]
    for part in filter(None, pattern.split("/")):
        if not has_wildcard(part):
            paths = [posixpath.join(path, part) for path in paths]
            continue
        paths = [
            posixpath.join(path, name)
            for path in paths
            for name in names_in(host, path, unread)
            if fnmatchcase(name, part.replace("[^", "[!")) and (name[0] != "." or part[0] == ".")
        ]
    found = (p for p in paths if host.stat(p, follow=False) is not None and not host.is_dir(p))
    return sorted(found, key=encode)


def drop_ins(host: Host, directories: Iterable[str], unread: list[Unknown]) -> list[str]:
    """`*.conf` by systemd's rule: in order of name, each masking its namesakes further on."""
    by_name: dict[str, str] = {}
    for directory in directories:
        for name in names_in(host, directory, unread):
            if name.endswith(".conf") and not name.startswith("."):
                by_name.setdefault(name, f"{directory}/{name}")
    return [by_name[name] for name in sorted(by_name, key=encode)]


def last_wins(
    name: str, assignments: Sequence[Shadowed], effective: Fact[Optional[str]]
) -> Setting:
    """The setting that these assignments leave behind."""
    if not assignments:
        return Setting(name, None, effective)
    *lost, won = assignments
    return Setting(name, won.value, effective, won.origin, tuple(lost))
