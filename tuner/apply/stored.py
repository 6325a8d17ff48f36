"""Versioned JSON, for the journal and for saved plans."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any, TypeVar

from tuner.host.base import decode
from tuner.model.errors import InputError

T = TypeVar("T")


def dump(value: Any, kind: str, version: int) -> bytes:
    """Bytes that are not UTF-8 become lone surrogates, which JSON escapes."""
    document = {"tuner": kind, "format": version, **asdict(value)}
    return (json.dumps(document, indent=1, default=decode) + "\n").encode()


def parse(data: bytes, path: str, kind: str, version: int) -> dict[str, Any]:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", None)
        raise InputError(f"not a tuner {kind}: it is not valid JSON", path, line) from None
    if not isinstance(document, dict) or document.get("tuner") != kind:
        raise InputError(f"not a tuner {kind}", path)
    if document.get("format") != version:
        found = document.get("format")
        raise InputError(f"this tuner reads {kind} format {version}, not {found}", path)
    return document


def validated(shape: type[T], document: dict[str, Any], path: str) -> T:
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(shape).validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"damaged: {place}: {first['msg']}", path) from None
