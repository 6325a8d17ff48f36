"""What came of a load: trials, saved results and their comparisons."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Optional

from tuner.model.secrecy import without_login


@dataclass(frozen=True)
class Sweep:
    concurrencies: tuple[int, ...]
    trials: int
    warm_up_s: float  # Before each trial, at its concurrency.


def without_secrets(url: str) -> str:
    """Drops the login, the query and path parameters such as `;jsessionid=`."""
    url = without_login(re.sub(r"(?<=//)[^/]*@", "", url))
    return re.sub(r"([?;#]).*", r"\1...", url, flags=re.DOTALL)


@dataclass(frozen=True)
class Failures:
    status: int = 0  # Answered, but not with 2xx.
    connection: int = 0  # Refused, reset or cut short.
    timeout: int = 0  # Slower than the timeout, or unanswered for the whole trial.

    @property
    def total(self) -> int:
        return self.status + self.connection + self.timeout


@dataclass(frozen=True)
class ServerUse:
    """Apache and PHP-FPM together, during one trial."""

    cpus: float  # Mean number kept busy.
    pss_bytes: Optional[int] = None  # The peak; None where it may not be read.


@dataclass(frozen=True)
class Trial:
    """One run of a generator. None is what that generator's output does not say."""

    concurrency: Optional[int]
    duration_s: Optional[float]
    requests: Optional[int]  # Failed ones included.
    requests_per_s: Optional[float]  # Successes only, unless `BenchResult.imported`.
    p50_ms: Optional[float] = None
    p90_ms: Optional[float] = None
    p99_ms: Optional[float] = None
    max_ms: Optional[float] = None
    mean_ms: Optional[float] = None
    failures: Failures = Failures()
    # Long unanswered at the end. They count at their age, so the percentiles are lower bounds.
    waiting: Optional[int] = None
    lost_clients: int = 0  # Disconnected by the server, and not replaced by the generator.
    syn_retries_s: tuple[int, ...] = ()  # Which of 1 s and 3 s have a cluster of outliers.
    generator_cpu: Optional[float] = None  # 1.0 when every one of its threads is always busy.
    server: Optional[ServerUse] = None

    @property
    def failed(self) -> int:
        return self.failures.total


@dataclass(frozen=True)
class Machine:
    cpus: Optional[float] = None
    memory_bytes: Optional[int] = None
    instance_type: Optional[str] = None


class Spread(NamedTuple):
    median: float
    low: float
    high: float


def spread(values: Iterable[Optional[float]]) -> Optional[Spread]:
    found = [value for value in values if value is not None]
    return Spread(statistics.median(found), min(found), max(found)) if found else None


@dataclass(frozen=True)
class TrialsAtConcurrency:
    """The repeated trials at one concurrency."""

    concurrency: Optional[int]
    trials: tuple[Trial, ...]

    def samples(self, figure: str) -> list[float]:
        """The known values of one of `Trial`'s figures, such as "p99_ms"."""
        return [value for trial in self.trials if (value := getattr(trial, figure)) is not None]

    def spread(self, figure: str) -> Optional[Spread]:
        return spread(self.samples(figure))

    @property
    def failed(self) -> int:
        return sum(trial.failed for trial in self.trials)

    @property
    def failed_share(self) -> float:
        requests = sum(self.samples("requests"))
        return min(1, self.failed / requests) if requests else float(self.failed > 0)


@dataclass(frozen=True)
class BenchResult:
    """What `tuner bench --save` stores. It holds no header, password or query value."""

    label: str
    generator: str
    trials: tuple[Trial, ...]  # In the order in which they ran.
    urls: tuple[str, ...] = ()
    started_at: Optional[float] = None
    machine: Machine = Machine()  # The server's, so unknown for a remote one unless stated.
    http_version: Optional[str] = None
    keep_alive: Optional[bool] = None
    remote: bool = False
    imported: bool = False  # From a generator's own report, whose rate includes failures.
    notes: tuple[str, ...] = ()  # What the figures alone do not say.

    @property
    def levels(self) -> tuple[TrialsAtConcurrency, ...]:
        """By rising concurrency."""
        groups: dict[Optional[int], list[Trial]] = {}
        for trial in sorted(self.trials, key=lambda trial: trial.concurrency or 0):
            groups.setdefault(trial.concurrency, []).append(trial)
        return tuple(
            TrialsAtConcurrency(clients, tuple(trials)) for clients, trials in groups.items()
        )


class Verdict(Enum):
    BETTER = "better"
    WORSE = "worse"
    SAME = "no measurable difference"


@dataclass(frozen=True)
class Comparison:
    """B against A."""

    a: float  # Medians.
    b: float
    ratio: float  # B / A: the geometric mean.
    interval: Optional[tuple[float, float]]  # Of the ratio. Single runs have none.
    verdict: Verdict  # Never better or worse without an interval.


@dataclass(frozen=True)
class ReviewedResult:
    result: BenchResult
    knee: Optional[int]  # The fewest clients that get nearly the best throughput.
    remarks: tuple[str, ...]


@dataclass(frozen=True)
class ResultPair:
    """Two results at one concurrency."""

    a: str  # Labels.
    b: str
    concurrency: Optional[int]  # None if unknown or unequal.
    figures: dict[str, Comparison]  # By the names in `Trial`.
    failed: tuple[int, int]


@dataclass(frozen=True)
class BenchReport:
    results: tuple[ReviewedResult, ...]
    matchups: tuple[ResultPair, ...]
    caveats: tuple[str, ...]  # About the matchups.
