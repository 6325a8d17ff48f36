"""Current against recommended, on a shadow."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import count

from tuner.apply.saved_plan import NAME, load_plan
from tuner.bench.contest import contest
from tuner.model.applying import Work
from tuner.model.errors import InputError
from tuner.model.options import Options
from tuner.model.plan import Effect
from tuner.model.selection import Selection
from tuner.model.shadow import ShadowError
from tuner.model.verification import Contest, Pace, Run, Verification, Workload
from tuner.workflows.consult import consult
from tuner.workflows.patching import proposal_for
from tuner.workflows.shadow_database import crowding
from tuner.workflows.shadow_design import Side, refuse_elsewhere, runnable
from tuner.workflows.shadow_rig import Rig, Tell
from tuner.workflows.subject import Subject
from tuner.workflows.work import fingerprints, stale_files, work_of

GENERATOR_LIMIT = 0.9  # Of its CPUs.
_NOT_IN_A_SHADOW = {"sysctl": "kernel settings", "fstab": "mount options"}


def verify(
    selection: Selection,
    options: Options,
    workload: Workload,
    pace: Pace,
    *,
    longest_warm_up_s: float,
    pairs: int,
    plan_file: str | None,
    always: bool,
    tell: Tell,
) -> Verification:
    refuse_elsewhere(selection)
    subject, advice = consult(selection, options)
    runnable(subject)
    work = _saved(plan_file, subject) if plan_file else work_of(proposal_for(subject, advice))
    if not work.files and not always:
        return Verification((), notes=("The plan is empty, so there is nothing to verify.",))
    sides = ("current", ()), ("recommended", work.files)
    rig = Rig(subject, advice, workload, pace, tell, *sides, longest_warm_up_s=longest_warm_up_s)
    current, recommended = rig.reference, rig.side("recommended", work.files)
    notes = [*current.notes, *recommended.notes, *unreproduced(work.effects)]
    if current.blueprint == recommended.blueprint:
        notes.append("The plan changes nothing that a shadow has, so it cannot affect this load.")
        if not always:
            return Verification(work.effects, notes=tuple(dict.fromkeys(notes)))
    elif not rig.dynamic and any(effect.kind == "php-fpm" for effect in work.effects):
        notes.append("No URL reaches PHP, so the changes to PHP-FPM cannot affect this load.")
    if workload.allow_backends and (warning := crowding(advice, rig.clients)):
        tell(warning)
    result, refusal, differences = None, "", None
    try:
        differences = rig.differences(recommended)
    except ShadowError as error:
        refusal = str(error)
    if not refusal and not differences:
        result = race(rig, current, recommended, pairs, tell)
        notes += (*(() if result.swamped else rig.out_of_reach()), *load_notes(result))
    return Verification(
        work.effects,
        rig.conditions,
        result,
        differences or (),
        refusal,
        tuple(dict.fromkeys((*rig.notes, *notes))),
    )


def race(rig: Rig, a: Side, b: Side, pairs: int, tell: Tell) -> Contest:
    numbers = count(1)

    def run(side: Side) -> Run:
        done = rig.run(side)
        rate = done.trial.requests_per_s or 0
        tell(f"Trial {next(numbers)} of {2 * pairs}, {side.label}: {rate:,.0f} requests/s")
        return done

    return contest(lambda: run(a), lambda: run(b), pairs)


def unreproduced(effects: Sequence[Effect]) -> Iterator[str]:
    for kind, what in _NOT_IN_A_SHADOW.items():
        if names := [effect.name for effect in effects if effect.kind == kind]:
            yield f"Not reproduced: the planned {what} ({', '.join(names)}). Both had today's."


def load_notes(result: Contest) -> Iterator[str]:
    runs = (*result.a.runs, *result.b.runs)
    if sum((run.trial.generator_cpu or 0) > GENERATOR_LIMIT for run in runs) >= len(result.a.runs):
        yield "The load generator was at its CPU limit, so it may hide a difference."
    low, high = result.throughput.interval or (1, 1)
    if low < 0.8 and high > 1.25:
        yield "The trials vary too much to show a small change; give them more time."


def _saved(path: str, subject: Subject) -> Work:
    work = load_plan(os.path.join(path, NAME) if os.path.isdir(path) else path)
    host, _ = runnable(subject)
    if stale := stale_files(work, host, fingerprints(host, subject.facts, work.effects)):
        raise InputError(f"the plan does not fit {stale[0]} as it is now; make it again", path)
    return work
