"""Text as one word of an Apache directive."""

from __future__ import annotations

import re

from tuner.model.errors import InputError

_PLAIN = re.compile(r"""[^\s"'\\<>#]+""")
# httpd splits lines and expands variables before it looks at quotes, so nothing protects these.
_UNWRITABLE = re.compile(r"[\n\r\0]|\$\{[^}:]*(?:\}|$)")


def quote(word: str) -> str:
    """Return what httpd reads back as exactly this one word."""
    if _UNWRITABLE.search(word):
        raise InputError(f"{word!r} cannot be written in an Apache directive")
    if _PLAIN.fullmatch(word):
        return word
    # A backslash is special only before another, or before a quote.
    return '"' + re.sub(r'\\(?=[\\"]|\Z)|"', r"\\\g<0>", word) + '"'
