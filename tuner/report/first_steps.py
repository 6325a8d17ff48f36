"""The few changes that matter most, each with what it gains."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.model.advice import Advice
from tuner.model.diagnosis import NOTABLE_GAIN
from tuner.model.finding import Severity
from tuner.model.plan import PlannedFinding
from tuner.model.text import wrap
from tuner.model.units import rounded_text
from tuner.report.colour import BOLD, paint
from tuner.report.text_findings import action_text

MOST_STEPS = 3
_INDENT = " " * 5


def first_step_lines(advice: Advice, items: Sequence[PlannedFinding], most: int) -> list[str]:
    """`items` come worst first. One whose changes an earlier one has is not a step of its own."""
    chosen: list[PlannedFinding] = []
    for item in items:
        if len(chosen) < most and _matters(item) and not _is_covered(item, chosen):
            chosen.append(item)
    lines = [x for number in range(len(chosen)) for x in _step(advice, chosen, number)]
    return [paint("What to do first", BOLD), *lines] if lines else []


def _matters(item: PlannedFinding) -> bool:
    if not item.is_possible:  # It cannot be done yet, so it cannot come first.
        return False
    return item.severity is not Severity.INFO or item.finding.gain >= NOTABLE_GAIN


def _is_covered(item: PlannedFinding, chosen: Sequence[PlannedFinding]) -> bool:
    if item.command and not item.finding.gain_of:  # A remedy must beat the plain changes.
        plain = max((x.finding.gain for x in chosen if x.decisions), default=0)
        return plain >= NOTABLE_GAIN and item.finding.gain < plain * NOTABLE_GAIN
    covered = {x.target for each in chosen for x in each.decisions}
    return bool(item.decisions) and all(x.target in covered for x in item.decisions)


def _step(advice: Advice, chosen: Sequence[PlannedFinding], index: int) -> Iterator[str]:
    item = chosen[index]
    yield from wrap(action_text(item, advice.facts), f"  {index + 1}. ", _INDENT)
    yield from wrap(f"Why: {item.finding.title}.", _INDENT)
    if item.finding.gain < NOTABLE_GAIN:
        return
    first = next(n for n, x in enumerate(chosen) if x is item or _is_joint(advice, x, item))
    if first < index:
        yield f"{_INDENT}Gain: counted in step {first + 1}."
    else:
        yield from wrap(_gain_text(advice, item), _INDENT)


def _is_joint(advice: Advice, *items: PlannedFinding) -> bool:
    """The prediction is for the whole plan, so the findings that cite it share one gain."""
    whole = advice.prediction.gain if advice.prediction else None
    return all(x.finding.gain == whole and not x.command for x in items)


def _gain_text(advice: Advice, item: PlannedFinding) -> str:
    gain, predicted = item.finding.gain, item.finding.prediction or advice.prediction
    about = "at most" if item.finding.gain_is_bound else "about"
    if predicted is None or item.finding.gain_of:
        what = item.finding.gain_of or "the requests a second"
        return f"Gain (estimate): {about} {rounded_text(gain)} times {what}."
    now, then = (rounded_text(predicted.current_per_s * x) for x in (1, gain))
    is_joint = _is_joint(advice, item)
    then = predicted.range_text if is_joint or item.finding.prediction else f"{about} {then}"
    return f"Gain (estimate{', all changes' * is_joint}): from {now} to {then} requests a second."
