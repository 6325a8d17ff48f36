"""What `apply` and `rollback` print."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from tuner.apply.model import ApplyOutcome, ApplyResult, Preview
from tuner.apply.views.coverage import coverage_lines
from tuner.model.plan import Effect, Step
from tuner.model.secrecy import shown_message
from tuner.model.text import printable, wrap
from tuner.report.changes import step_lines

SCHEMA = 1

Json = dict[str, Any]


def preview_lines(preview: Preview) -> Iterator[str]:
    """What follows the diff."""
    shown = {file.path for file in preview.files}
    yield from (f"Removes {printable(path)}" for path in preview.removed if path in shown)
    if preview.steps:
        yield "Then tuner will:"
        yield from step_lines(preview.steps, by_hand=False)
    if preview.manual_steps:
        yield "Left to you, once the files are in place:"
        yield from step_lines(preview.manual_steps)
    yield from map(printable, preview.left_out)
    for note in preview.notes:
        yield from wrap(note, "", "  ")


def outcome_lines(outcome: ApplyOutcome, preview: Preview, verb: str) -> list[str]:
    """`verb` is "apply" or "rollback"."""
    waiting = " It is not active until you take the steps above." if preview.manual_steps else ""
    error = printable(shown_message(outcome.error))
    text = {
        ApplyResult.NOTHING: "Nothing to change." if verb == "apply" else "Nothing to roll back.",
        ApplyResult.DRY_RUN: "A dry run: nothing was changed.",
        ApplyResult.APPLIED: f"Applied as number {outcome.number}.{waiting}"
        " `tuner rollback` undoes it.",
        ApplyResult.ROLLED_BACK: f"Rolled back apply {outcome.number}.{waiting}"
        + (f" But {error}." if error else ""),
        ApplyResult.REFUSED: f"tuner: nothing was changed: {error}",
        ApplyResult.UNDONE: f"tuner: the {verb} failed and was rolled back: {error}",
        ApplyResult.UNFINISHED: f"tuner: the {verb} did not finish: {error}. Mend that, then run"
        " `tuner rollback`.",
    }
    checked = coverage_lines(outcome.coverage, verb) if outcome.coverage else ()
    return [*checked, text[outcome.result]]


def outcome_data(outcome: ApplyOutcome, preview: Preview) -> Json:
    """No file's contents, which may hold passwords."""
    done = outcome.result in (ApplyResult.APPLIED, ApplyResult.ROLLED_BACK)
    return {
        "schema": SCHEMA,
        "result": outcome.result.value,
        "changed": done or outcome.result is ApplyResult.UNFINISHED,
        "activated": done and bool(preview.steps),
        "number": outcome.number,
        "error": shown_message(outcome.error) or None,
        "rules": list(preview.rules),
        "files": [file.path for file in preview.files],
        "changes": [change_data(effect) for effect in preview.effects],
        "outage": preview.outage,
        "steps": [_step(step) for step in preview.steps],
        "manual_steps": [_step(step) for step in preview.manual_steps],
        "by_hand": [{**change_data(x.effect), "reason": x.reason} for x in preview.by_hand],
        "left_out": " ".join(" ".join(preview.left_out).split()) or None,
        "notes": list(preview.notes),
        "check": outcome.coverage and asdict(outcome.coverage),
    }


def change_data(effect: Effect) -> Json:
    return {
        "kind": effect.kind,
        "name": effect.name,
        "scope": effect.scope,
        "from": effect.was,
        "to": effect.value,
    }


def _step(step: Step) -> Json:
    return {
        "action": step.action.value,
        "title": step.title,
        "commands": step.shell_lines,
        "caution": step.caution or None,
    }
