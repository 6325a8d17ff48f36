"""Turns log files, plain or gzipped, into lists of lines."""

from __future__ import annotations

import codecs
import contextlib
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple, Optional

from tuner.model.units import KIB
from tuner.model.unknown import Fact, Unknown

CHUNK_BYTES = 256 * KIB
MAX_LINE_BYTES = 64 * KIB  # httpd allows 8 kB for the request line and for each header.

GZIP = b"\x1f\x8b"
_OTHER_PACKERS = {b"BZh9": "bzcat", b"\xfd7zX": "xzcat", b"\x28\xb5\x2f\xfd": "zstdcat"}
_BROKEN = b"?"  # Stands for a line that is too long to keep.


class LogPart(NamedTuple):
    """A file, or its end."""

    name: str
    open: Callable[[], Fact[Optional[BinaryIO]]]
    size_bytes: int = 0  # On disk; 0 if not known.
    offset: int = 0
    limit_bytes: Optional[int] = None  # After unpacking.


@dataclass
class LogReading:
    """What is shared by the streams of one run."""

    progress: Callable[[int], None] = lambda size_bytes: None
    unread: list[Unknown] = field(default_factory=list)
    opened: set[str] = field(default_factory=set)
    cut_short: bool = False

    def lines(self, part: LogPart, chunk_bytes: int = CHUNK_BYTES) -> Iterator[list[bytes]]:
        stream = part.open()
        if isinstance(stream, Unknown):
            self.unread.append(stream)
        elif stream is not None:
            self.opened.add(part.name)
            with stream:
                try:
                    chunks = self._limited(self._chunks(part, stream, chunk_bytes), part)
                    yield from _split(_as_utf8(chunks), skip_first=part.offset > 0)
                except OSError as error:
                    self.unread.append(Unknown(f"cannot read {part.name}: {error.strerror}"))

    def chunks(self, part: LogPart) -> Iterator[bytes]:
        """Its bytes, unpacked and as UTF-8. What cannot be read ends them."""
        stream = part.open()
        if not isinstance(stream, Unknown) and stream is not None:
            with stream, contextlib.suppress(OSError):
                yield from _as_utf8(self._chunks(part, stream, CHUNK_BYTES, keep_zeros=True))

    def _limited(self, chunks: Iterable[bytes], part: LogPart) -> Iterator[bytes]:
        left = part.limit_bytes
        for chunk in chunks:
            if left is not None and (left := left - len(chunk)) < 0:
                self.cut_short = True
                yield chunk[: chunk.rfind(b"\n") + 1]
                return
            yield chunk

    def _chunks(
        self, part: LogPart, stream: BinaryIO, chunk_bytes: int, *, keep_zeros: bool = False
    ) -> Iterator[bytes]:
        def read() -> bytes:
            data = stream.read(chunk_bytes)
            self.progress(len(data))
            return data

        if part.offset:
            stream.seek(part.offset - 1)  # So that a line which begins at the offset is whole.
        data = read()
        if not part.offset and data.startswith(GZIP):
            yield from self._unpacked(part.name, data, read, chunk_bytes)
        elif not part.offset and data[:4] in _OTHER_PACKERS:
            remedy = f"pipe it through {_OTHER_PACKERS[data[:4]]} into `tuner logs -`"
            self.unread.append(Unknown(f"{part.name} is compressed, but not with gzip", remedy))
        else:
            # As logrotate's copytruncate leaves them.
            while data and not keep_zeros and data == bytes(len(data)):
                _skip_hole(stream)
                data = read()
            yield data
            yield from iter(read, b"")

    def _unpacked(
        self, name: str, data: bytes, read: Callable[[], bytes], chunk_bytes: int
    ) -> Iterator[bytes]:
        """Not the gzip module, which drops the last stretch before the damage."""
        unpacker = zlib.decompressobj(wbits=31)
        try:
            while data:
                if unpacker.eof:  # Files joined with cat are one gzip file.
                    unpacker = zlib.decompressobj(wbits=31)
                yield unpacker.decompress(data, chunk_bytes)
                data = (
                    unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
                ) or read()
            yield unpacker.flush()
            if unpacker.eof:
                return
        except zlib.error:
            pass
        self.unread.append(Unknown(f"{name} is cut short or damaged; it was read up to there"))


def _skip_hole(stream: BinaryIO) -> None:
    """A pipe has none, and cannot seek."""
    with contextlib.suppress(OSError, ValueError):
        stream.seek(stream.tell(), os.SEEK_DATA)


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Windows tools save a log with a byte-order mark, or as UTF-16."""
    first = next(chunks, b"")
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        decode = codecs.getincrementaldecoder("utf-16")("replace").decode
        yield decode(first).encode()
        yield from (decode(chunk).encode() for chunk in chunks)
    else:
        yield first.removeprefix(codecs.BOM_UTF8)
        yield from chunks


def _split(chunks: Iterable[bytes], skip_first: bool) -> Iterator[list[bytes]]:
    rest, overlong = b"", False
    for chunk in chunks:
        # A crash, or logrotate's copytruncate, leaves runs of zeros before a line.
        lines = (rest + chunk.replace(b"\0", b"")).replace(b"\r", b"\n").split(b"\n")
        rest = lines.pop()
        if lines:
            lines[0] = b"" if skip_first else _BROKEN if overlong else lines[0]
            skip_first = overlong = False
            if max(map(len, lines)) > MAX_LINE_BYTES:
                lines = [_BROKEN if len(line) > MAX_LINE_BYTES else line for line in lines]
            if lines := list(filter(bytes.strip, lines)):
                yield lines
        if len(rest) > MAX_LINE_BYTES:
            rest, overlong = b"", True
    if (rest.strip() or overlong) and not skip_first:
        yield [_BROKEN if overlong else rest]
