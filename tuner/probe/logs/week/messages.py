"""The few lines that matter in the older part of the error logs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.model.units import MIB, format_size
from tuner.probe.logs.shapes import error_codes
from tuner.probe.logs.stream import MAX_LINE_BYTES, LogPart, LogReading

BUDGET_BYTES = 128 * MIB  # Unpacked, for all error logs.

# A pool was full, a process died, a service started, or a script failed.
_WORDS = (
    b"server reached ",
    b"scoreboard is full",
    b" signal ",
    b"resuming normal operations",
    b"raceful restart",
    b"ready to handle connections",
    b"Too many ",
    b"PHP Fatal error",
)
_MOST_LINES = 2000  # With each of the words, in a file: the last ones.
_MOST_WORDS = 60  # With the error codes that a file turns out to have.


def older_lines(
    parts: Sequence[LogPart], read: Sequence[LogPart], left_out: list[str]
) -> Iterator[tuple[str, list[bytes]]]:
    """By file. `parts` has the newest first; what is in `read` is passed over."""
    read_from = {part.name: part.offset for part in read}
    left_bytes, short = BUDGET_BYTES, []
    for part in parts:
        end = read_from.get(part.name)
        if end == 0:
            continue
        plain_bytes = 0 if part.name.endswith(".gz") else end or part.size_bytes
        if left_bytes > 0:
            start = max(0, plain_bytes - left_bytes)
            limit_bytes = plain_bytes - start or left_bytes
            lines, size_bytes = lines_with(
                _WORDS, part._replace(offset=start), limit_bytes, codes=True
            )
            left_bytes -= size_bytes
            yield part.name, lines
        if left_bytes <= 0:
            short.append(part.name)
    if short:
        left_out.append(
            f"The older lines of {short[0]}: tuner searches {format_size(BUDGET_BYTES)} of error"
            " logs. `tuner logs` reads them all."
        )


def lines_with(
    words: Sequence[bytes], part: LogPart, limit_bytes: int, *, codes: bool = False
) -> tuple[list[bytes], int]:
    """Those that begin within the limit, and how much was searched."""
    found: dict[bytes, dict[int, bytes]] = {word: {} for word in words}
    base, rest = 0, b""
    for chunk in LogReading().chunks(part):
        text = rest + chunk
        end = text.rfind(b"\n") + 1
        present = error_codes(text) if codes else []
        for code in present:
            if len(found) < _MOST_WORDS:
                found.setdefault(code, {})
        for word in (*words, *filter(found.__contains__, present)):
            lines = found[word]
            place = text.find(word, 0, end)
            while place >= 0:
                first, last = text.rfind(b"\n", 0, place) + 1, text.index(b"\n", place)
                if base + first < limit_bytes:
                    lines[base + first] = text[first:last][:MAX_LINE_BYTES].lstrip(b"\0")
                place = text.find(word, last, end)
            if len(lines) > _MOST_LINES:
                found[word] = dict(list(lines.items())[-_MOST_LINES:])
        rest = text[end:][-MAX_LINE_BYTES:]
        base += len(text) - len(rest)
        if base >= limit_bytes:
            break
    merged = {place: line for lines in found.values() for place, line in lines.items()}
    return [merged[place] for place in sorted(merged)], min(base, limit_bytes)
