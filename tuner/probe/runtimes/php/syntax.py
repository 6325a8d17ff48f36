"""The INI syntax that PHP and PHP-FPM share."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Optional, Union

from tuner.model.unknown import Fact, Unknown
from tuner.probe.textfiles import BOM

_SKIPPED = re.compile(r"(?:[ \t\r\n]|;[^\r\n]*)*")
_SECTION = re.compile(r"\[([^\]\r\n;]*)\]")
_NAME = re.compile(r"""([^=\r\n\t;&|^$~(){}!"\[]+)(?:\[([^\]\r\n;]*)\])?[ \t]*(=?)[ \t]*""")
_TOKEN = re.compile(
    r"""(?P<end>[ \t]*(?:;[^\r\n]*)?(?=[\r\n]|\Z)|'(?='))"""  # PHP has no empty `''`.
    r"""|(?P<operator>[&|^~!()])[ \t]*"""
    r"""|[ \t]*"(?P<double>(?:\\"(?![\r\n]|\Z)|\\[^"]|\\(?="(?:[\r\n]|\Z))|[^"\\])*)"[ \t]*"""
    r"""|'(?P<single>[^']+)'"""
    r"""|(?P<unclosed>'.*)"""
    r"""|(?P<variable>\$\{[^}\r\n]+\})"""
    r"""|(?P<space>[ \t]+)"""
    r"""|(?P<word>(?:[^$= \t\r\n;&|^~()!"']|\$[^{\r\n]|\$(?=[\r\n]|\Z))+)""",
    re.S,
)
_ENDS = ("end", "unclosed")  # At a lone apostrophe PHP stops reading, without a word.
_IN_QUOTES = re.compile(r'\\(["\\$])|\$\{([^}$]+)\}')
_KEYWORDS = {"true": "1", "on": "1", "yes": "1"}
_KEYWORDS.update(dict.fromkeys(("false", "off", "no", "none", "null"), ""))
_BINARY = {"|": operator.or_, "&": operator.and_, "^": operator.xor}
_MAX_OPERATORS = 100  # Bounds the recursion; error_reporting lines have a handful.


class IniSyntaxError(Exception):
    def __init__(self, line: int) -> None:
        super().__init__(f"syntax error on line {line}")
        self.line = line


class IniSection(NamedTuple):
    name: str
    line: int


class IniEntry(NamedTuple):
    name: str
    key: Optional[str]  # The `x` of `name[x]`.
    value: Fact[Optional[str]]  # None if there is no `=`.
    line: int


class _Operator(NamedTuple):
    sign: str


_Part = Union[str, Unknown, _Operator]


def scan(text: str, environment: Mapping[str, str]) -> Iterator[Union[IniSection, IniEntry]]:
    """Yield what comes before the first syntax error, then raise `IniSyntaxError`."""
    text = text.removeprefix(BOM)
    position, counted, line = 0, 0, 1
    while (skipped := _SKIPPED.match(text, position)) and (position := skipped.end()) < len(text):
        line += text.count("\n", counted, position)
        counted = position
        if section := _SECTION.match(text, position):
            name = _expand(section[1].strip("\"'"), environment)
            yield IniSection(section[1] if isinstance(name, Unknown) else name, line)
            position = section.end()
            continue
        head = _NAME.match(text, position)
        if head is None or head[1].strip().lower() in _KEYWORDS:
            raise IniSyntaxError(line)
        position = head.end()
        value: Fact[Optional[str]] = None
        if head[3]:
            value, position = _value(text, position, line, environment)
        index = None if head[2] is None else head[2].strip(" \t\"'")
        yield IniEntry(head[1].strip(), index, value, line)


def leading_number(text: str) -> int:
    """As C's atoi."""
    match = re.match(r"\s*([+-]?[0-9]{1,20})", text)
    return int(match[1]) if match else 0


def _value(
    text: str, position: int, line: int, environment: Mapping[str, str]
) -> tuple[Fact[str], int]:
    tokens = []
    while (token := _TOKEN.match(text, position)) and token.lastgroup not in _ENDS:
        tokens.append((token.lastgroup, token[token.lastgroup or 0]))
        position = token.end()
    if token is None or (token.lastgroup == "unclosed" and not tokens):
        raise IniSyntaxError(line)
    if any(kind == "word" and word.lower() in _KEYWORDS for kind, word in tokens):
        if len(tokens) > 1:
            raise IniSyntaxError(line)
        return _KEYWORDS[tokens[0][1].lower()], token.end()
    parts: list[_Part] = []
    for kind, word in tokens:
        if kind == "operator":
            parts.append(_Operator(word))
            continue
        piece = _expand(word, environment) if kind in ("double", "variable") else word
        if not parts or isinstance(before := parts[-1], _Operator):
            parts.append(piece)
        elif isinstance(before, str):
            parts[-1] = piece if isinstance(piece, Unknown) else before + piece
    if not parts:
        return "", token.end()
    parts.reverse()
    if len(parts) > _MAX_OPERATORS:
        return Unknown("the expression is too long to work out"), token.end()
    value = _expression(parts, line)
    if parts:
        raise IniSyntaxError(line)
    return value, token.end()


def _expand(text: str, environment: Mapping[str, str]) -> Fact[str]:
    missing = []

    def replace(match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        name = match[2].partition(":-")[0]
        if name not in environment:
            missing.append(name)
        return environment.get(name, "")

    expanded = _IN_QUOTES.sub(replace, text)
    if missing:
        return Unknown(f"it depends on ${{{missing[0]}}} in PHP's environment, which is hidden")
    return expanded


def _expression(stack: list[_Part], line: int) -> Fact[str]:
    """`|`, `&` and `^` bind equally, from the left."""
    value = _operand(stack, line)
    while stack and isinstance(top := stack[-1], _Operator) and top.sign in _BINARY:
        stack.pop()
        left, right = _as_number(value), _as_number(_operand(stack, line))
        if isinstance(left, Unknown):
            value = left
        else:
            value = right if isinstance(right, Unknown) else str(_BINARY[top.sign](left, right))
    return value


def _operand(stack: list[_Part], line: int) -> Fact[str]:
    if not stack:
        raise IniSyntaxError(line)
    part = stack.pop()
    if not isinstance(part, _Operator):
        return part
    if part.sign in "~!":
        number = _as_number(_operand(stack, line))
        if isinstance(number, Unknown):
            return number
        return str(~number if part.sign == "~" else int(not number))
    if part.sign == "(":
        value = _expression(stack, line)
        if stack and stack.pop() == _Operator(")"):
            return value
    raise IniSyntaxError(line)


def _as_number(value: Fact[str]) -> Fact[int]:
    if isinstance(value, Unknown):
        return value
    if re.match(r"[A-Z_]", value):
        return Unknown("it is computed from one of PHP's constants")
    return leading_number(value)
