"""Current against recommended, on a shadow."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import count

from tuner.advice.pipeline import probe_and_advise
from tuner.apply.model import PendingInstall
from tuner.apply.pending import fingerprints, pending_install, stale_files
from tuner.apply.storage.saved_plan import NAME, check_remedies, load_plan
from tuner.bench.experiments.contest import contest
from tuner.bench.experiments.model import Contest, ShadowTrial, TrialTiming, Verification, Workload
from tuner.bench.experiments.runner import ShadowRunner, Tell
from tuner.bench.shadow.builder import Side, refuse_elsewhere, runnable
from tuner.bench.shadow.database import crowding
from tuner.bench.shadow.fence import FLAG
from tuner.bench.shadow.model import ShadowError
from tuner.model.advice import Advice
from tuner.model.budget import APACHE
from tuner.model.errors import InputError
from tuner.model.options import Options
from tuner.model.plan import Effect
from tuner.model.selection import Selection
from tuner.model.unknown import known
from tuner.patch.proposal import proposal_for
from tuner.probe.subject import Subject
from tuner.subsystems.activation import testing_servers
from tuner.subsystems.registry import by_subsystem

GENERATOR_LIMIT = 0.9  # Of its CPUs.
_FILES_ONLY = (
    "This load is only static files, which take little memory. So it can show what fewer workers"
    " cost, but not the memory that they save on pages."
)


def verify(
    selection: Selection,
    options: Options,
    workload: Workload,
    pace: TrialTiming,
    *,
    longest_warm_up_s: float,
    pairs: int,
    plan_file: str | None,
    always: bool,
    tell: Tell,
) -> Verification:
    refuse_elsewhere(selection)
    subject, advice = probe_and_advise(selection, options)
    runnable(subject)
    pending = (
        _saved(plan_file, subject) if plan_file else pending_install(proposal_for(subject, advice))
    )
    if plan_file and options.remedies:
        check_remedies(pending, options, plan_file)
    if not pending.files and not always:
        return Verification((), notes=("The plan is empty, so there is nothing to verify.",))
    sides = ("current", ()), ("recommended", pending.files)
    runner = ShadowRunner(
        subject, advice, workload, pace, tell, *sides, longest_warm_up_s=longest_warm_up_s
    )
    current, recommended = runner.reference, runner.side("recommended", pending.files)
    notes = [*current.notes, *recommended.notes, *unreproduced(pending.effects)]
    if current.blueprint == recommended.blueprint:
        notes.append("The plan changes nothing that a shadow has, so it cannot affect this load.")
        if not always:
            return Verification(pending.effects, notes=tuple(dict.fromkeys(notes)))
    elif not runner.dynamic and (
        unfair := unfair_load(advice, pending.effects, allow_backends=workload.allow_backends)
    ):
        tell(unfair)  # Before minutes of load, and again right under the verdict.
        runner.notes.insert(0, unfair)
    if workload.allow_backends and (warning := crowding(advice, runner.clients)):
        tell(warning)
    result, refusal, differences = None, "", None
    try:
        differences = runner.differences(recommended)
    except ShadowError as error:
        refusal = str(error)
    if not refusal and not differences:
        result = race(runner, current, recommended, pairs, tell)
        notes += (*(() if result.swamped else runner.out_of_reach()), *load_notes(result))
    return Verification(
        pending.effects,
        runner.conditions,
        result,
        differences or (),
        refusal,
        tuple(dict.fromkeys((*runner.notes, *notes))),
        is_unfair=not runner.dynamic and gains_only_on_pages(advice, pending.effects),
    )


def gains_only_on_pages(advice: Advice, effects: Sequence[Effect]) -> bool:
    """Beside changes to PHP, another to Apache can still be judged on static files."""
    servers = testing_servers(effects, advice.facts)
    return bool(servers and APACHE not in servers) or _cuts_large_workers(advice, effects)


def unfair_load(advice: Advice, effects: Sequence[Effect], *, allow_backends: bool) -> str:
    """Why a load of static files alone cannot show what these changes gain, or nothing."""
    if testing_servers(effects, advice.facts) - {APACHE}:
        why = "No URL reaches PHP, so the changes to PHP-FPM cannot affect this load."
    elif _cuts_large_workers(advice, effects):
        why = _FILES_ONLY
    else:
        return ""
    flag = f" with {FLAG}, which lets the load reach the real database" * (not allow_backends)
    return f"{why} For a fair test, request pages{flag}."


def _cuts_large_workers(advice: Advice, effects: Sequence[Effect]) -> bool:
    """Whether Apache's own limit comes down for the sake of the interpreter in its workers."""
    budget = known(advice.budget)
    front = budget.allocation(APACHE) if budget else None
    is_cut = front and front.consumer.runs_code and front.workers < front.consumer.current
    return bool(is_cut) and any(x.name in ("MaxRequestWorkers", "MaxClients") for x in effects)


def race(runner: ShadowRunner, a: Side, b: Side, pairs: int, tell: Tell) -> Contest:
    numbers = count(1)

    def run(side: Side) -> ShadowTrial:
        done = runner.run(side)
        rate = done.trial.requests_per_s or 0
        tell(f"Trial {next(numbers)} of {2 * pairs}, {side.label}: {rate:,.0f} requests/s")
        return done

    return contest(lambda: run(a), lambda: run(b), pairs)


def unreproduced(effects: Sequence[Effect]) -> Iterator[str]:
    for each, own in by_subsystem(effects):
        if what := each.not_in_a_shadow:
            names = [effect.name for effect in own]
            yield f"Not reproduced: the planned {what} ({', '.join(names)}). Both had today's."


def load_notes(result: Contest) -> Iterator[str]:
    runs = (*result.a.runs, *result.b.runs)
    if sum((run.trial.generator_cpu or 0) > GENERATOR_LIMIT for run in runs) >= len(result.a.runs):
        yield "The load generator was at its CPU limit, so it may hide a difference."
    low, high = result.throughput.interval or (1, 1)
    if low < 0.8 and high > 1.25:
        yield "The trials vary too much to show a small change; give them more time."


def _saved(path: str, subject: Subject) -> PendingInstall:
    pending = load_plan(os.path.join(path, NAME) if os.path.isdir(path) else path)
    host, _ = runnable(subject)
    if stale := stale_files(pending, host, fingerprints(host, subject.facts, pending.effects)):
        raise InputError(f"the plan does not fit {stale[0]} as it is now; make it again", path)
    return pending
