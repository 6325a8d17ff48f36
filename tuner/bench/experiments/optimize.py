"""Searches around the plan on a shadow, and confirms the winner on fresh trials."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

from tuner.advice.pipeline import probe_and_advise
from tuner.apply.pending import pending_install
from tuner.bench.experiments.candidates import PINNING_RULE, Candidates
from tuner.bench.experiments.model import (
    Attempt,
    Contest,
    Optimization,
    ShadowTrial,
    ShadowTrials,
    TrialTiming,
    Values,
    Workload,
)
from tuner.bench.experiments.runner import ShadowRunner, Tell
from tuner.bench.experiments.search import OutOfTimeError, Search, is_acceptable
from tuner.bench.experiments.verify import load_notes, race, unreproduced
from tuner.bench.experiments.views.optimize import attempt_line
from tuner.bench.model import Verdict
from tuner.bench.shadow.builder import Side, refuse_elsewhere, runnable
from tuner.bench.shadow.database import crowding
from tuner.bench.shadow.model import ShadowError
from tuner.export.generate import write_files
from tuner.formats.documents import replace_file
from tuner.model.errors import InputError
from tuner.model.move import MOVE_RULE
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.patch.proposal import Proposal, proposal_for

PROFILE = "optimized.yaml"
TRIALS_IN_THE_LIMIT = 40  # A trial lasts this fraction of it; starts and warm-ups take the rest.
SHORTEST_TRIAL_S, LONGEST_TRIAL_S = 0.5, 5.0
FEWEST_PAIRS, PLANNED_PAIRS, MOST_PAIRS = 3, 4, 7


class _Trials:
    """Each candidate's plan and shadow, made once."""

    def __init__(
        self, runner: ShadowRunner, candidates: Candidates, plan: Proposal, tell: Tell
    ) -> None:
        self._rig, self._candidates, self._tell = runner, candidates, tell
        self._made = {_key(candidates.plan): (plan, runner.reference)}

    def made(self, values: Values) -> tuple[Proposal, Side]:
        if _key(values) not in self._made:
            proposal = self._candidates.proposal(values)
            self._made[_key(values)] = proposal, self._rig.side("optimized", proposal.patch.files)
        return self._made[_key(values)]

    def run(self, values: Values) -> ShadowTrial:
        run = self._rig.run(self.made(values)[1])
        self._tell(attempt_line(Attempt(values, run), self._candidates.plan))
        return run


class _TimeLimit:
    def __init__(self, limit_s: float) -> None:
        self._deadline = time.monotonic() + limit_s
        self._started, self._runs = 0.0, 0

    def count_run(self) -> None:
        self._started, self._runs = self._started or time.monotonic(), self._runs + 1

    def runs_left(self) -> float:
        now = time.monotonic()
        return (self._deadline - now) * self._runs / (now - self._started)


def optimize(
    selection: Selection,
    options: Options,
    workload: Workload,
    *,
    time_limit_s: float,
    max_p99_ms: float | None,
    tell: Tell,
) -> tuple[Optimization, Proposal]:
    """The proposal is the confirmed winner's, or else the plan's."""
    clock = _TimeLimit(time_limit_s)
    refuse_elsewhere(selection)
    if MOVE_RULE in options.remedies:
        raise InputError(f"optimize searches within one MPM: apply --with {MOVE_RULE} first")
    subject, advice = probe_and_advise(selection, options)
    runnable(subject)
    if PINNING_RULE in (*options.skip, *advice.profile.skip):
        raise InputError(
            f"optimize sets its values through the rule {PINNING_RULE}; do not skip it"
        )
    plan = proposal_for(subject, advice)
    duration_s = min(max(time_limit_s / TRIALS_IN_THE_LIMIT, SHORTEST_TRIAL_S), LONGEST_TRIAL_S)
    pace = TrialTiming(duration_s, duration_s / 2)
    planned = "planned", plan.patch.files
    runner = ShadowRunner(
        subject, advice, workload, pace, tell, planned, longest_warm_up_s=2 * duration_s
    )
    if workload.allow_backends and (warning := crowding(advice, runner.clients)):
        tell(warning)
    clock.count_run()
    first = runner.run(runner.reference)
    candidates = Candidates(subject, advice, runner, first)
    trials, attempts = _Trials(runner, candidates, plan, tell), [Attempt(candidates.plan, first)]
    tell(attempt_line(attempts[0], candidates.plan))
    notes = [
        *runner.reference.notes,
        *unreproduced(pending_install(plan).effects),
        *candidates.notes,
    ]

    def measure(values: Values) -> ShadowTrial:
        # However short the limit, the likeliest candidate gets its trial.
        # No time is kept for confirming while there is nothing worth it.
        hopeful = any(is_acceptable(ShadowTrials((x.run,)), max_p99_ms) for x in attempts)
        if len(attempts) > 1 and clock.runs_left() < 1 + 2 * PLANNED_PAIRS * hopeful:
            notes.append("The time limit ended the search early.")
            raise OutOfTimeError
        clock.count_run()
        return trials.run(values)

    search = Search(
        candidates.counts, candidates.switches, measure, candidates.fits, max_p99_ms, attempts
    )
    best = search.run()
    if search.held_by_memory:
        notes.append("The clients could use more workers than fit in memory; those were not tried.")
    finalist = None if best == candidates.plan else best
    result, confirmed = None, False
    outcome = search.runs(candidates.plan)
    if finalist and is_acceptable(search.runs(finalist), max_p99_ms):
        side = trials.made(finalist)[1]
        pairs = max(FEWEST_PAIRS, min(MOST_PAIRS, int(clock.runs_left() - 1) // 2))
        if objections := list(_objections(runner, side)):
            notes += objections
        else:
            result = race(runner, runner.reference, side, pairs, tell)
            confirmed = _confirms(result, max_p99_ms)
            outcome = result.b if confirmed else result.a
            notes += (*side.notes, *load_notes(result))
    found = Optimization(
        runner.conditions,
        max_p99_ms,
        tuple(attempts),
        finalist,
        result,
        confirmed,
        is_acceptable(outcome, max_p99_ms),
        candidates.profile_text(best) if confirmed else None,
        tuple(dict.fromkeys((*runner.notes, *notes))),
    )
    return found, trials.made(best)[0] if confirmed else plan


def check_out(out: str, options: Options) -> None:
    if options.profile and Path(options.profile).resolve() == Path(out, PROFILE).resolve():
        raise InputError("--out would replace the profile in use; choose another directory", out)


def save(found: Optimization, proposal: Proposal, out: str) -> list[str]:
    """Returns the paths written, relative to `out`."""
    written, path = write_files(proposal, out), Path(out, PROFILE)
    try:
        if found.profile is None:  # An earlier run's would look like this plan's.
            if path.is_file() and path.read_bytes().startswith(b"name: optimized\n"):
                path.unlink()
            return written
        replace_file(str(path), found.profile, "profile")
    except OSError as error:
        raise InputError(f"cannot write: {error.strerror}", str(path)) from None
    return [*written, PROFILE]


def _objections(runner: ShadowRunner, side: Side) -> Iterator[str]:
    try:
        for each in runner.differences(side):
            yield f"The best candidate was dropped, since for {each.url} {each.what}."
    except ShadowError as error:
        yield f"The best candidate was dropped: {error}"


def _confirms(result: Contest, max_p99_ms: float | None) -> bool:
    if not is_acceptable(result.b, max_p99_ms):
        return False
    if not is_acceptable(result.a, max_p99_ms):
        return True
    # Under a stated bound, throughput may be bought with latency.
    faster = result.throughput.verdict is Verdict.BETTER
    return faster and (max_p99_ms is not None or result.verdict is Verdict.BETTER)


def _key(values: Values) -> tuple[tuple[str, int], ...]:
    return tuple(sorted(values.items()))
