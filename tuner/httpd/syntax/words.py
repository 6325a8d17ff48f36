"""Split a line into words as httpd's `ap_getword_conf` does."""

from __future__ import annotations

import re

SPACE = " \t\n\r\f\v"  # C's idea of it: Python's would also split at a no-break space.

_needs_care = re.compile(r"[^\t !#-&(-\[\]-~]").search
# A quote counts only at the start of a word, and need not be closed.
_WORD = re.compile(
    r""""([^"\\]*(?:\\["\\]?[^"\\]*)*)"?|'([^'\\]*(?:\\['\\]?[^'\\]*)*)'?|(\S+)""", re.A
)
_IN_DOUBLE = re.compile(r'\\(["\\])')
_IN_SINGLE = re.compile(r"\\(['\\])")


def split_words(text: str) -> list[str]:
    if not _needs_care(text):
        return text.split()
    found = _WORD.findall(text)
    if "\\" not in text:
        return [double or single or bare for double, single, bare in found]
    return [_unescape(*groups) for groups in found]


def first_word(text: str) -> tuple[str, str]:
    """The first word, and the rest of the line as written."""
    found = _WORD.search(text)
    if not found:
        return "", ""
    return _unescape(*found.groups("")), text[found.end() :].lstrip(SPACE)


def _unescape(double: str, single: str, bare: str) -> str:
    if bare:
        return bare.replace("\\\\", "\\")
    quoted = double or single
    if "\\" not in quoted:
        return quoted
    return (_IN_DOUBLE if double else _IN_SINGLE).sub(r"\1", quoted)
