"""A snapshot is the redacted facts as JSON. Nothing here knows their fields."""

from __future__ import annotations

import codecs
import contextlib
import json
import os
import stat
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn, Union

from tuner.model.config import Gap, Problem
from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.units import MIB, format_size
from tuner.model.unknown import Unknown
from tuner.snapshot.redact import Redactor

if TYPE_CHECKING:
    from pydantic import TypeAdapter

FORMAT = 1
MAX_SNAPSHOT_BYTES = 256 * MIB  # 10,000 virtual hosts take about 10 MiB.

# Tagged, since `{"reason": ...}` would also pass for a mapping or for a dataclass with defaults.
_UNKNOWN = "$unknown"
_MESSAGE_FIELDS: dict[type, str] = {Problem: "cause", Gap: "reason"}
_MAKE_ONE = "make one with `tuner probe --output FILE`"

PathName = Union[str, "os.PathLike[str]"]


def dump_snapshot(facts: Facts) -> str:
    redactor = Redactor(facts)

    def plain(value: Any) -> Any:
        if isinstance(value, Unknown):
            return {_UNKNOWN: [redactor.message(value.reason), value.remedy]}
        if isinstance(value, (set, frozenset)):
            return sorted(value)
        members = {field.name: getattr(value, field.name) for field in fields(value)}
        if message := _MESSAGE_FIELDS.get(type(value)):
            members[message] = redactor.message(members[message])
        return members

    # The standard encoder, unlike pydantic's, escapes the surrogates that stand for odd bytes.
    document = {"format": FORMAT, "facts": redactor.facts}
    return json.dumps(document, default=plain, separators=(",", ":")) + "\n"


def save_snapshot(facts: Facts, path: PathName) -> None:
    """Replace the file in one step. A link at that path is replaced, not followed."""
    import tempfile

    path = os.fspath(path)
    text = dump_snapshot(facts)
    temporary = None
    try:
        with contextlib.suppress(FileNotFoundError):
            if not stat.S_ISREG(os.stat(path).st_mode) or path.startswith(("/dev/std", "/dev/fd/")):
                raise InputError("a snapshot can only be saved as a regular file", path)
        descriptor, temporary = tempfile.mkstemp(prefix=".tuner-", dir=os.path.dirname(path) or ".")
        with open(descriptor, "w", encoding="ascii") as file:
            os.fchmod(descriptor, 0o600)
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
        temporary = None
    except OSError as error:
        raise InputError(f"cannot save the snapshot: {_cause(error)}", path) from None
    finally:
        if temporary:
            os.unlink(temporary)


def load_snapshot(path: PathName) -> Facts:
    from pydantic import ValidationError

    path = os.fspath(path)
    document = _parse(_read(path), path)
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"this is not a snapshot; {_MAKE_ONE}", path)
    if version > FORMAT:
        cause = f"the snapshot has format {version} and this tuner reads {FORMAT}; upgrade tuner"
        raise InputError(cause, path)
    try:
        return _adapter().validate_python(document.get("facts"))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, ("facts", *first["loc"])))[:120]
        raise InputError(f"the snapshot is damaged at {place!a}: {first['msg']}", path) from None


@cache
def _adapter() -> TypeAdapter[Facts]:
    """Building it takes longer than reading a small snapshot, and a fleet has many."""
    from pydantic import TypeAdapter

    return TypeAdapter(Facts)


def _read(path: str) -> bytes:
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode):
            raise InputError("a snapshot must be a regular file", path)
        if found.st_size > MAX_SNAPSHOT_BYTES:
            limit = format_size(MAX_SNAPSHOT_BYTES)
            raise InputError(f"the snapshot is larger than the limit of {limit}", path)
        with open(path, "rb") as file:
            return file.read(found.st_size)
    except OSError as error:
        raise InputError(f"cannot read the snapshot: {_cause(error)}", path) from None


def _parse(data: bytes, path: str) -> Any:
    if not data.removeprefix(codecs.BOM_UTF8).strip():
        raise InputError(f"the file is empty; {_MAKE_ONE}", path)
    try:
        # Given bytes, json tells UTF-8, UTF-16 and a byte-order mark apart by itself.
        return json.loads(data, object_hook=_restore_unknown, parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        cause = f"this is not a whole snapshot: {error.msg.removesuffix(' at').lower()}"
        raise InputError(cause, path, error.lineno) from None
    except (ValueError, RecursionError):
        raise InputError(f"this is not a snapshot; {_MAKE_ONE}", path) from None


def _restore_unknown(members: dict[str, Any]) -> Any:
    words = members.get(_UNKNOWN)
    if isinstance(words, list) and [type(word) for word in words] == [str, str]:
        return Unknown(*words)
    return members


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


def _cause(error: OSError) -> str:
    return (error.strerror or "unknown error").lower()
