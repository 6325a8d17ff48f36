"""Counts error lines by their code or shape, in memory that does not grow with the log."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from tuner.model.traffic import ErrorGroup
from tuner.probe.logs.shapes import Shape

_MAX_GROUPS = 1_000  # Beyond that, the rarer half is forgotten.
_MAX_TIMES = 200  # For each; beyond that, they are kept more coarsely.


@dataclass
class _Group:
    """The lines of one shape."""

    shape: Shape
    file: str
    count: int = 0
    first_at: float = 0.0
    last_at: float = 0.0
    step_s: int = 1
    times: Counter[int] = field(default_factory=Counter)  # By the start of each step.

    def add(self, at: float, file: str) -> None:
        self.count += 1
        if at >= self.last_at:
            self.last_at, self.file = at, file
        if at and not 0 < self.first_at <= at:
            self.first_at = at
        self.times[int(at) // self.step_s * self.step_s] += 1
        while len(self.times) > _MAX_TIMES:
            self.step_s *= 2
            finer, self.times = self.times, Counter()
            for second, count in finer.items():
                self.times[second // self.step_s * self.step_s] += count

    def count_between(self, start_at: float, end_at: float) -> int:
        """A line with no time may be from then."""
        times = self.times.items()
        return sum(n for at, n in times if not at or start_at - self.step_s < at <= end_at)

    @property
    def rank(self) -> tuple[bool, int]:
        return self.shape.level == "crit", self.count


class ErrorTally:
    def __init__(self) -> None:
        self.lines = 0
        self._groups: dict[tuple[str, ...], _Group] = {}

    def add(self, shape: Shape, at: float, file: str) -> None:
        self.lines += 1
        if shape.key not in self._groups:
            if len(self._groups) >= _MAX_GROUPS:
                self._groups = {x.shape.key: x for x in self._worst_first()[: _MAX_GROUPS // 2]}
            self._groups[shape.key] = _Group(shape, file)
        self._groups[shape.key].add(at, file)

    def groups(self, peak_start_at: float, peak_end_at: float) -> Iterator[ErrorGroup]:
        """The severe ones first, then the most frequent."""
        for group in self._worst_first():
            yield ErrorGroup(
                module=group.shape.module,
                level=group.shape.level,
                code=group.shape.code,
                text=group.shape.text,
                count=group.count,
                file=group.file,
                first_at=group.first_at or None,
                last_at=group.last_at or None,
                count_near_peak=group.count_between(peak_start_at, peak_end_at),
            )

    def _worst_first(self) -> list[_Group]:
        return sorted(self._groups.values(), key=lambda group: group.rank, reverse=True)
