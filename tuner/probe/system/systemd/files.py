"""Where systemd finds a service's files, and their syntax."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple, Optional

from tuner.host.base import Host
from tuner.model.setting import Origin, Shadowed
from tuner.model.unknown import Unknown
from tuner.probe.textfiles import drop_ins, read_config, split_lines

_SEARCH_PATH = (
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/run/systemd/generator.late",
)
_SUFFIX = ".service"

Assignments = list[tuple[str, Shadowed]]


class UnitFiles(NamedTuple):
    name: str
    files: tuple[str, ...]
    assignments: Assignments  # Of [Service], in order.
    unread: tuple[Unknown, ...]


def load_unit(host: Host, name: str) -> Optional[UnitFiles]:
    """None if there is no such service, or it is masked."""
    asked = name.removesuffix(_SUFFIX)
    directories = [directory for directory in _SEARCH_PATH if host.is_dir(directory)]
    candidates = (f"{d}/{stem}{_SUFFIX}" for stem in _with_template(asked) for d in directories)
    main = next((path for path in candidates if host.stat(path, follow=False) is not None), None)
    unread: list[Unknown] = []
    if main is None or not (read_config(host, main, unread) or unread):
        return None
    stem = asked
    real = host.real_path(main)
    if posixpath.dirname(real) in _SEARCH_PATH and real.endswith(_SUFFIX):  # It may be an alias.
        stem = posixpath.basename(real).removesuffix(_SUFFIX)
        stem += asked.partition("@")[2] if stem.endswith("@") else ""
    searched = [
        f"{directory}/{relative}{_SUFFIX}.d"
        for known_as in dict.fromkeys((stem, asked))
        for directory in directories
        for relative in _drop_in_stems(known_as)
    ]
    searched += (f"{directory}/service.d" for directory in directories)
    files = (main, *drop_ins(host, searched, unread))
    assignments = [
        assignment
        for path in files
        for assignment in parse_section(read_config(host, path, unread) or "", path, "Service")
    ]
    return UnitFiles(stem + _SUFFIX, files, assignments, tuple(unread))


def parse_section(text: str, path: str, section: str) -> Assignments:
    assignments = []
    inside = False
    for line, origin in _logical_lines(text, path):
        name, equals, value = line.partition("=")
        if line.startswith("["):
            inside = line == f"[{section}]"
        elif inside and equals:
            assignments.append((name.strip(), Shadowed(value.strip(), origin)))
    return assignments


def _logical_lines(text: str, path: str) -> Iterator[tuple[str, Origin]]:
    parts: list[str] = []
    first = 0
    for number, line in enumerate([*split_lines(text), ""], 1):
        if line.lstrip().startswith(("#", ";")):  # Even in the middle of a continued line.
            continue
        first = first if parts else number
        continued = (len(line) - len(line.rstrip("\\"))) % 2 == 1
        parts.append(line[:-1] if continued else line)
        if not continued:
            yield " ".join(parts).strip(), Origin(path, first, number if number > first else 0)
            parts = []


def _with_template(stem: str) -> list[str]:
    prefix, at, instance = stem.partition("@")
    return [stem, prefix + at] if instance else [stem]


def _drop_in_stems(stem: str) -> list[str]:
    """`a-b@c` also takes the drop-ins of `a-b@` and `a-`."""
    prefix = stem.partition("@")[0]
    dashes = [prefix[: dash.end()] for dash in re.finditer("-", prefix)]
    return [*_with_template(stem), *reversed(dashes)]
