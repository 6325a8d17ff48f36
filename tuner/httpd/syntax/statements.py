"""What kind of line a text is."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from tuner.httpd.syntax.lines import ConfigLine
from tuner.httpd.syntax.words import first_word, split_words

DIRECTIVE, OPENING, CLOSING, SPECIAL, BLANK = range(5)

# Its kind, its name in lower case and without brackets, and its arguments.
Statement = tuple[int, str, tuple[str, ...]]


class Tag(NamedTuple):
    """An opening tag as written."""

    name: str
    rest: str  # What follows the name, with the `>`.
    line: ConfigLine

    @property
    def inside(self) -> str:
        """The arguments. httpd ignores what follows the last `>`."""
        inside, bracket, _ = self.rest.rpartition(">")
        if not bracket:
            raise self.line.error(f"<{self.name} lacks its closing >")
        return inside

    def unclosed(self) -> Exception:
        return self.line.error(f"<{self.name}> is not closed in this file")


def opening_tag(line: ConfigLine) -> Tag:
    word, rest = first_word(line.text)
    return Tag(word[1:].removesuffix(">"), rest or ">", line)


class StatementParser:
    """Remembers each text, since virtual hosts share most of their lines."""

    def __init__(self, special: Container[str] = ()) -> None:
        self._special = special
        self._names: dict[str, str] = {}
        self.parsed: dict[str, Statement] = {}

    def parse(self, line: ConfigLine) -> Statement:
        text = line.text
        word, *args = split_words(text) or ("",)
        if name := self._names.get(word):
            statement = DIRECTIVE, name, tuple(args)
        elif word.startswith("</"):
            if not word.endswith(">"):
                raise line.error(f"{word} lacks its closing >")
            statement = CLOSING, word[2:-1].lower(), ()
        elif word.startswith("<"):
            if args and text.endswith(">"):
                args = split_words(text[:-1])[1:]
            else:
                args = split_words(opening_tag(line).inside)
            statement = OPENING, word[1:].removesuffix(">").lower(), tuple(args)
        elif (name := word.lower()) in self._special:
            statement = SPECIAL, name, tuple(args)
        else:
            statement = DIRECTIVE if name else BLANK, name, tuple(args)
            self._names[word] = name
        self.parsed[text] = statement
        return statement
