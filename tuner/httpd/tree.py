"""Nest directives in their sections, and check that the tags balance."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from tuner.httpd.limits import MAX_NESTING
from tuner.httpd.lines import Line
from tuner.httpd.words import first_word, split_words
from tuner.model.config import Directive

_new = tuple.__new__  # Twice as fast as calling Directive.


class Tag(NamedTuple):
    name: str  # As written, without `<`.
    rest: str  # What follows the name, with the `>`.
    line: Line

    @property
    def inside(self) -> str:
        """The arguments as written. httpd ignores what follows the last `>`."""
        inside, bracket, _ = self.rest.rpartition(">")
        if not bracket:
            raise self.line.error(f"<{self.name} lacks its closing >")
        return inside

    @property
    def holds_code(self) -> bool:
        """Whether its lines are Perl or Lua, which the module reads for itself."""
        name = self.name.lower()
        return name in ("perl", "luaquickhandler") or name.startswith("luahook")

    def unclosed(self) -> Exception:
        return self.line.error(f"<{self.name}> is not closed in this file")


class Frame(NamedTuple):
    tag: Tag
    order: Optional[int]  # None for a conditional, whose lines join those around it.
    own_doubt: Optional[str]
    outer_children: list[Directive]
    outer_doubt: Optional[str]


def opening_tag(text: str, line: Line) -> Tag:
    word, rest = first_word(text)
    return Tag(word[1:].removesuffix(">"), rest or ">", line)


def skip_section(tag: Tag, lines: Iterator[Line]) -> None:
    """Pass over a false conditional, in which httpd checks only that the tags balance."""
    tags = [tag]
    for line in lines:
        if "<" not in line.text[:2]:
            continue
        word = first_word(line.text)[0]
        if word.startswith("</"):
            _check_match(tags.pop(), word[2:-1], line)
            if not tags:
                return
        elif word.startswith("<"):
            tags.append(opening_tag(line.text, line))
            _check_depth(len(tags), line)
    raise tags[-1].unclosed()


def _check_match(tag: Tag, name: str, line: Line) -> None:
    if name.lower() != tag.name.lower():
        saw = first_word(line.text)[0]
        raise line.error(f"expected </{tag.name}> to close line {tag.line.first}, but saw {saw}")


def _check_depth(depth: int, line: Line) -> None:
    if depth > MAX_NESTING:
        raise line.error(f"sections nest deeper than the limit of {MAX_NESTING}")


class Tree:
    def __init__(self) -> None:
        self.children: list[Directive] = []  # Of the innermost open section.
        self.frames: list[Frame] = []
        self.order = 0
        self.doubt: str | None = None  # Set inside a conditional that could not be decided.

    @property
    def section(self) -> int | None:
        """The `order` of the innermost open section."""
        return next((f.order for f in reversed(self.frames) if f.order is not None), None)

    def add(self, name: str, args: Sequence[str], line: Line) -> None:
        _, file, first, last, via, doubt = line
        fields = (
            name, tuple(args), file, last, first, last, self.order, None, via, doubt or self.doubt
        )  # fmt: skip
        self.children.append(_new(Directive, fields))
        self.order += 1

    def open(self, tag: Tag, lines: Iterator[Line]) -> None:
        self._push(Frame(tag, self.order, tag.line.doubt or self.doubt, self.children, self.doubt))
        self.children = []
        self.order += 1
        if tag.holds_code:
            end = f"</{tag.name}>".lower()
            closing = next((line for line in lines if line.text.lower().startswith(end)), None)
            if closing is None:
                raise tag.unclosed()
            self.pop(closing.last)

    def open_conditional(self, tag: Tag, doubt: str | None) -> None:
        self._push(Frame(tag, None, None, self.children, self.doubt))
        self.doubt = self.doubt or doubt

    def close(self, word: str, line: Line, floor: int = 0) -> Frame:
        """Act on a closing tag. The first `floor` sections belong to other files."""
        if len(self.frames) <= floor:
            raise line.error(f"{word} closes no section of this file")
        if not word.endswith(">"):
            raise line.error(f"{word} lacks its closing >")
        _check_match(self.frames[-1].tag, word[2:-1], line)
        return self.pop(line.last)

    def pop(self, last_line: int) -> Frame:
        frame = tag, order, doubt, outer, self.doubt = self.frames.pop()
        if order is not None:
            _, file, first, last, via, _ = tag.line
            args, children = tuple(split_words(tag.inside)), tuple(self.children)
            end = max(last, last_line)  # A macro may close what another opened.
            fields = (tag.name.lower(), args, file, last, first, end, order, children, via, doubt)
            outer.append(_new(Directive, fields))
        self.children = outer
        return frame

    def _push(self, frame: Frame) -> None:
        self.frames.append(frame)
        _check_depth(len(self.frames), frame.tag.line)
