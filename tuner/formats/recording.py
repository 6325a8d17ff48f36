"""The file that `tuner watch --output` saves."""

from __future__ import annotations

from tuner.formats.documents import Format
from tuner.model.errors import InputError
from tuner.model.evidence import Recording
from tuner.model.units import MIB

RECORDING = Format("recording", "recording", Recording, 1, 16 * MIB, "tuner watch --output FILE")


def load_recording(path: str) -> Recording:
    recording = RECORDING.load(path)
    samples = (*recording.timeline, *(strain.worst for strain in recording.strains))
    if not all(sample.length_s > 0 and sample.cpus > 0 for sample in samples):
        raise InputError("the recording is damaged: a sample has no length or no CPUs", path)
    return recording
