"""The text of a file that a person saved: a profile, a price table, a benchmark's output.

Not for a host's configuration, whose every byte is kept.
"""

from __future__ import annotations

_EMPTY = (b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")  # At most a byte-order mark.


def saved_text(data: bytes) -> str:
    """In the encoding that a byte-order mark names, else the first of these that fits."""
    if data in _EMPTY:  # The library takes an empty result for a failure, and prints a warning.
        return ""
    from bs4.dammit import UnicodeDammit

    # The last fits any bytes, so the library never gets as far as guessing.
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "mac-roman"]).unicode_markup
    assert text is not None
    return text
