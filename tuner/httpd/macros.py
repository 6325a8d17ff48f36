"""mod_macro."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from tuner.httpd import limits
from tuner.httpd.limits import MAX_MACRO_DEPTH, Allowance, LimitError, RefusedError
from tuner.httpd.lines import Line, Stream
from tuner.httpd.statements import Tag
from tuner.httpd.words import SPACE, first_word, split_words
from tuner.model.setting import Origin

_MAX_LINE_CHARACTERS = 8191  # mod_macro's buffer.


class _Macro(NamedTuple):
    parameters: list[str]
    body: list[tuple[Line, list[str]]]  # Each line in pieces: text, parameter, text, and so on.
    doubt: Optional[str]


class Macros:
    def __init__(self, text: Allowance) -> None:
        self._macros: dict[str, _Macro] = {}
        self._text = text
        self._lines = Allowance(limits.MAX_MACRO_LINES, "lines from macros")

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._macros

    def define(self, tag: Tag, lines: Iterator[Line], doubt: str | None) -> None:
        name, *parameters = split_words(tag.inside) or [""]
        body = list(_body(tag, lines))
        if not name:
            raise RefusedError("<Macro> needs a name")
        if "" in parameters or len(set(parameters)) < len(parameters):
            raise RefusedError(f"macro {name} has an empty or repeated parameter")
        longest_first = sorted(parameters, key=len, reverse=True)
        pattern = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
        pieces = [(line, pattern.split(line.text)) for line in body]
        self._macros[name.lower()] = _Macro(parameters, pieces, doubt)

    def forget(self, name: str, doubt: str | None) -> None:
        macro = self._get(name)
        if doubt:
            self._macros[name.lower()] = macro._replace(doubt=doubt)
        else:
            del self._macros[name.lower()]

    def use(self, words: Sequence[str], use: Line, stream: Stream) -> None:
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
        self._lines.spend(len(macro.body))
        values = {p: _argument(p, arg) for p, arg in zip(macro.parameters, args)}
        via = (*use.via, Origin(use.file, use.first, use.last))
        # A variable without a value is still in the text, and marks only the lines that get it.
        doubt = macro.doubt or (None if "${" in use.text else use.doubt)
        expanded = []
        total = 0
        for line, pieces in macro.body:
            pieces = pieces.copy()
            pieces[1::2] = [values[parameter] for parameter in pieces[1::2]]
            size = sum(map(len, pieces))
            if size > _MAX_LINE_CHARACTERS:
                raise LimitError(f"a line of macro {name} passes httpd's limit of 8,191 bytes")
            total += size
            text = "".join(pieces).strip(SPACE)
            if text and text[0] != "#":
                expanded.append(Line(text, line.file, line.first, line.last, via, doubt))
        self._text.spend(total)
        stream.insert(name.lower(), expanded)

    def _get(self, name: str) -> _Macro:
        if name not in self:
            raise RefusedError(f"macro {name!r} is not defined")
        return self._macros[name.lower()]


def _body(tag: Tag, lines: Iterator[Line]) -> Iterator[Line]:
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
