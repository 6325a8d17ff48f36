"""The published JSON Schemas, made from the classes that hold each format."""

from __future__ import annotations

import inspect
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from tuner.formats import report
from tuner.formats.documents import plain
from tuner.formats.snapshot.store import SNAPSHOT
from tuner.model import profile
from tuner.model.errors import InputError
from tuner.model.unknown import Unknown

Json = dict[str, Any]


class _Generator(GenerateJsonSchema):
    """Leaves out what differs between versions of pydantic, so that each gives the same file."""

    def normalize_name(self, name: str) -> str:
        return super().normalize_name(name.removeprefix("Reported"))

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def literal_schema(self, schema: Any) -> Json:
        return {"enum": list(schema["expected"])}

    def enum_schema(self, schema: Any) -> Json:
        return {"enum": [member.value for member in schema["members"]]}

    def dataclass_schema(self, schema: Any) -> Json:
        kind = schema["cls"]
        if kind is Unknown:
            (tag,) = plain(Unknown(""))
            pair = {"type": "array", "items": {"type": "string"}, "minItems": 2, "maxItems": 2}
            about = "A fact that could not be read: the reason, and a remedy or an empty string."
            return {"description": about, **_object({tag: pair})}
        found = super().dataclass_schema(schema)
        found.pop("title", None)
        found.pop("description", None)
        if not kind.__doc__.startswith(f"{kind.__name__}("):  # Else dataclasses made it up.
            found["description"] = " ".join(inspect.cleandoc(kind.__doc__).split())
        return found


def json_schema(name: str) -> Json:
    makers = {"report": _report, "snapshot": _snapshot, "profile": _profile}
    if name not in makers:
        raise InputError(f"no schema is called {name!r}; there are {', '.join(makers)}")
    return {"$schema": _Generator.schema_dialect, "title": f"tuner {name}", **makers[name]()}


def _generated(kind: type) -> Json:
    return TypeAdapter(kind).json_schema(schema_generator=_Generator)


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _report() -> Json:
    return _generated(report.Report)


def _snapshot() -> Json:
    facts = _generated(SNAPSHOT.content)
    definitions = facts.pop("$defs")
    return {
        "description": f"What `{SNAPSHOT.made_by}` saves.",
        **_object({"format": {"enum": [SNAPSHOT.version]}, SNAPSHOT.key: facts}),
        "$defs": definitions,
    }


def _profile() -> Json:
    """As a file holds it: every key may be inherited, and a section may be left empty."""
    schema = _generated(profile.Profile)
    del schema["required"]
    keys = schema["properties"]
    keys["extends"] = {"type": "string"}
    for section in ("pin", "skip"):
        keys[section] = {"anyOf": [keys[section], {"type": "null"}]}
    return schema
