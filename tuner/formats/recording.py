"""The file that `tuner watch --output` saves, and those that the recorder keeps."""

from __future__ import annotations

import re

from tuner.formats.documents import Format
from tuner.model.errors import InputError
from tuner.model.evidence import Recording
from tuner.model.units import MIB

RECORDING = Format("recording", "recording", Recording, 1, 16 * MIB, "tuner watch --output FILE")

# The recorder's store is a directory of parts. Each is a few hours under one set of limits, in a
# file of its own, so that a save is small and damage stays in one.
STORE_PART = Format("recorder's file", "part", Recording, 1, 4 * MIB, "")
KEPT_S = 14 * 86400
_PART_NAME = r"([0-9]{1,16})-([0-9a-f]+)\.json"


def part_name(part: Recording) -> str:
    return f"{round(part.timeline[0].at * 1000)}-{part.host}.json"


def part_origin(name: str) -> tuple[float, str] | None:
    """When a part began, and on which server. None for any other file."""
    found = re.fullmatch(_PART_NAME, name)
    return (int(found[1]) / 1000, found[2]) if found else None


def load_recording(path: str, form: Format[Recording] = RECORDING) -> Recording:
    recording = form.load(path)
    strained = (x for strain in recording.strains for x in (strain.worst, strain.total) if x)
    if not all(x.length_s > 0 and x.cpus > 0 for x in (*recording.timeline, *strained)):
        raise InputError(f"the {form.noun} is damaged: a sample has no length or no CPUs", path)
    return recording
