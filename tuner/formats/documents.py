"""Snapshots, recordings and results: frozen dataclasses as versioned JSON files."""

from __future__ import annotations

import contextlib
import json
import os
import re
import stat
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Generic, TypeVar

from tuner.formats.reading import DocumentReader, checked
from tuner.model.errors import InputError
from tuner.model.units import format_size
from tuner.model.unknown import Unknown

T = TypeVar("T")

# Tagged, since `{"reason": ...}` would also pass for a mapping or for a dataclass with defaults.
_UNKNOWN = "$unknown"


def plain(value: Any) -> Any:
    """For `json.dumps(default=...)`."""
    if isinstance(value, Unknown):
        return {_UNKNOWN: [value.reason, value.remedy]}
    if isinstance(value, (set, frozenset)):
        return sorted(value)
    return {field.name: getattr(value, field.name) for field in fields(value)}


@dataclass(frozen=True)
class Format(Generic[T]):
    """A file is `{"format": version, key: value}`."""

    noun: str  # "snapshot"
    key: str
    content: type[T]
    version: int
    max_bytes: int
    made_by: str  # The command that writes one.

    def dumps(self, value: T, default: Callable[[Any], Any] = plain) -> str:
        # The standard encoder, unlike pydantic's, escapes the surrogates that stand for odd bytes.
        document = {"format": self.version, self.key: value}
        return json.dumps(document, default=default, separators=(",", ":")) + "\n"

    def save(self, value: T, path: str) -> None:
        replace_file(path, self.dumps(value), self.noun)

    def load(self, path: str) -> T:
        reader = DocumentReader(self.noun, self.version, self.made_by)
        document = reader.document(self._read(path), path, _restore_unknown)
        if self.key not in document:
            raise reader.foreign(path)
        return checked(self.content, document[self.key], self.noun, path, self.key)

    def _read(self, path: str) -> bytes:
        try:
            found = os.stat(path)
            if not stat.S_ISREG(found.st_mode):
                raise InputError(f"a {self.noun} must be a regular file", path)
            if found.st_size > self.max_bytes:
                limit = format_size(self.max_bytes)
                raise InputError(f"the {self.noun} is larger than the limit of {limit}", path)
            with open(path, "rb") as file:
                return file.read(found.st_size)
        except OSError as error:
            raise InputError(f"cannot read the {self.noun}: {_cause(error)}", path) from None


def is_replaceable(path: str) -> bool:
    """Whether the path is free or names a regular file, and not through an open descriptor."""
    with contextlib.suppress(FileNotFoundError):
        through = re.match(r"/dev/(std|fd/)|/proc/[^/]+/fd/", os.path.abspath(path))
        return stat.S_ISREG(os.stat(path).st_mode) and not through
    return True


def replace_file(path: str, text: str, noun: str, mode: int = 0o600) -> None:
    """Replace the file in one step. A link at that path is replaced, not followed."""
    import tempfile

    temporary = None
    try:
        if not is_replaceable(path):
            raise InputError(f"a {noun} can only be saved as a regular file", path)
        descriptor, temporary = tempfile.mkstemp(prefix=".tuner-", dir=os.path.dirname(path) or ".")
        with open(descriptor, "w", encoding="utf-8") as file:
            os.fchmod(descriptor, mode)
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
        temporary = None
    except OSError as error:
        raise InputError(f"cannot save the {noun}: {_cause(error)}", path) from None
    finally:
        if temporary:
            os.unlink(temporary)


def _restore_unknown(members: dict[str, Any]) -> Any:
    words = members.get(_UNKNOWN)
    if isinstance(words, list) and [type(word) for word in words] == [str, str]:
        return Unknown(*words)
    return members


def _cause(error: OSError) -> str:
    return (error.strerror or "unknown error").lower()
