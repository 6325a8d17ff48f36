"""Bounds on what tuner reads, so that a loop or a runaway expansion ends within seconds."""

from __future__ import annotations

from tuner.model.units import MIB

MAX_LINE_BYTES = 16 * MIB  # As httpd.
MAX_INCLUDE_DEPTH = 128  # As httpd, which has the same limit for nested directories.
MAX_SELF_INCLUDES = 4  # A file may include itself behind an IfDefine, but not this often.
MAX_NESTING = 64  # Real sections nest five deep or so.
MAX_MACRO_DEPTH = 64
MAX_LINES_PER_USE = 50_000  # Stops macros that multiply long before the total below does.

# The totals leave room for several times a host with 10,000 sites.
MAX_FILES = 100_000
MAX_LINES = 3_000_000
MAX_MACRO_LINES = 1_000_000
MAX_TEXT_BYTES = 256 * MIB


class RefusedError(Exception):
    """httpd would refuse the current line. tuner reports it and reads on."""


class LimitError(Exception):
    """The current line passed a limit, or began a loop."""


class ReadingQuota:
    """A total that reading may not pass."""

    def __init__(self, limit: int, what: str) -> None:
        self._left = limit
        self._cause = f"the configuration passes the limit of {limit:,} {what}"

    def spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise LimitError(self._cause)
