"""What a contest measured: its table, and the file that keeps it."""

from __future__ import annotations

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.load import Load
from benchmarks.results import ratio, spread

STOCK, PLAIN, RECORDED, BY_HAND = "stock", "plain", "recorded", "by-hand"
FORMULA, SWEEP, OPTIMIZE = "formula", "sweep", "optimize"
USUAL, OPT_IN = (STOCK, PLAIN, RECORDED, BY_HAND), (FORMULA, SWEEP, OPTIMIZE)
LABELS = {RECORDED: "with a recording", BY_HAND: "by hand"}
LATENCIES = {"p99_ms": "p99", "page_ms": "median page time"}
SEEN = 1.0  # The load that tuner saw, as a share of itself.
FORMAT = 1


@dataclass(frozen=True)
class Run:
    entrant: str
    share: float
    load: Load


@dataclass(frozen=True)
class Verdict:
    """What tuner said after one peak."""

    peak: Load
    changes: list[str]
    bottleneck: str | None
    prediction: dict[str, Any] | None
    rules: list[str] = field(default_factory=list)  # Of the findings.


@dataclass
class Outcome:
    title: str
    description: str
    machine: str
    repeats: int
    by_hand_means: str
    told: list[str]
    latencies: list[str]
    rate_counts: str
    extra_counts: str
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    same_as: dict[str, str] = field(default_factory=dict)  # One configuration is measured once.
    runs: list[Run] = field(default_factory=list)

    @property
    def entrants(self) -> list[str]:
        return list(dict.fromkeys(run.entrant for run in self.runs))

    @property
    def shares(self) -> list[float]:
        return list(dict.fromkeys(run.share for run in self.runs))

    def samples(self, entrant: str, measure: str, share: float | None = None) -> list[float]:
        """A field of `Load` in each run: at one load, or at all."""
        runs = (x for x in self.runs if x.entrant == entrant and share in (None, x.share))
        return [getattr(run.load, measure) for run in runs]

    def median(self, entrant: str, measure: str, share: float = SEEN) -> float:
        return statistics.median(self.samples(entrant, measure, share))

    def ratio(self, entrant: str, other: str, measure: str, share: float = SEEN) -> float:
        return ratio(self.samples(entrant, measure, share), self.samples(other, measure, share))

    def label(self, entrant: str) -> str:
        told = f", told `{' '.join(self.told)}`" if self.told and entrant in self.verdicts else ""
        same = self.same_as.get(entrant)
        return LABELS.get(entrant, entrant) + told + (f" (same as {same})" if same else "")

    def table(self) -> tuple[list[str], list[list[str]]]:
        """A row for each entrant. The loads are side by side in each cell."""
        measures = {"rate": self.rate_counts or "Requests/s"}
        for name in self.latencies or ["p99_ms"] * (not self.rate_counts):
            measures[name] = f"{LATENCIES[name]}, ms"
        if self.extra_counts:
            measures["extra"] = self.extra_counts
        loads = " / ".join(f"{share:g}×" for share in self.shares)
        rows = [
            [
                self.label(entrant),
                *(self._cell(entrant, measure) for measure in measures),
                *(f"{sum(self.samples(entrant, x)):.0f}" for x in ("failed", "oom_kills")),
            ]
            for entrant in self.entrants
        ]
        return [f"At {loads} the clients", *measures.values(), "Failed", "OOM kills"], rows

    def _cell(self, entrant: str, measure: str) -> str:
        each = (self.samples(entrant, measure, share) for share in self.shares)
        return " / ".join(spread(x, int(0 < statistics.median(x) < 20)) for x in each)


def read(path: Path) -> dict[str, Outcome]:
    return {name: _outcome(x) for name, x in json.loads(path.read_text())["contests"].items()}


def _outcome(saved: dict[str, Any]) -> Outcome:
    outcome = Outcome(**saved)
    outcome.runs = [Run(**x | {"load": Load(**x["load"])}) for x in saved["runs"]]
    outcome.verdicts = {
        name: Verdict(**x | {"peak": Load(**x["peak"])}) for name, x in saved["verdicts"].items()
    }
    return outcome


def save(path: Path, name: str, outcome: Outcome) -> None:
    """The file's other contests stay."""
    outcomes = (read(path) if path.exists() else {}) | {name: outcome}
    contests = {name: asdict(each) for name, each in outcomes.items()}
    path.write_text(json.dumps({"format": FORMAT, "contests": contests}, indent=1) + "\n")
