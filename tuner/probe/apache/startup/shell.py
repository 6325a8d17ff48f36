"""The variables that envvars, sysconfig, conf.d and rc.conf set. They are read, never executed.

Whatever only a shell could decide makes the variables that depend on it unknown, and no others.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Optional

from tuner.host.base import Host
from tuner.model.setting import Origin
from tuner.model.units import MIB
from tuner.model.unknown import CannotCheckError, Fact, Unknown, need
from tuner.probe.apache.startup.words import NAME, Command, expand, split_commands

MAX_SHELL_FILE_BYTES = MIB
MAX_SOURCED_FILES = 64

_ASSIGNMENT = re.compile(rf"({NAME})(\+?)=(.*)", re.S)
_DEFAULTING = rf"\$\{{({NAME}):?="
_DECLARATIONS = ("export", "readonly", "declare", "typeset")
_OPENERS = ("for", "while", "until", "case", "{")
_CLOSERS = ("fi", "done", "esac", "}")

Truth = Optional[bool]  # None where only a shell could tell.


@dataclass
class _Block:
    """An open block of a script."""

    runs: Truth  # Whether the branch being read is taken.
    decided: Truth = False  # Whether an earlier branch of this `if` was.


def _both(first: Truth, second: Truth) -> Truth:
    return False if False in (first, second) else first and second


def _negate(truth: Truth) -> Truth:
    return None if truth is None else not truth


def _either(first: Truth, second: Truth) -> Truth:
    return _negate(_both(_negate(first), _negate(second)))


class Shell:
    """The variables of a start script, as it reads one file after another."""

    def __init__(self, host: Host, env: Mapping[str, str], *, exports_all: bool = False) -> None:
        self.values: dict[str, Fact[str]] = dict(env)
        self.origins: dict[str, Origin] = {}
        self.files: list[str] = []
        self.unread: list[Unknown] = []
        self._host = host
        self._exported: dict[str, Truth] = dict.fromkeys(env, True)
        self._exports_all = exports_all

    @property
    def environment(self) -> dict[str, str]:
        """The exported variables whose values are known."""
        return {
            name: value
            for name, value in self.values.items()
            if self._exported.get(name) and isinstance(value, str)
        }

    def source(self, path: str, runs: Truth = True) -> None:
        if len(self.files) >= MAX_SOURCED_FILES:
            self.unread.append(
                Unknown(f"{path}: past the limit of {MAX_SOURCED_FILES} shell files")
            )
            return
        text = self._host.read_text(path, limit_bytes=MAX_SHELL_FILE_BYTES)
        if isinstance(text, Unknown):
            self.unread.append(text)
        elif text is not None:
            self.files.append(path)
            self._read(text.removeprefix("\ufeff").replace("\r\n", "\n"), path, runs)

    def _read(self, text: str, path: str, runs: Truth) -> None:
        blocks = [_Block(runs)]
        status: Truth = True
        joined = ";"
        for command in split_commands(text):
            if command.end == "broken":
                self.unread.append(Unknown(f"{path}:{command.line}: a quote is never closed"))
                return
            words = _follow_keywords(list(command.words), blocks, status)
            reached = {"&&": status, "||": _negate(status), "|": None}.get(joined, True)
            if command.end in ("|", "&", ")"):  # In a subshell, or a pattern of `case`.
                reached = _both(reached, None)
            runs = _both(blocks[-1].runs, reached)
            result = None
            if words and runs is not False:
                if words[0] in ("return", "exit"):
                    for block in blocks:
                        block.runs = _both(block.runs, _negate(runs))
                result = self._run(words, Origin(path, command.line), runs)
            status = _status_after(joined, status, result)
            joined = command.end
            _follow_parentheses(command, blocks)

    def _run(self, words: list[str], origin: Origin, runs: Truth) -> Truth:
        name, *rest = words
        if all(map(_ASSIGNMENT.fullmatch, words)):
            for word in words:
                self._assign(word, origin, runs)
            return True
        if name in _DECLARATIONS:
            self._declare(rest, origin, runs, exports=name == "export" or "-x" in rest)
        elif name in ("unset", "read"):
            for variable in rest:
                self.values.pop(variable, None)
                if name == "unset":
                    self._exported[variable] = _both(
                        self._exported.get(variable, False), _negate(runs)
                    )
                if name == "read" or not runs:
                    self.values[variable] = _undecided(variable, origin)
        elif name == "set" and rest in (["-a"], ["+a"], ["-o", "allexport"]):
            self._exports_all = rest != ["+a"]
        elif name == ":":  # `: ${NAME:=default}`
            for word in rest:
                if found := re.match(_DEFAULTING, word.strip('"')):
                    self._assign(f"{found[1]}={word}", origin, runs)
        else:
            return self._other(words, origin, runs)
        return True

    def _other(self, words: list[str], origin: Origin, runs: Truth) -> Truth:
        if words[0] == "!" and words[1:2] not in ([], ["!"]):
            return _negate(self._other(words[1:], origin, runs))
        includes = words[0] in (".", "source") and len(words) > 1
        try:
            values = [expand(word, self._lookup) for word in words]
        except CannotCheckError:
            if includes:
                self.unread.append(
                    Unknown(f"{origin}: only a shell could tell which file it reads")
                )
            return None
        if includes:
            self.source(values[1], runs)
        elif words[0] in ("[", "test") or (
            words[0] == "[[" and not set("*?") & set("".join(words))
        ):
            return self._test(values[1:] if words[0] == "test" else values[1:-1])
        return {"true": True, "false": False}.get(words[0])

    def _declare(self, words: Sequence[str], origin: Origin, runs: Truth, *, exports: bool) -> None:
        for word in words:
            if _ASSIGNMENT.fullmatch(word):
                self._assign(word, origin, runs)
            name = word.partition("=")[0].rstrip("+")
            if exports:
                self._exported[name] = _either(self._exported.get(name, False), runs)

    def _assign(self, word: str, origin: Origin, runs: Truth) -> None:
        target, _, text = word.partition("=")
        name = target.rstrip("+")
        value: Fact[str]
        try:
            value = expand(f"${{{name}}}{text}" if target != name else text, self._lookup)
        except CannotCheckError:
            value = _undecided(name, origin)
        self.values[name] = value if runs else _undecided(name, origin)
        self.origins[name] = origin
        if self._exports_all:
            self._exported[name] = True

    def _lookup(self, name: str) -> str | None:
        return need(self.values[name]) if name in self.values else None

    def _test(self, words: Sequence[str]) -> Truth:
        if len(words) == 3 and words[1] in ("=", "==", "!="):
            return (words[0] == words[2]) == (words[1] != "!=")
        if len(words) < 2:
            return any(words)
        if words[0] == "!":
            return _negate(self._test(words[1:4])) if len(words) <= 4 else None
        if len(words) == 2 and words[0] in ("-n", "-z"):
            return bool(words[1]) == (words[0] == "-n")
        if len(words) == 2 and words[0] in ("-e", "-r", "-f", "-d"):
            found = self._host.stat(words[1])
            if isinstance(found, Unknown):
                return None
            kind = {"-f": "file", "-d": "directory"}.get(words[0])
            return found is not None and kind in (None, found.kind)
        return None


def _undecided(name: str, origin: Origin) -> Unknown:
    return Unknown(
        f"only a shell could tell what {origin} makes of {name}", f"give --env {name}=..."
    )


def _status_after(joined: str, before: Truth, result: Truth) -> Truth:
    if joined == "&&":
        return _both(before, result)
    return _either(before, result) if joined == "||" else result


def _follow_keywords(words: list[str], blocks: list[_Block], status: Truth) -> list[str]:
    """Open and close blocks for the reserved words in front, and return the command after them."""
    for position, word in enumerate(words):
        block, outer = blocks[-1], blocks[max(len(blocks) - 2, 0)]
        if word == "if":
            blocks.append(_Block(block.runs))
        elif word in _OPENERS:
            blocks.append(_Block(_both(block.runs, None)))
            if word != "{":
                return (
                    ["read", words[position + 1]] if word == "for" and words[position + 1 :] else []
                )
        elif word == "function":
            return _follow_keywords(words[position + 2 : position + 3], blocks, status)
        elif word == "then":
            block.runs = _both(block.runs, status)
            block.decided = _either(block.decided, status)
        elif word in ("elif", "else"):
            block.runs = _both(outer.runs, _negate(block.decided))
        elif word in _CLOSERS:
            del blocks[max(len(blocks) - 1, 1) :]
        elif word != "do":
            return words[position:]
    return []


def _follow_parentheses(command: Command, blocks: list[_Block]) -> None:
    """What a subshell sets does not last."""
    if command.end == "(":
        blocks.append(_Block(False, decided=None))
    elif command.end == ")" and len(blocks) > 1 and blocks[-1] == _Block(False, decided=None):
        blocks.pop()
