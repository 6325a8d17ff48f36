"""Parse a per-directory file."""

from __future__ import annotations

from tuner.httpd.syntax.lines import decode_file, split_lines
from tuner.httpd.syntax.statements import CLOSING, DIRECTIVE, OPENING, StatementParser, opening_tag
from tuner.httpd.syntax.tree import TreeBuilder
from tuner.model.config import Directive
from tuner.model.errors import InputError

_MAX_LINE_CHARACTERS = 8191  # httpd's limit for these files.


def read_access_file(data: bytes, path: str) -> tuple[tuple[Directive, ...], tuple[str, ...]]:
    """The directives as written, and by `order` the text of each: joined and trimmed, not split.

    Conditionals stay sections, and variables stay text.
    """
    text, refusal = decode_file(data)
    if refusal or text is None:
        raise InputError(refusal or "", path, 1)
    tree, parser = TreeBuilder(), StatementParser()
    written = []
    lines = iter(split_lines(text, path))
    for line in lines:
        if len(line.text) > _MAX_LINE_CHARACTERS:
            raise line.error(f"the line passes httpd's limit of {_MAX_LINE_CHARACTERS:,} bytes")
        kind, name, args = parser.parse(line)
        if kind == CLOSING:
            tree.close(name, line)
        elif kind == OPENING:
            tree.open(name, args, line, lines)
        elif kind == DIRECTIVE:
            tree.add(name, args, line)
        if kind in (OPENING, DIRECTIVE):
            written.append(line.text)
    if tree.frames:
        raise opening_tag(tree.frames[-1].line).unclosed()
    return tuple(tree.children), tuple(written)
