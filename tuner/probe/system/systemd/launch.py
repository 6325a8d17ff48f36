"""A service's command line and environment. Both can hold secrets: keep them out of the facts."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Optional

from tuner.host.base import Host
from tuner.model.unknown import Unknown
from tuner.probe.system.systemd.files import UnitFiles, load_unit
from tuner.probe.textfiles import glob, read_config, split_lines

_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_WORD = re.compile(rf"(?:{_QUOTED}|\\.|\S)+", re.S)
_PIECE = re.compile(rf"{_QUOTED}|\\x[0-9a-fA-F]{{2}}|\\.", re.S)
_ESCAPE = re.compile(r"\\x[0-9a-fA-F]{2}|\\.", re.S)
_ESCAPES = {"n": "\n", "r": "\r", "s": " ", "t": "\t"}
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
# Quotes count only at the start of a value, and may span lines.
_FILE_ASSIGNMENT = (
    rf"""(?ms)^[ \t]*({_NAME})[ \t]*=[ \t]*(?:"((?:\\.|[^"\\])*)"|'([^']*)')?((?:\\.|[^\n\\])*)"""
)


@dataclass(frozen=True)
class Launch:
    """How a unit starts its program."""

    environment: dict[str, str] = field(repr=False)
    exec_start: tuple[str, ...] = field(repr=False)
    unread: tuple[Unknown, ...] = ()  # Files that could change either.
    user: str = ""  # Empty for root.


def read_unit_launch(host: Host, name: str) -> Optional[Launch]:
    unit = load_unit(host, name)
    if unit is None:
        return None
    unread = list(unit.unread)
    environment = {}
    for line in _since_reset(unit, "Environment"):
        for word in _words(line):
            variable, equals, value = word.partition("=")
            if equals and re.fullmatch(_NAME, variable):
                environment[variable] = value
    # A file beats Environment= wherever the two lines stand.
    for pattern in _since_reset(unit, "EnvironmentFile"):
        for path in glob(host, pattern.removeprefix("-"), unread):
            environment.update(_parse_environment(read_config(host, path, unread) or ""))
    commands = _since_reset(unit, "ExecStart")
    argv = _argv(commands[0], environment) if commands else ()
    user = "".join(_since_reset(unit, "User")[-1:])
    return Launch(environment, argv, tuple(unread), "" if user in ("root", "0") else user)


def _since_reset(unit: UnitFiles, key: str) -> list[str]:
    full = unit.name.removesuffix(".service")
    prefix, _, instance = full.partition("@")
    specifiers = {"i": instance, "I": instance.replace("-", "/"), "n": unit.name, "N": full}
    specifiers.update({"p": prefix, "t": "/run", "E": "/etc", "L": "/var/log", "%": "%"})
    values: list[str] = []
    for name, line in unit.assignments:
        if name == key and line.value:
            values.append(re.sub("%(.)", lambda m: specifiers.get(m[1], m[0]), line.value))
        elif name == key:
            values.clear()
    return values


def _words(text: str) -> list[str]:
    return [_PIECE.sub(_plain, word) for word in _WORD.findall(text)]


def _plain(piece: re.Match[str]) -> str:
    text = piece[0]
    if text[0] != "\\":
        return _ESCAPE.sub(_plain, text[1:-1])
    return chr(int(text[2:], 16)) if len(text) == 4 else _ESCAPES.get(text[1], text[1])


def _parse_environment(text: str) -> dict[str, str]:
    environment = {}
    for name, double, single, bare in re.findall(_FILE_ASSIGNMENT, "\n".join(split_lines(text))):
        double = re.sub(r'\\(["\\`$])|\\\n', r"\1", double)
        environment[name] = double + single + re.sub(r"\\(.)|\\\n", r"\1", bare.strip())
    return environment


def _argv(command: str, environment: dict[str, str]) -> tuple[str, ...]:
    bare = command.lstrip("-@+!:")
    prefixes = command[: len(command) - len(bare)]
    words = _words(bare)
    if "@" in prefixes:  # The second word only names the process.
        del words[1:2]
    if ":" in prefixes:
        return tuple(words)
    argv = []
    for word in words:
        if re.fullmatch(rf"\${_NAME}", word):
            argv += _words(environment.get(word[1:], ""))
        else:
            expanded = re.sub(
                rf"\$\$|\$\{{({_NAME})\}}",
                lambda m: environment.get(m[1], "") if m[1] else "$",
                word,
            )
            argv.append(expanded)
    return tuple(argv)
