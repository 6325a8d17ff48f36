"""A LogFormat string, split as mod_log_config splits it."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple, Union

COMMON = '%h %l %u %t "%r" %>s %b'
COMBINED = COMMON + ' "%{Referer}i" "%{User-Agent}i"'

# In an error log, the mark of a line about one client. Over HTTP/2 httpd writes the second word.
CLIENT_MARK = r"\[(?:client|remote) "

_ITEM = re.compile(r"(%%)|%((?:[!<>,\d]|\{[^}]*\})*)(\^[a-zA-Z]{2}|[a-zA-Z])|([^%]+)")
_ARGUMENT = re.compile(r"\{([^}]*)\}")
_ESCAPE = re.compile(r"\\([\\rnt])")
_ESCAPES = {"\\": "\\", "r": "\r", "n": "\n", "t": "\t"}


class Field(NamedTuple):
    letter: str
    argument: str = ""
    conditional: bool = False  # It is "-" for some statuses.
    final: bool = False  # Written with `>`: after any internal redirect.


Item = Union[str, Field]


def split_format(text: str) -> list[Item]:
    """Fields, and the literal text between them. Raises ValueError where httpd would refuse."""
    items: list[Item] = []
    position = 0
    while position < len(text):
        found = _ITEM.match(text, position)
        if found is None:
            raise ValueError(f"{text[position : position + 20]!r} is not a LogFormat field")
        position = found.end()
        percent, modifiers, letter, literal = found.groups()
        if letter:
            argument = "".join(_ARGUMENT.findall(modifiers)[-1:])
            flags = _ARGUMENT.sub("", modifiers)
            items.append(Field(letter, argument, any(map(str.isdigit, flags)), ">" in flags))
            continue
        literal = "%" if percent else _ESCAPE.sub(lambda escape: _ESCAPES[escape[1]], literal)
        if items and isinstance(items[-1], str):
            items[-1] += literal
        else:
            items.append(literal)
    return items


@lru_cache(maxsize=1024)
def letters_of(text: str) -> frozenset[str]:
    """The fields that every line has; none if the format is not valid."""
    try:
        items = split_format(text)
    except ValueError:
        return frozenset()
    return frozenset(x.letter for x in items if isinstance(x, Field) and not x.conditional)


def has_duration(text: str) -> bool:
    return not letters_of(text).isdisjoint("DT")
