"""From the bytes of a stored file to its value, or to one clear error. Every format uses this."""

from __future__ import annotations

import codecs
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from tuner.model.errors import InputError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")

# Building one takes longer than reading a small file, and a fleet or a journal has many files.
_adapters: dict[type, TypeAdapter[Any]] = {}


@dataclass(frozen=True)
class DocumentReader:
    """Reads one kind of stored file."""

    noun: str  # "snapshot"
    version: int  # The newest that it reads.
    made_by: str = ""  # The command that writes one.

    def document(
        self, data: bytes, path: str, hook: Callable[[dict[str, Any]], Any] | None = None
    ) -> dict[str, Any]:
        """A JSON object whose `format` is a version that this tuner reads."""
        if not data.removeprefix(codecs.BOM_UTF8).strip():
            raise InputError(f"the file is empty{self._remedy}", path)
        try:
            # Given bytes, json tells UTF-8, UTF-16 and a byte-order mark apart by itself.
            found = json.loads(data, object_hook=hook, parse_constant=_refuse_constant)
        except json.JSONDecodeError as error:
            cause = f"this is not a whole {self.noun}: {error.msg.removesuffix(' at').lower()}"
            raise InputError(cause, path, error.lineno) from None
        except (ValueError, RecursionError):
            raise self.foreign(path) from None
        document: dict[str, Any] = found if isinstance(found, dict) else {}
        version = document.get("format")
        if type(version) is not int or version < 1:
            raise self.foreign(path)
        if version > self.version:
            cause = f"has format {version} and this tuner reads {self.version}; upgrade tuner"
            raise InputError(f"the {self.noun} {cause}", path)
        return document

    def foreign(self, path: str) -> InputError:
        return InputError(f"this is not a {self.noun}{self._remedy}", path)

    @property
    def _remedy(self) -> str:
        return f"; make one with `{self.made_by}`" if self.made_by else ""


def checked(shape: type[T], content: object, noun: str, path: str, *under: str) -> T:
    """`under` are the keys that lead to the content in its file."""
    from pydantic import TypeAdapter, ValidationError

    if shape not in _adapters:
        _adapters[shape] = TypeAdapter(shape)
    adapter: TypeAdapter[T] = _adapters[shape]
    try:
        return adapter.validate_python(content)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, (*under, *first["loc"])))[:120]
        raise InputError(f"the {noun} is damaged at {place!a}: {first['msg']}", path) from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)
