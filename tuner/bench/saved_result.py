"""Saved benchmark results."""

from __future__ import annotations

from tuner.bench.model import BenchResult
from tuner.formats.documents import Format
from tuner.model.units import MIB

RESULT = Format(
    "benchmark result", "benchmark", BenchResult, 1, 16 * MIB, "tuner bench URL --save FILE"
)
