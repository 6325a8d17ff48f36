"""The reports of `verify` and `optimize`, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from textwrap import shorten
from typing import Any

from tuner.bench.experiments.contest import STRAY_FAILURE_SHARE
from tuner.bench.experiments.model import (
    SWITCHES,
    Attempt,
    Conditions,
    Contest,
    Optimization,
    ShadowTrial,
    ShadowTrials,
    Values,
    Verification,
)
from tuner.bench.model import Comparison, Verdict
from tuner.model.plan import Effect, Plan
from tuner.model.text import printable, wrap
from tuner.model.units import counted
from tuner.report.changes import change_table
from tuner.report.colour import BOLD, GREEN, RED, paint
from tuner.report.table import table_lines

SCHEMA = 1
Json = dict[str, Any]
_WIDEST_INTERVAL = 100  # Times its lower end. Past that, the digits say nothing.
_NOTICEABLE = 0.05
_MOST_NAMED, _LONGEST_CHANGE = 8, 60
_STYLES = {Verdict.BETTER: GREEN, Verdict.WORSE: RED, Verdict.SAME: BOLD}


def verification_lines(found: Verification) -> Iterator[str]:
    if found.conditions:
        yield from _under_test(found.effects)
        yield from _conditions(found.conditions)
        yield ""
    if found.refusal:
        yield paint("The recommended configuration does not work.", RED)
        yield from wrap(found.refusal, "  ")
    elif found.differences:
        yield paint("The responses differ, so no load was run.", RED)
        for each in found.differences:
            yield from wrap(f"{each.url}: {each.what}", "  ", "    ")
    elif found.contest and found.contest.swamped:
        yield paint("Could not compare.", RED)
        yield from wrap(_swamped(found.contest), "  ")
    elif found.contest:
        yield from _table(found.contest, "Current", "Recommended")
        verdict = found.contest.verdict
        yield ""
        yield f"Verdict: {paint(verdict.value, _STYLES[verdict])}. The responses are the same."
        yield from wrap(_reason(found.contest), "  ")
    yield from _notes(found.notes, apart=found.conditions is not None)


def _under_test(effects: Sequence[Effect]) -> Iterator[str]:
    """--concurrency shapes the plan as well as the load, so it may not be the one last seen."""
    values = ((x.name, "removed" if x.value is None else x.value) for x in effects)
    named = [*dict.fromkeys(shorten(f"{name} {value}", _LONGEST_CHANGE) for name, value in values)]
    more = f", and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
    if named:
        yield from wrap(f"The plan: {', '.join(named[:_MOST_NAMED])}{more}.", "", "  ")


def _swamped(result: Contest) -> str:
    return (
        f"Neither side served this load: {result.a.level.failed:,} requests failed with the"
        f" current settings, and {result.b.level.failed:,} with the recommended."
        " Lower --concurrency, raise --duration, or try when the CPUs are free."
    )


def _reason(result: Contest) -> str:
    """What decided the verdict, then each figure that seems to speak against it."""
    verdict, rate, p99 = result.verdict, result.throughput, result.p99
    a, b = result.a, result.b
    reliability = (
        f"{counted(b.level.failed, 'request')} failed ({b.level.failed_share:.1%}), against"
        f" {a.level.failed:,} ({a.level.failed_share:.1%}) without it"
    )
    if result.kills_differ:
        kills = counted(b.oom_kills or 0, "OOM kill")
        reliability = f"the server had {kills}, against {a.oom_kills} without it"
    figures = [
        (result.reliability, reliability),
        (rate.verdict, f"throughput is {_number(rate.ratio)}×"),
    ]
    if p99 and result.p99_counts:
        figures.append((p99.verdict, f"p99 is {_number(p99.ratio)}× as long"))
    reason = "With the plan " + ", and ".join(words for x, words in figures if x is verdict)
    if verdict is Verdict.SAME:
        reason = "Each change is under 5%, or within the noise of these trials"
    if against := [words for x, words in figures if x not in (verdict, Verdict.SAME)]:
        reason += f", although {' and '.join(against)}"
    if (
        rate.verdict is Verdict.SAME
        and verdict is not Verdict.SAME
        and abs(rate.ratio - 1) >= _NOTICEABLE
    ):
        reason += f". The {_number(rate.ratio)}× in throughput is within the noise of these trials"
    if p99 and not result.p99_counts:
        reason += ". p99 does not count, since failed requests distort it"
    return f"{reason}."


def optimization_lines(found: Optimization, plan: Plan) -> Iterator[str]:
    yield from _conditions(found.conditions)
    yield ""
    if found.finalist and found.contest:
        best = _changed(found.finalist, found.attempts[0].values)
        yield from wrap(f"The best of {counted(len(found.attempts), 'trial')}: {best}.")
        yield from _table(found.contest, "Plan", "Optimized")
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
    yield from _notes(found.notes, apart=True)


def _merit(result: Contest) -> str:
    """A winner that is no faster won because the plan's own trials were not acceptable."""
    if result.throughput.verdict is Verdict.BETTER:
        return "it serves more requests"
    if result.a.oom_kills:
        return "the kernel kills no worker"
    fewer = result.b.level.failed < result.a.level.failed
    return "fewer requests fail" if fewer else "it keeps the latency bound"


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


def attempt_line(attempt: Attempt, plan: Values) -> str:
    trial, kills = attempt.run.trial, attempt.run.oom_kills
    figures = [f"{trial.requests_per_s or 0:,.0f} requests/s", f"p99 {_number(trial.p99_ms)} ms"]
    figures += [f"{trial.failed} failed"] if trial.failed else []
    figures += [counted(kills, "OOM kill")] if kills else []
    return printable(f"{_changed(attempt.values, plan) or 'The plan'}: {', '.join(figures)}")


def _changed(values: Values, plan: Values) -> str:
    return ", ".join(f"{k} {v}" for k, v in _spelled(values).items() if values[k] != plan[k])


def _spelled(values: Values) -> Json:
    return {k: ("Off", "On")[v] if k in SWITCHES else v for k, v in values.items()}


def _conditions(given: Conditions) -> Iterator[str]:
    yield from wrap(
        f"{counted(given.clients, 'client')} ({given.clients_basis}) with {given.generator},"
        f" {given.pace.duration_s:g} s a trial after {given.pace.warm_up_s:g} s of warm-up, on"
        + (" these suggested URLs:" if given.suggested else ":")
    )
    yield from (f"  {printable(url)}" for url in given.urls)


def _table(result: Contest, a: str, b: str) -> Iterator[str]:
    sides, mark = (result.a, result.b), _mark(result.reliability)
    rows = [
        (f"{len(result.a.runs)} trials each", a, b, "Ratio (interval)", ""),
        _row("Requests/s", result.throughput, counts=True),
        *([_row("p99, ms", result.p99, counts=result.p99_counts)] if result.p99 else []),
        (
            "Failed",
            *(f"{x.level.failed:,}" for x in sides),
            "",
            "" if result.kills_differ else mark,
        ),
    ]
    if result.a.oom_kills is not None:
        kills = (str(side.oom_kills) for side in sides)
        rows.append(("OOM kills", *kills, "", mark if result.kills_differ else ""))
    header, *lines = table_lines(rows, right=(1, 2, 3), indent="")
    yield paint(header, BOLD)
    yield from lines


def _row(name: str, compared: Comparison, *, counts: bool) -> tuple[str, ...]:
    ratio = f"{_number(compared.ratio)}×"
    if compared.interval and compared.interval[1] > compared.interval[0] * _WIDEST_INTERVAL:
        ratio += " (too wide)"
    elif compared.interval:
        ratio += " ({}-{})".format(*map(_number, compared.interval))
    mark = _mark(compared.verdict) if counts else ""
    return name, _number(compared.a), _number(compared.b), ratio, mark


def _mark(verdict: Verdict) -> str:
    """Only the rows that bear on the verdict have one."""
    return "" if verdict is Verdict.SAME else verdict.value


def _number(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _notes(notes: Sequence[str], *, apart: bool) -> Iterator[str]:
    if notes and apart:
        yield ""
    for note in notes:
        yield from wrap(note, "", "  ")


def verification_data(found: Verification) -> Json:
    verdict = found.contest.verdict if found.contest else Verdict.WORSE if found.failed else None
    swamped = _swamped(found.contest) if found.contest and found.contest.swamped else ""
    return {
        "schema": SCHEMA,
        "verdict": verdict.value if verdict and not swamped else None,
        "reason": _reason(found.contest) if found.contest and not swamped else None,
        "same_responses": not (found.differences or found.refusal) if found.conditions else None,
        "differences": [asdict(each) for each in found.differences],
        "error": found.refusal or swamped or None,
        "load": found.conditions and asdict(found.conditions),
        **_contest_data(found.contest, "current", "recommended"),
        "changes": [_effect(each) for each in found.effects],
        "notes": list(found.notes),
    }


def optimization_data(found: Optimization, plan: Plan, written: Sequence[str]) -> Json:
    return {
        "schema": SCHEMA,
        "confirmed": found.confirmed,
        "acceptable": found.acceptable,
        "load": asdict(found.conditions),
        "max_p99_ms": found.max_p99_ms,
        "attempts": [{"values": _spelled(x.values), **_run(x.run)} for x in found.attempts],
        "finalist": found.finalist and _spelled(found.finalist),
        **_contest_data(found.contest, "plan", "optimized"),
        "changes": [_effect(Effect.of(each)) for each in plan.decisions],
        "profile": found.profile,
        "written": list(written),
        "notes": list(found.notes),
    }


def _contest_data(result: Contest | None, a: str, b: str) -> Json:
    def compared(found: Comparison | None) -> Json | None:
        if found is None:
            return None
        figures = {a: found.a, b: found.b, "ratio": found.ratio, "interval": found.interval}
        return {**figures, "verdict": found.verdict.value}

    return {
        "throughput": compared(result.throughput if result else None),
        "p99_ms": compared(result.p99 if result else None),
        a: result and _runs(result.a),
        b: result and _runs(result.b),
    }


def _runs(runs: ShadowTrials) -> Json:
    trials = [_run(run) for run in runs.runs]
    return {"failed": runs.level.failed, "oom_kills": runs.oom_kills, "trials": trials}


def _run(run: ShadowTrial) -> Json:
    figures = ("requests_per_s", "p50_ms", "p99_ms", "failed")
    return {**{name: getattr(run.trial, name) for name in figures}, "oom_kills": run.oom_kills}


def _effect(effect: Effect) -> Json:
    place = {"kind": effect.kind, "name": effect.name, "scope": effect.scope}
    return {**place, "current": effect.was, "recommended": effect.value}
