"""Keeps what comes through a pipe, packed, so that its incidents can be read a second time."""

from __future__ import annotations

import io
import zlib
from typing import BinaryIO, Optional, cast

from tuner.model.units import MIB
from tuner.model.unknown import Fact, Unknown
from tuner.probe.logs.access import AccessSource
from tuner.probe.logs.stream import GZIP, LogPart

KEPT_BYTES = 32 * MIB  # Packed: some 300 MB of lines.


class Replays:
    def __init__(self) -> None:
        self._by_pipe: dict[LogPart, _Replay] = {}

    def keeping(self, log: AccessSource) -> AccessSource:
        self._by_pipe.update((x, _Replay(x)) for x in log.parts if not x.size_bytes)
        parts = [self._by_pipe[x].first if x in self._by_pipe else x for x in log.parts]
        return log._replace(parts=parts)

    def again(self, log: AccessSource, left_out: list[str]) -> AccessSource:
        parts = [self._by_pipe[x].again() if x in self._by_pipe else x for x in log.parts]
        left_out += (
            f"The end of {x.name}: it is too long to keep. Save it, and name the file."
            for x in log.parts
            if x in self._by_pipe and self._by_pipe[x].overflowed
        )
        return log._replace(parts=parts)


class _Replay(io.BytesIO):
    """Is read in place of the pipe, and holds what has passed."""

    def __init__(self, pipe: LogPart) -> None:
        super().__init__()
        self._pipe = pipe
        self._stream: BinaryIO | None = None
        self._packer = zlib.compressobj(1, wbits=31)
        self._came_packed: bool | None = None
        self.overflowed = False

    @property
    def first(self) -> LogPart:
        return self._pipe._replace(open=self._open)

    def again(self) -> LogPart:
        data = self.getvalue() + (b"" if self._came_packed else self._packer.flush())
        return LogPart(self._pipe.name, lambda: io.BytesIO(data), len(data))

    def _open(self) -> Fact[Optional[BinaryIO]]:
        stream = self._pipe.open()
        if isinstance(stream, Unknown) or stream is None:
            return stream
        self._stream = stream
        return cast("BinaryIO", self)

    def read(self, size: int | None = -1) -> bytes:
        data = self._stream.read(size or -1) if self._stream else b""
        if self._came_packed is None:
            self._came_packed = data.startswith(GZIP)
        if self.tell() < KEPT_BYTES:
            self.write(data if self._came_packed else self._packer.compress(data))
        else:
            self.overflowed |= bool(data)
        return data

    def close(self) -> None:
        if self._stream:
            self._stream.close()
