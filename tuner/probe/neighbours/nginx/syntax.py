"""nginx's configuration as a tree of statements, with its includes in place."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple, Optional

from tuner.host.base import Host
from tuner.httpd.semantics.patterns import has_wildcard
from tuner.model.setting import Origin
from tuner.model.unknown import CannotCheckError, Fact, Unknown
from tuner.probe.textfiles import BOM, glob, read_config

MAX_STATEMENTS = 2_000_000
MAX_DEPTH = 64  # Of blocks and includes together.

# `#`, `}` and quotes are special only at the start of a word; `${name}` opens no block.
_TOKEN = re.compile(
    r"""[ \t\r\n]+|\#[^\n]*|(?P<mark>[;{}])
    |(?P<quoted>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<bare>(?!["'])(?:\$\{|[^ \t\r\n;{\\]|\\.)+)""",
    re.S | re.X,
)
_ESCAPE = re.compile(r"""\\(["'\\])""")
_LUA_TOKEN = re.compile(
    r"""(?:--)?\[(=*)\[.*?\]\1\]|--[^\n]*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[{}]""", re.S
)


class Statement(NamedTuple):
    name: str
    args: tuple[str, ...]
    origin: Origin
    children: Optional[tuple[Statement, ...]] = None

    def all(self, name: str) -> list[Statement]:
        return [child for child in self.children or () if child.name == name]

    def last(self, name: str) -> Statement | None:
        """The last line of this name that has an argument."""
        return next((child for child in reversed(self.all(name)) if child.args), None)


def read_tree(host: Host, main_file: str) -> Fact[Statement]:
    """The whole configuration as one block. No message quotes a line, which may hold a secret."""
    origin = Origin(main_file, 1)
    try:
        return Statement(
            "", (), origin, tuple(_NginxReader(host, main_file).file(main_file, origin, 0))
        )
    except CannotCheckError as error:
        return error.unknown


def _refuse(origin: Origin, cause: str) -> CannotCheckError:
    return CannotCheckError(Unknown(f"{origin}: {cause}", "see what nginx -t says"))


class _NginxReader:
    def __init__(self, host: Host, main_file: str) -> None:
        self._host = host
        self._directory = posixpath.dirname(main_file)
        self._left = MAX_STATEMENTS
        self._tokens: dict[str, list[_Token]] = {}  # A snippet may be included by every site.

    def file(self, path: str, asked_at: Origin, depth: int) -> list[Statement]:
        if path not in self._tokens:
            unread: list[Unknown] = []
            text = read_config(self._host, path, unread)
            if unread:
                raise CannotCheckError(unread[0])
            if text is None:
                raise _refuse(asked_at, f"there is no file {path}")
            if text.startswith(BOM):
                raise _refuse(Origin(path, 1), "nginx refuses a byte-order mark")
            self._tokens[path] = list(_tokens(text, path))
        return self._block(iter(self._tokens[path]), asked_at, depth, closed=False)

    def _block(
        self, tokens: Iterator[_Token], opened_at: Origin, depth: int, *, closed: bool
    ) -> list[Statement]:
        if depth > MAX_DEPTH:
            raise _refuse(opened_at, f"blocks and includes nest deeper than {MAX_DEPTH}")
        statements: list[Statement] = []
        words: list[_Token] = []
        for token in tokens:
            if not token.is_mark:
                words.append(token)
            elif token.text == "}" and closed and not words:
                return statements
            elif token.text == "}" or not words:
                raise _refuse(token.origin, f"unexpected {token.text}")
            else:
                statements += self._statement(words, tokens if token.text == "{" else None, depth)
                words = []
        if words or closed:
            raise _refuse(words[0].origin if words else opened_at, "the file ends before this does")
        return statements

    def _statement(
        self, words: list[_Token], body: Iterator[_Token] | None, depth: int
    ) -> list[Statement]:
        name, origin = words[0].text, words[0].origin
        args = tuple(word.text for word in words[1:])
        self._left -= 1
        if self._left < 0:
            raise _refuse(origin, f"there are more than {MAX_STATEMENTS} statements")
        if body is not None:
            children = self._block(body, origin, depth + 1, closed=True)
            return [Statement(name, args, origin, tuple(children))]
        if name != "include" or len(args) != 1:
            return [Statement(name, args, origin)]
        return [x for path in self._paths(args[0]) for x in self.file(path, origin, depth + 1)]

    def _paths(self, written: str) -> list[str]:
        pattern = posixpath.join(self._directory, written)
        unread: list[Unknown] = []
        paths = glob(self._host, pattern, unread) if has_wildcard(pattern) else [pattern]
        if unread:
            raise CannotCheckError(unread[0])
        # A copy of /etc lacks what its links lead to; module lists hold nothing of interest.
        lost = "modules" in pattern and not self._host.live
        return [path for path in paths if not lost or self._host.is_file(path)]


class _Token(NamedTuple):
    text: str
    origin: Origin
    is_mark: bool


def _tokens(text: str, path: str) -> Iterator[_Token]:
    at, line, name = 0, 1, None
    while at < len(text):
        origin = Origin(path, line)
        match = _TOKEN.match(text, at)
        if match is None:
            raise _refuse(origin, "a quote or an escape does not end")
        end = match.end()
        if match["mark"]:
            yield _Token(match[0], origin, is_mark=True)
            if match[0] == "{" and name and name.endswith("_by_lua_block"):
                end = _end_of_lua(text, end)
            name = None
        elif match.lastgroup:
            word = _ESCAPE.sub(r"\1", match[0][1:-1] if match["quoted"] else match[0])
            name = word if name is None else name
            yield _Token(word, origin, is_mark=False)
        line += text.count("\n", at, end)
        at = end


def _end_of_lua(text: str, start: int) -> int:
    """Where the brace is that closes a block of Lua."""
    depth = 1
    for match in _LUA_TOKEN.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(match[0], 0)
        if not depth:
            return match.start()
    return len(text)
