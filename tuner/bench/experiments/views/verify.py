"""The report of `tuner verify`, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from textwrap import shorten

from tuner.bench.experiments.model import (
    Contest,
    Verification,
)
from tuner.bench.experiments.views.contest import (
    SCHEMA,
    condition_lines,
    contest_data,
    contest_table,
    effect_data,
    note_lines,
    number_text,
)
from tuner.bench.model import Verdict
from tuner.model.plan import Effect
from tuner.model.text import wrap
from tuner.model.units import counted
from tuner.report.colour import BOLD, GREEN, RED, paint
from tuner.report.json_text import Json

_NOTICEABLE = 0.05
_MOST_NAMED, _LONGEST_CHANGE = 8, 60
_UNDECIDED = "Static files alone cannot test this plan, so what follows is no verdict. "
_STYLES = {Verdict.BETTER: GREEN, Verdict.WORSE: RED, Verdict.SAME: BOLD}


def verification_lines(found: Verification) -> Iterator[str]:
    if found.conditions:
        yield from _under_test(found.effects)
        yield from condition_lines(found.conditions)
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
        yield from contest_table(found.contest, "Current", "Recommended")
        verdict = found.contest.verdict
        yield ""
        word = "none" if found.is_undecided else paint(verdict.value, _STYLES[verdict])
        yield f"Verdict: {word}. The responses are the same."
        yield from wrap(_UNDECIDED * found.is_undecided + _reason(found.contest), "  ")
    yield from note_lines(found.notes, apart=found.conditions is not None)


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
        (rate.verdict, f"throughput is {number_text(rate.ratio)}×"),
    ]
    if p99 and result.p99_counts:
        figures.append((p99.verdict, f"p99 is {number_text(p99.ratio)}× as long"))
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
        reason += (
            f". The {number_text(rate.ratio)}× in throughput is within the noise of these trials"
        )
    if p99 and not result.p99_counts:
        reason += ". p99 does not count, since failed requests distort it"
    return f"{reason}."


def verification_data(found: Verification) -> Json:
    verdict = found.contest.verdict if found.contest else Verdict.WORSE if found.failed else None
    swamped = _swamped(found.contest) if found.contest and found.contest.swamped else ""
    reason = _UNDECIDED * found.is_undecided + _reason(found.contest) if found.contest else None
    return {
        "schema": SCHEMA,
        "verdict": verdict.value if verdict and not (swamped or found.is_undecided) else None,
        "reason": None if swamped else reason,
        "same_responses": not (found.differences or found.refusal) if found.conditions else None,
        "differences": [asdict(each) for each in found.differences],
        "error": found.refusal or swamped or None,
        "load": found.conditions and asdict(found.conditions),
        **contest_data(found.contest, "current", "recommended"),
        "changes": [effect_data(each) for each in found.effects],
        "notes": list(found.notes),
    }
