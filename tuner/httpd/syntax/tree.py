"""Nest directives in their sections, and check that the tags balance."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Optional

from tuner.httpd.syntax.limits import MAX_NESTING
from tuner.httpd.syntax.lines import ConfigLine
from tuner.httpd.syntax.statements import opening_tag
from tuner.httpd.syntax.words import first_word
from tuner.model.config import Directive

_new = tuple.__new__  # Twice as fast as calling a NamedTuple.
# Their lines are Perl or Lua, which the module reads for itself.
HOLD_CODE = ("perl", "luaquickhandler", "luahook")


class OpenSection(NamedTuple):
    """An open section."""

    name: str
    args: tuple[str, ...]
    line: ConfigLine
    order: Optional[int]  # None for a conditional, whose lines join those around it.
    outer_children: list[Directive]
    outer_doubt: Optional[str]


def skip_section(opening: ConfigLine, lines: Iterator[ConfigLine]) -> None:
    """Pass over a false conditional, in which httpd checks only that the tags balance."""
    tags = [opening_tag(opening)]
    for line in lines:
        if "<" not in line.text[:2]:
            continue
        word = first_word(line.text)[0]
        if word.startswith("</"):
            tag = tags.pop()
            if word[2:-1].lower() != tag.name.lower():
                raise _mismatch(tag.line, line)
            if not tags:
                return
        elif word.startswith("<"):
            tags.append(opening_tag(line))
            if len(tags) > MAX_NESTING:
                raise _too_deep(line)
    raise tags[-1].unclosed()


def _mismatch(opening: ConfigLine, closing: ConfigLine) -> Exception:
    wanted, saw = opening_tag(opening).name, first_word(closing.text)[0]
    return closing.error(f"expected </{wanted}> to close line {opening.first}, but saw {saw}")


def _too_deep(line: ConfigLine) -> Exception:
    return line.error(f"sections nest deeper than the limit of {MAX_NESTING}")


class TreeBuilder:
    def __init__(self) -> None:
        self.children: list[Directive] = []  # Of the innermost open section.
        self.frames: list[OpenSection] = []
        self.order = 0
        self.doubt: str | None = None  # Set inside a conditional that could not be decided.

    @property
    def section(self) -> int | None:
        """The `order` of the innermost open section."""
        return next((f.order for f in reversed(self.frames) if f.order is not None), None)

    def add(self, name: str, args: tuple[str, ...], line: ConfigLine) -> None:
        _, file, first, last, via, doubt = line
        fields = (name, args, file, last, first, last, self.order, None, via, doubt or self.doubt)
        self.children.append(_new(Directive, fields))
        self.order += 1

    def open(
        self, name: str, args: tuple[str, ...], line: ConfigLine, lines: Iterator[ConfigLine]
    ) -> None:
        self._push(name, args, line, self.order)
        self.children = []
        self.order += 1
        if name.startswith(HOLD_CODE):
            end = f"</{name}>"
            closing = next((each for each in lines if each.text.lower().startswith(end)), None)
            if closing is None:
                raise opening_tag(line).unclosed()
            self.close(name, closing)

    def open_conditional(self, name: str, line: ConfigLine, doubt: str | None) -> None:
        self._push(name, (), line, None)
        self.doubt = self.doubt or doubt

    def close(self, name: str, line: ConfigLine, floor: int = 0) -> OpenSection:
        """Act on a closing tag. The first `floor` sections belong to other files."""
        if len(self.frames) <= floor:
            raise line.error(f"{first_word(line.text)[0]} closes no section of this file")
        frame = opened, args, opening, order, outer, self.doubt = self.frames.pop()
        if name != opened:
            raise _mismatch(opening, line)
        if order is not None:
            _, file, first, last, via, doubt = opening
            end = max(last, line.last)  # A macro may close what another opened.
            children = tuple(self.children)
            fields = (name, args, file, last, first, end, order, children, via, doubt or self.doubt)
            outer.append(_new(Directive, fields))
        self.children = outer
        return frame

    def _push(self, name: str, args: tuple[str, ...], line: ConfigLine, order: int | None) -> None:
        if len(self.frames) >= MAX_NESTING:
            raise _too_deep(line)
        self.frames.append(_new(OpenSection, (name, args, line, order, self.children, self.doubt)))
