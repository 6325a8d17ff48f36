"""Load configuration files, within the limits."""

from __future__ import annotations

import posixpath
import re

from tuner.host.base import Host, decode
from tuner.host.files import REFUSED
from tuner.httpd.syntax.globs import MissingInclude
from tuner.httpd.syntax.limits import MAX_LINES, LimitError, ReadingQuota
from tuner.httpd.syntax.lines import ConfigLine, decode_file, split_lines
from tuner.model.unknown import Unknown

# Git without symlink support, and some archivers, store a link as a file that holds its target.
# No directive looks like this.
_LINK_TEXT = re.compile(rb"\.{0,2}/[^\n\r\0]{1,1024}")


class ConfigFiles:
    def __init__(self, host: Host, windows: bool, text: ReadingQuota) -> None:
        self._host = host
        self._windows = windows
        self._text = text
        self._lines = ReadingQuota(MAX_LINES, "lines")
        self._repeated: dict[str, list[ConfigLine]] = {}  # Thousands of sites may include one file.
        self.read: dict[str, None] = {}
        self.flattened_links: dict[str, str] = {}
        self.binary: set[str] = set()
        self.bad_encoding: dict[str, str] = {}  # Why httpd would refuse each.
        self.one_line: list[str] = []  # Their lines end in a carriage return alone.
        # For a file without a final newline: its last line, and what there is of it before that.
        self.unended: dict[str, tuple[ConfigLine, list[ConfigLine]]] = {}

    def load(self, path: str) -> list[ConfigLine] | MissingInclude | Unknown:
        lines = self._repeated.get(path)
        if lines is None:
            data = self._bytes(path)
            if not isinstance(data, bytes):
                return data
            self._text.spend(len(data))
            lines = self._split(data, path)
            if path in self.read:
                self._repeated[path] = lines
            self.read[path] = None
        else:
            self._text.spend(sum(len(line.text) for line in lines))
        self._lines.spend(len(lines))
        return lines

    def _split(self, data: bytes, path: str) -> list[ConfigLine]:
        text, refusal = decode_file(data, self._windows)
        if refusal:
            self.bad_encoding[path] = refusal
        if text is None:
            self.binary.add(path)
            return []
        if "\n" not in text and "\r" in text.strip():
            self.one_line.append(path)
        lines = split_lines(text, path)
        if lines and not text.endswith("\n") and (last := lines[-1]).last > text.count("\n"):
            ended = (
                split_lines(text[: text.rfind("\n") + 1], path) if last.first < last.last else []
            )
            kept = [line._replace(last=last.last) for line in ended if line.first == last.first]
            self.unended[path] = last, kept
        return lines

    def _bytes(self, path: str) -> bytes | MissingInclude | Unknown:
        data = self._host.read_bytes(path)
        if isinstance(data, bytes) and not self._host.live and _LINK_TEXT.fullmatch(data):
            target = self._host.real_path(posixpath.join(posixpath.dirname(path), decode(data)))
            self.flattened_links[path] = target
            data = self._host.read_bytes(target)
        if data is None:
            return MissingInclude(f"there is no file {path}")
        if isinstance(data, Unknown) and data.reason.startswith(REFUSED):
            raise LimitError(data.reason)
        return data
