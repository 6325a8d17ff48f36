"""The measurement that tuner leaves in a comment, and reads back.

Workers are small after a restart. Without this note, a run just after the restart would fall
back on an assumed size and undo advice that rested on a measured one.
"""

from __future__ import annotations

import re
from urllib.parse import quote, unquote

from tuner.model.units import KIB

_NOTE = re.compile(r"^[ \t]*[#;] tuner: busy worker of (\S+) measured at (\d{1,9}) KiB\s*$", re.M)


def size_note(key: str, size_bytes: int) -> str:
    return f"busy worker of {quote(key, errors='replace')} measured at {size_bytes // KIB} KiB"


def remembered_sizes(text: str) -> dict[str, int]:
    return {unquote(key): int(size) * KIB for key, size in _NOTE.findall(text) if int(size)}
