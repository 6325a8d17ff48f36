"""The journal's entries and saved plans: `{"tuner": kind, "format": version, **fields}`."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any, TypeVar

from tuner.formats.reading import DocumentReader, checked
from tuner.host.base import decode

T = TypeVar("T")


def dump(value: Any, kind: str, version: int) -> bytes:
    """Bytes that are not UTF-8 become lone surrogates, which JSON escapes."""
    document = {"tuner": kind, "format": version, **asdict(value)}
    return (json.dumps(document, indent=1, default=decode) + "\n").encode()


def parse(data: bytes, path: str, kind: str, version: int) -> dict[str, Any]:
    reader = DocumentReader(f"tuner {kind}", version)
    document = reader.document(data, path)
    if document.get("tuner") != kind:
        raise reader.foreign(path)
    return document


def validated(shape: type[T], document: dict[str, Any], path: str) -> T:
    return checked(shape, document, document.get("tuner", "file"), path)
