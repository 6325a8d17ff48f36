"""Splits a shell file into commands and expands their words, without running anything."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple, Optional

from tuner.model.unknown import CannotCheckError, Unknown

# Far above any real value; it stops `A=$A$A` from filling the memory.
MAX_VALUE_CHARS = 65536
_MAX_TRIMMED_CHARS = 1024  # Trimming tries every length.

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_SUBSTITUTION = r"""`[^`]*`|\$\((?:[^()]|\([^()]*\))*\)|\$\{(?:[^{}]|\{[^{}]*\})*\}"""
# A `$` or backquote that begins a substitution can match in no other way, so that an unclosed
# quote fails at once instead of trying every reading.
_PLAIN_DOLLAR = r"\$(?![({])"
_DOUBLE_QUOTED = rf'"(?:[^"\\`$]|\\.|{_SUBSTITUTION}|{_PLAIN_DOLLAR})*"'
_TOKEN = re.compile(
    rf"""(?P<blank>[ \t]+|\\\n|\#[^\n]*)
    |(?P<here><<-?[ \t]*['"]?(?P<tag>\w+)['"]?(?:.*?\n\t*(?P=tag)(?=\n)|.*))
    |(?P<redirect>\d?[<>]+&?[ \t]*[^\s;&|()]*)
    |(?P<operator>&&|\|\||[\n;&|()])
    |(?P<word>(?:[^ \t\n;&|()<>'"\\`$]|\\.|'[^']*'
        |{_DOUBLE_QUOTED}|{_SUBSTITUTION}|{_PLAIN_DOLLAR})+)
    |(?P<broken>.)""",
    re.X | re.S,
)
_PART = re.compile(rf"'[^']*'|{_DOUBLE_QUOTED}|\\.|{_SUBSTITUTION}|\$(?:{NAME}|[\d@*#?$!])", re.S)
_QUOTED_PART = re.compile(rf'\\[\\"$`\n]|{_SUBSTITUTION}|\$(?:{NAME}|[\d@*#?$!])', re.S)
_PARAMETER = re.compile(rf"({NAME})(?:(:?[-+=]|##?|%%?)(.*))?", re.S)

Lookup = Callable[[str], Optional[str]]  # Raises CannotCheckError for an unknown variable.


class Command(NamedTuple):
    words: tuple[str, ...]  # As written.
    line: int
    end: str  # The operator after it; "broken" where a quote is never closed.


def split_commands(text: str) -> Iterator[Command]:
    words: list[str] = []
    line = first_line = 1
    for token in _TOKEN.finditer(text + "\n"):
        if token.lastgroup == "word":
            first_line = first_line if words else line
            words.append(token[0])
        elif token.lastgroup == "broken":
            yield Command(tuple(words), line, "broken")
            return
        elif token.lastgroup == "operator":
            if words or token[0] in "()":
                yield Command(tuple(words), first_line, token[0])
            words = []
        line += token[0].count("\n")


def expand(word: str, lookup: Lookup, *, quoted: bool = False) -> str:
    """Remove quotes and put variables in. Raises CannotCheckError where only a shell could."""
    room = MAX_VALUE_CHARS - len(word)

    def part(match: re.Match[str]) -> str:
        nonlocal room
        value = _expand_part(match[0], lookup)
        room -= len(value)
        if room < 0:
            raise CannotCheckError(Unknown("its value is too long"))
        return value

    return (_QUOTED_PART if quoted else _PART).sub(part, word)


def _expand_part(text: str, lookup: Lookup) -> str:
    if text[0] == "'":
        return text[1:-1]
    if text[0] == '"':
        return expand(text[1:-1], lookup, quoted=True)
    if text[0] == "\\":
        return text[1].strip("\n")
    parameter = _PARAMETER.fullmatch(text[2:-1] if text.startswith("${") else text[1:])
    if text[0] == "`" or parameter is None:
        raise CannotCheckError(Unknown("only a shell could work its value out"))
    name, operator, operand = parameter.groups()
    value = lookup(name)
    if not operator:
        return value or ""
    if operator[0] in "#%":
        return _trim(value or "", operator, expand(operand, lookup))
    is_set = bool(value) if operator[0] == ":" else value is not None
    if operator[-1] == "+":
        return expand(operand, lookup) if is_set else ""
    return (value or "") if is_set else expand(operand, lookup)


def _trim(value: str, operator: str, pattern: str) -> str:
    if max(len(value), len(pattern)) > _MAX_TRIMMED_CHARS:
        raise CannotCheckError(Unknown("its value is too long"))
    lengths = range(len(value) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        rest = len(value) - length
        if operator[0] == "#" and fnmatchcase(value[:length], pattern):
            return value[length:]
        if operator[0] == "%" and fnmatchcase(value[rest:], pattern):
            return value[:rest]
    return value
