"""What `apply`, `rollback` and `history` print."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime, timezone
from typing import Any

from tuner.apply.model import ApplyOutcome, ApplyResult, JournalEntry, JournalStatus, Preview
from tuner.apply.views.coverage import coverage_lines
from tuner.model.plan import Effect, Step
from tuner.model.secrecy import shown_message
from tuner.model.text import printable, wrap
from tuner.model.units import counted
from tuner.report.changes import step_lines
from tuner.report.colour import BOLD, paint

SCHEMA = 1
SHOWN_CHANGES = 8

Json = dict[str, Any]

_STATUSES = {
    JournalStatus.APPLYING: "unfinished",
    JournalStatus.APPLIED: "applied",
    JournalStatus.RESTORING: "unfinished",
    JournalStatus.ROLLED_BACK: "rolled-back",
    JournalStatus.FAILED: "failed",
}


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
        "changes": [_change(effect) for effect in preview.effects],
        "outage": preview.outage,
        "steps": [_step(step) for step in preview.steps],
        "manual_steps": [_step(step) for step in preview.manual_steps],
        "by_hand": [{**_change(x.effect), "reason": x.reason} for x in preview.by_hand],
        "left_out": " ".join(" ".join(preview.left_out).split()) or None,
        "notes": list(preview.notes),
        "check": outcome.coverage and asdict(outcome.coverage),
    }


def history_lines(entries: Sequence[JournalEntry]) -> Iterator[str]:
    if not entries:
        yield "Nothing has been applied."
    for entry in reversed(entries):
        when = datetime.fromtimestamp(entry.started_at).astimezone()
        head = f"{entry.number}  {when:%Y-%m-%d %H:%M %Z}  {_STATUSES[entry.status]}"
        yield paint(printable(f"{head}  by {entry.user}  {entry.reading.config}"), BOLD)
        for effect in entry.effects[:SHOWN_CHANGES]:
            scope = f" in {effect.scope}" if effect.scope else ""
            values = f"{effect.was or 'not set'} → {effect.value or 'removed'}"
            yield from wrap(f"{effect.name} {values}{scope}", "   ", "     ")
        if more := len(entry.effects[SHOWN_CHANGES:]):
            yield f"   and {counted(more, 'more change')}"
        if entry.cause:
            yield from wrap(f"Cause: {shown_message(entry.cause)}", "   ", "     ")
        if entry.unfinished:
            yield "   It did not finish: `tuner rollback` restores its files."


def history_data(entries: Sequence[JournalEntry]) -> Json:
    return {"schema": SCHEMA, "entries": [_entry(entry) for entry in reversed(entries)]}


def _entry(entry: JournalEntry) -> Json:
    return {
        "number": entry.number,
        "status": _STATUSES[entry.status],
        "started_at": _time(entry.started_at),
        "changed_at": _time(entry.changed_at),
        "user": entry.user,
        "main_config": entry.reading.config,
        "rules": list(entry.rules),
        "files": [record.path for record in entry.files],
        "changes": [_change(effect) for effect in entry.effects],
        "error": shown_message(entry.cause) or None,
    }


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="seconds")


def _change(effect: Effect) -> Json:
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
