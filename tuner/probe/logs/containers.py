"""Takes a server's lines out of what Docker, Compose and Kubernetes wrap them in."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence

_SAMPLES = 8
_DOCKER_PIECE_BYTES = 16 * 1024
_DOCKER_JSON = b'{"log":'
_COLOUR = rb"(?:\x1b\[[\d;]*m)?"
_PREFIX = re.compile(
    # Compose's name for the service, or kubectl's for the pod.
    rb"(?:%b[A-Za-z][\w.@-]* +\|%b(?: |$)%b|\[pod/\S+\] )?"
    % (_COLOUR, _COLOUR, _COLOUR)
    # The time that --timestamps adds, or the start of a line in Kubernetes' own files.
    + rb"(?:\d{4}-\d\d-\d\dT[\d:]{8}(?:[.\d]*(?:Z|[-+][\d:]{5}) std(?:out|err) (?:F|(P))|\.\d{9}Z)"
    rb"(?: |$))?"
)


def unwrapped(lines: Sequence[bytes], formats: Sequence[str] = ()) -> Sequence[bytes]:
    """`formats` are the LogFormats that they may have. One with a bar looks like Compose's."""
    sample = lines[:: max(1, len(lines) // _SAMPLES)]
    if not any(map(_is_wrapped, sample)) or any(" | " in text for text in formats):
        return lines
    return [line for line in b"".join(_pieces(lines)).splitlines() if line.strip()]


def _is_wrapped(line: bytes) -> bool:
    prefix = _PREFIX.match(line)
    return bool(prefix and prefix.end()) or line.startswith(_DOCKER_JSON)


def _pieces(lines: Sequence[bytes]) -> Iterator[bytes]:
    """A long line comes in several pieces, and only the last has a newline."""
    for line in lines:
        if line.startswith(_DOCKER_JSON):
            yield _from_docker(line)
        elif prefix := _PREFIX.match(line):
            yield line[prefix.end() :] + (b"" if prefix[1] else b"\n")


def _from_docker(line: bytes) -> bytes:
    try:
        text: str = json.loads(line)["log"]
        piece = text.encode(errors="replace")
    except (ValueError, AttributeError, RecursionError):
        return line + b"\n"  # To be counted as broken.
    return piece if len(piece) >= _DOCKER_PIECE_BYTES else piece.rstrip(b"\n") + b"\n"
