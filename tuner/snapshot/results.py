"""Saved benchmark results."""

from __future__ import annotations

from tuner.model.bench import Result
from tuner.model.units import MIB
from tuner.snapshot.documents import Format

RESULT = Format("benchmark result", "benchmark", Result, 1, 16 * MIB, "tuner bench URL --save FILE")
