"""What `verify` and `optimize` are asked, and what they find."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

from tuner.bench.model import Comparison, Trial, TrialsAtConcurrency, Verdict
from tuner.model.plan import Effect

Values = dict[str, int]  # By knob. A switch is 0 or 1.
SWITCHES = ("KeepAlive", "EnableSendfile", "EnableMMAP")
SWAMPED_SHARE = 0.5  # Of requests failed.


@dataclass(frozen=True)
class Workload:
    urls: tuple[str, ...] = ()
    allow_backends: bool = False


@dataclass(frozen=True)
class TrialTiming:
    duration_s: float
    warm_up_s: float


@dataclass(frozen=True)
class ShadowTrial:
    """One trial, on a shadow that was started for it."""

    trial: Trial
    oom_kills: Optional[int]  # Warm-up included. None where they cannot be counted.
    worker_bytes: dict[str, int] = field(default_factory=dict)  # By consumer key.


@dataclass(frozen=True)
class ShadowTrials:
    runs: tuple[ShadowTrial, ...]

    @property
    def level(self) -> TrialsAtConcurrency:
        return TrialsAtConcurrency(None, tuple(run.trial for run in self.runs))

    @property
    def oom_kills(self) -> Optional[int]:
        counts = [run.oom_kills for run in self.runs if run.oom_kills is not None]
        return sum(counts) if counts else None


@dataclass(frozen=True)
class Contest:
    """B against A, in alternation."""

    a: ShadowTrials
    b: ShadowTrials
    throughput: Comparison
    p99: Optional[Comparison]  # None where a trial had no answer to time.
    reliability: Verdict  # Of failures and OOM kills.

    @property
    def swamped(self) -> bool:
        """Both sides failed most requests, so that their likeness says nothing."""
        least = min(side.level.failed_share for side in (self.a, self.b))
        return least > SWAMPED_SHARE and self.verdict is Verdict.SAME

    @property
    def kills_differ(self) -> bool:
        return bool(self.a.oom_kills) != bool(self.b.oom_kills)

    @property
    def p99_counts(self) -> bool:
        """A server that drops requests answers the rest sooner, which is no merit.

        And where over 1% are never answered, p99 is only the length of the trial.
        """
        trials = [run.trial for run in (*self.a.runs, *self.b.runs)]
        cut_short = any(100 * x.failures.timeout > (x.requests or 0) for x in trials)
        return self.reliability is Verdict.SAME and not cut_short

    @property
    def verdict(self) -> Verdict:
        verdicts = {self.throughput.verdict, self.reliability}
        if self.p99 and self.p99_counts:
            verdicts.add(self.p99.verdict)
        return next((x for x in (Verdict.WORSE, Verdict.BETTER) if x in verdicts), Verdict.SAME)


@dataclass(frozen=True)
class Conditions:
    urls: tuple[str, ...]
    suggested: bool  # The user named none.
    clients: int
    clients_basis: str
    generator: str
    pace: TrialTiming


@dataclass(frozen=True)
class Difference:
    url: str
    what: str


@dataclass(frozen=True)
class Verification:
    effects: tuple[Effect, ...]
    conditions: Optional[Conditions] = None  # None where there was nothing to run.
    contest: Optional[Contest] = None  # None also where the responses differ.
    differences: tuple[Difference, ...] = ()
    refusal: str = ""  # Why the recommended configuration does not start or answer.
    notes: tuple[str, ...] = ()
    is_unfair: bool = False  # The load can show nothing of what the plan gains.

    @property
    def is_undecided(self) -> bool:
        """Doing worse on such a load says nothing of real traffic, unless workers were killed."""
        result = self.contest
        if not (self.is_unfair and result and result.verdict is Verdict.WORSE):
            return False
        return not (result.kills_differ and result.b.oom_kills)

    @property
    def failed(self) -> bool:
        result = None if self.is_undecided else self.contest
        unproven = result is not None and (result.verdict is Verdict.WORSE or result.swamped)
        return unproven or bool(self.differences or self.refusal)


@dataclass(frozen=True)
class Attempt:
    values: Values
    run: ShadowTrial


@dataclass(frozen=True)
class Optimization:
    conditions: Conditions
    max_p99_ms: Optional[float]
    attempts: tuple[Attempt, ...]  # The first is the plan.
    finalist: Optional[Values]  # None where nothing beat the plan.
    contest: Optional[Contest]  # The finalist against the plan.
    confirmed: bool
    acceptable: bool  # Whether the outcome has no failure and keeps the latency bound.
    profile: Optional[str]  # The text of a profile that reproduces a confirmed finalist.
    notes: tuple[str, ...] = ()
