"""The report of `tuner optimize`, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from tuner.bench.experiments.contest import STRAY_FAILURE_SHARE
from tuner.bench.experiments.model import (
    SWITCHES,
    Attempt,
    Contest,
    Optimization,
    Values,
)
from tuner.bench.experiments.views.contest import (
    SCHEMA,
    condition_lines,
    contest_data,
    contest_table,
    effect_data,
    note_lines,
    number_text,
    trial_data,
)
from tuner.bench.model import Verdict
from tuner.model.plan import Effect, Plan
from tuner.model.text import printable, wrap
from tuner.model.units import counted
from tuner.report.changes import change_table
from tuner.report.colour import BOLD, GREEN, RED, paint
from tuner.report.json_text import Json


def optimization_lines(found: Optimization, plan: Plan) -> Iterator[str]:
    yield from condition_lines(found.conditions)
    yield ""
    if found.finalist and found.contest:
        best = _changed(found.finalist, found.attempts[0].values)
        yield from wrap(f"The best of {counted(len(found.attempts), 'trial')}: {best}.")
        yield from contest_table(found.contest, "Plan", "Optimized")
        yield ""
    if found.confirmed and found.contest:
        yield paint(f"Fresh trials confirm it: {_merit(found.contest)}.", GREEN)
    elif found.contest:
        yield paint("Fresh trials do not confirm it, so the plan stands.", BOLD)
        yield from wrap(_shortfall(found.contest, found.max_p99_ms), "  ")
    else:
        trials = counted(len(found.attempts), "trial")
        yield paint(f"No better values were found in {trials}, so the plan stands.", BOLD)
    if not found.acceptable:
        bound = f" and with a p99 within {found.max_p99_ms:g} ms" if found.max_p99_ms else ""
        yield paint(f"Nothing served this load without failures{bound}.", RED)
    yield ""
    yield from change_table(plan)
    yield from note_lines(found.notes, apart=True)


def _shortfall(result: Contest, max_p99_ms: float | None) -> str:
    """Why the fresh trials did not confirm the best candidate."""
    if result.b.oom_kills:
        return f"It had {counted(result.b.oom_kills, 'OOM kill')}."
    if result.b.level.failed_share > STRAY_FAILURE_SHARE:
        return f"{result.b.level.failed_share:.1%} of its requests failed."
    if result.throughput.verdict is not Verdict.BETTER:
        bound = f" within a p99 of {max_p99_ms:g} ms" if max_p99_ms else ""
        return f"It did not serve clearly more requests{bound}."
    if max_p99_ms:
        return f"Its p99 was over {max_p99_ms:g} ms."
    return "It served more requests, but its p99 or its failures were worse."


def _merit(result: Contest) -> str:
    """A winner that is no faster won because the plan's own trials were not acceptable."""
    if result.throughput.verdict is Verdict.BETTER:
        return "it serves more requests"
    if result.a.oom_kills:
        return "the kernel kills no worker"
    fewer = result.b.level.failed < result.a.level.failed
    return "fewer requests fail" if fewer else "it keeps the latency bound"


def attempt_line(attempt: Attempt, plan: Values) -> str:
    trial, kills = attempt.run.trial, attempt.run.oom_kills
    figures = [
        f"{trial.requests_per_s or 0:,.0f} requests/s",
        f"p99 {number_text(trial.p99_ms)} ms",
    ]
    figures += [f"{trial.failed} failed"] if trial.failed else []
    figures += [counted(kills, "OOM kill")] if kills else []
    return printable(f"{_changed(attempt.values, plan) or 'The plan'}: {', '.join(figures)}")


def _changed(values: Values, plan: Values) -> str:
    return ", ".join(f"{k} {v}" for k, v in _spelled(values).items() if values[k] != plan[k])


def _spelled(values: Values) -> Json:
    return {k: ("Off", "On")[v] if k in SWITCHES else v for k, v in values.items()}


def optimization_data(found: Optimization, plan: Plan, written: Sequence[str]) -> Json:
    return {
        "schema": SCHEMA,
        "confirmed": found.confirmed,
        "acceptable": found.acceptable,
        "load": asdict(found.conditions),
        "max_p99_ms": found.max_p99_ms,
        "attempts": [{"values": _spelled(x.values), **trial_data(x.run)} for x in found.attempts],
        "finalist": found.finalist and _spelled(found.finalist),
        **contest_data(found.contest, "plan", "optimized"),
        "changes": [effect_data(Effect.of(each)) for each in plan.decisions],
        "profile": found.profile,
        "written": list(written),
        "notes": list(found.notes),
    }
