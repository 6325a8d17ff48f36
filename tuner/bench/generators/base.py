"""What every generator offers to the driver."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from tuner.bench.target import LoadTarget
from tuner.model.bench import Load


@dataclass(frozen=True)
class GeneratorJob:
    load: Load
    target: LoadTarget
    threads: int
    files: tuple[str, str]  # Paths of two empty files, for the generator's own use.


@dataclass(frozen=True)
class GeneratorOutput:
    duration_s: float
    latencies: list[tuple[float, int]]  # Milliseconds, and how many requests took that long.
    answers: int
    bad_statuses: int  # Of the answers.
    broken: int  # Requests that got no whole answer.


@dataclass(frozen=True)
class Generator(ABC):
    path: str

    name: ClassVar[str]
    threaded: ClassVar[bool] = True
    reconnects: ClassVar[bool] = True  # After the server drops a connection unannounced.
    reports_when_interrupted: ClassVar[bool] = True

    def refusal(self, load: Load) -> str | None:
        """Why it cannot offer this load."""
        return "only h2load speaks HTTP/2" if load.http_version == "2" else None

    def protocol(self, load: Load) -> str:
        return load.http_version

    @abstractmethod
    def arguments(self, job: GeneratorJob) -> list[str]:
        """They must make it end by itself, at the end of the trial or shortly after."""

    @abstractmethod
    def read(self, job: GeneratorJob, output: str) -> GeneratorOutput | None:
        """None if it failed to run."""
