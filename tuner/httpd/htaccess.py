"""Parse a per-directory file."""

from __future__ import annotations

from tuner.httpd.lines import decode_file, split_lines
from tuner.httpd.tree import Tree, opening_tag
from tuner.httpd.words import split_words
from tuner.model.config import Directive
from tuner.model.errors import InputError

_MAX_LINE_CHARACTERS = 8191  # httpd's limit for these files.


def parse_access_file(data: bytes, path: str) -> tuple[Directive, ...]:
    """The directives as written: conditionals stay sections, and variables stay text."""
    text, refusal = decode_file(data)
    if refusal or text is None:
        raise InputError(refusal or "", path, 1)
    tree = Tree()
    lines = iter(split_lines(text, path))
    for line in lines:
        if len(line.text) > _MAX_LINE_CHARACTERS:
            raise line.error(f"the line passes httpd's limit of {_MAX_LINE_CHARACTERS:,} bytes")
        name, *args = split_words(line.text)
        if name.startswith("</"):
            tree.close(name, line)
        elif name.startswith("<"):
            tree.open(opening_tag(line.text, line), lines)
        elif name:
            tree.add(name.lower(), args, line)
    if tree.frames:
        raise tree.frames[-1].tag.unclosed()
    return tuple(tree.children)
