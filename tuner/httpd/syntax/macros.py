"""mod_macro."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from tuner.httpd.syntax import limits
from tuner.httpd.syntax.limits import MAX_MACRO_DEPTH, LimitError, ReadingQuota, RefusedError
from tuner.httpd.syntax.lines import ConfigLine, LineStream
from tuner.httpd.syntax.statements import Tag
from tuner.httpd.syntax.words import SPACE, first_word, split_words
from tuner.model.setting import Origin

_MAX_LINE_CHARACTERS = 8191  # mod_macro's buffer.


class _Macro(NamedTuple):
    parameters: list[str]
    pattern: re.Pattern[str]  # Any parameter, longest first.
    body: list[ConfigLine]
    doubt: Optional[str]


class Macros:
    def __init__(self, text: ReadingQuota) -> None:
        self._macros: dict[str, _Macro] = {}
        self._text = text
        self._lines = ReadingQuota(limits.MAX_MACRO_LINES, "lines from macros")
        self._lines_of_use = _allowance_of_use()

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._macros

    def define(self, tag: Tag, lines: Iterator[ConfigLine], doubt: str | None) -> None:
        name, *parameters = split_words(tag.inside) or [""]
        body = list(_body(tag, lines))
        if not name:
            raise RefusedError("<Macro> needs a name")
        if "" in parameters or len(set(parameters)) < len(parameters):
            raise RefusedError(f"macro {name} has an empty or repeated parameter")
        longest_first = sorted(parameters, key=len, reverse=True)
        pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._macros[name.lower()] = _Macro(parameters, pattern, body, doubt)

    def forget(self, name: str, doubt: str | None) -> None:
        macro = self._get(name)
        if doubt:
            self._macros[name.lower()] = macro._replace(doubt=doubt)
        else:
            del self._macros[name.lower()]

    def use(self, words: Sequence[str], use: ConfigLine, stream: LineStream) -> None:
        """Put the macro's lines next in the stream."""
        name, *args = words or [""]
        macro = self._get(name)
        if name.lower() in stream.macros:
            raise LimitError(f"macro {name} uses itself")
        if len(stream.macros) >= MAX_MACRO_DEPTH:
            raise LimitError(f"macros nest deeper than the limit of {MAX_MACRO_DEPTH}")
        if len(args) != len(macro.parameters):
            wanted = len(macro.parameters)
            raise RefusedError(f"macro {name} takes {wanted} arguments, not {len(args)}")
        if not use.via:
            self._lines_of_use = _allowance_of_use()
        self._lines_of_use.spend(len(macro.body))
        self._lines.spend(len(macro.body))
        values = dict(zip(macro.parameters, args))
        via = (*use.via, Origin(use.file, use.first, use.last))
        # A variable without a value is still in the text, and marks only the lines that get it.
        doubt = macro.doubt or (None if "${" in use.text else use.doubt)
        expanded = [
            ConfigLine(text, line.file, line.first, line.last, via, doubt)
            for line in macro.body
            if (text := self._substitute(line.text, macro.pattern, values)) and text[0] != "#"
        ]
        stream.insert(name.lower(), expanded)

    def _substitute(self, text: str, pattern: re.Pattern[str], values: dict[str, str]) -> str:
        position = 0
        while True:
            if len(text) > _MAX_LINE_CHARACTERS:
                raise LimitError("a line of this macro passes httpd's limit of 8,191 bytes")
            self._text.spend(len(text))
            found = pattern.search(text, position)
            if not found:
                return text.strip(SPACE)
            value = values[found[0]]
            text = text[: found.start()] + _argument(found[0], value) + text[found.end() :]
            # As mod_macro, which does not allow for the quotes that it may just have added.
            position = found.start() + len(value)

    def _get(self, name: str) -> _Macro:
        if name not in self:
            raise RefusedError(f"macro {name!r} is not defined")
        return self._macros[name.lower()]


def _allowance_of_use() -> ReadingQuota:
    return ReadingQuota(limits.MAX_LINES_PER_USE, "lines from one Use")


def _body(tag: Tag, lines: Iterator[ConfigLine]) -> Iterator[ConfigLine]:
    depth = 1
    for line in lines:
        word = first_word(line.text)[0].lower()
        depth += (word == "<macro") - (word == "</macro>")
        if not depth:
            return
        yield line
    raise tag.unclosed()


def _argument(parameter: str, value: str) -> str:
    if not parameter.startswith("@") or value == parameter:
        return value
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
