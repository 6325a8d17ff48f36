"""A snapshot is the redacted facts as JSON. Nothing here knows their fields."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, Union

from tuner.formats.documents import Format, plain, replace_file
from tuner.formats.snapshot.redact import Redactor
from tuner.model.config import Config, Gap, Problem
from tuner.model.facts import Facts
from tuner.model.traffic import ErrorGroup
from tuner.model.units import MIB
from tuner.model.unknown import Unknown

FORMAT = 1
MAX_SNAPSHOT_BYTES = 256 * MIB  # 10,000 virtual hosts take about 10 MiB.
SNAPSHOT = Format(
    "snapshot", "facts", Facts, FORMAT, MAX_SNAPSHOT_BYTES, "tuner probe --output FILE"
)

_MESSAGE_FIELDS: dict[type, tuple[str, ...]] = {
    Config: ("incomplete", "names_unchecked"),
    Problem: ("cause",),
    Gap: ("reason", "lacks"),
    Unknown: ("reason",),
    ErrorGroup: ("text",),
}

PathName = Union[str, "os.PathLike[str]"]


def dump_snapshot(facts: Facts) -> str:
    redactor = Redactor(facts)

    def redacted(value: Any) -> Any:
        for name in _MESSAGE_FIELDS.get(type(value), ()):
            value = replace(value, **{name: redactor.message(getattr(value, name))})
        return plain(value)

    return SNAPSHOT.dumps(redactor.facts, redacted)


def write_snapshot(facts: Facts, path: PathName) -> None:
    replace_file(os.fspath(path), dump_snapshot(facts), SNAPSHOT.noun)


def load_snapshot(path: PathName) -> Facts:
    return SNAPSHOT.load(os.fspath(path))
