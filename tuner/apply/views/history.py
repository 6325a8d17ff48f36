"""What `history` prints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime, timezone

from tuner.apply.model import JournalEntry, JournalReview, JournalStatus
from tuner.apply.views.outcome import SCHEMA, Json, change_data
from tuner.model.applied import LostChange
from tuner.model.secrecy import shown_message
from tuner.model.text import printable, wrap
from tuner.model.units import counted
from tuner.report.colour import BOLD, paint
from tuner.report.json_report import reported_result
from tuner.report.plan_result import result_text
from tuner.rules.drift import drift_text

SHOWN_CHANGES = 8

_STATUSES = {
    JournalStatus.APPLYING: "unfinished",
    JournalStatus.APPLIED: "applied",
    JournalStatus.RESTORING: "unfinished",
    JournalStatus.ROLLED_BACK: "rolled-back",
    JournalStatus.FAILED: "failed",
}


def history_lines(entries: Sequence[JournalEntry], review: JournalReview) -> Iterator[str]:
    if not entries:
        yield "Nothing has been applied."
    for entry in reversed(entries):
        when = datetime.fromtimestamp(entry.started_at).astimezone()
        head = f"{entry.number}  {when:%Y-%m-%d %H:%M %Z}  {_STATUSES[entry.status]}"
        drifts = review.drifts.get(entry.number, [])
        head += ", with drift" * bool(drifts)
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
        for line in _afterwards(entry, drifts, review):
            yield from wrap(line, "   ", "     ")


def _afterwards(
    entry: JournalEntry, drifts: Sequence[LostChange], review: JournalReview
) -> Iterator[str]:
    if result := review.results.get(entry.number):
        yield result_text(result)
    yield from (f"Drift: {drift_text(drift)}" for drift in drifts[:SHOWN_CHANGES])
    if drifts:
        more = f"And {len(drifts) - SHOWN_CHANGES} more. " * (len(drifts) > SHOWN_CHANGES)
        yield f"{more}`tuner recommend` says what to do."
    if reason := review.unchecked.get(entry.number):
        yield f"Could not check for drift: {reason}."


def history_data(entries: Sequence[JournalEntry], review: JournalReview) -> Json:
    return {"schema": SCHEMA, "entries": [_entry(entry, review) for entry in reversed(entries)]}


def _entry(entry: JournalEntry, review: JournalReview) -> Json:
    result = review.results.get(entry.number)
    return {
        "number": entry.number,
        "status": _STATUSES[entry.status],
        "started_at": _time(entry.started_at),
        "changed_at": _time(entry.changed_at),
        "user": entry.user,
        "main_config": entry.reading.config,
        "rules": list(entry.rules),
        "files": [record.path for record in entry.files],
        "changes": [change_data(effect) for effect in entry.effects],
        "error": shown_message(entry.cause) or None,
        "afterwards": asdict(reported_result(result)) if result else None,
        "drift": [_drift(drift) for drift in review.drifts.get(entry.number, [])],
        "drift_unchecked": review.unchecked.get(entry.number),
    }


def _drift(drift: LostChange) -> Json:
    return {
        "cause": drift.cause.value,
        "changes": [change_data(effect) for effect in drift.effects],
        "now": drift.now,
        "file": drift.file,
        "line": drift.line,
        "sentence": drift_text(drift),
    }


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="seconds")
