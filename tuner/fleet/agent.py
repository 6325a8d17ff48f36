"""What runs on each host of a fleet: one job, done as the ordinary commands do it."""

from __future__ import annotations

import json
import os
import signal
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tuner.apply.history import changeable_host, open_journal
from tuner.apply.model import (
    ApplyError,
    ApplyOptions,
    ApplyOutcome,
    ApplyResult,
    JournalStatus,
    Preview,
)
from tuner.apply.views.outcome import outcome_data
from tuner.fleet.agreement import fingerprint, is_as_shown
from tuner.fleet.transport import wire
from tuner.fleet.transport.wire import Json
from tuner.formats.snapshot.store import dump_snapshot
from tuner.model.apache import State
from tuner.model.errors import InputError
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.probe.subject import open_subject

MARK = "fleet"  # A file in a journal entry, which names the roll that made it.


class _Unattended:
    """Stands in for the operator, who saw the changes of a dry run."""

    def __init__(self, shown: Json | None = None) -> None:
        self.shown, self.preview = shown, Preview((), ())

    def show(self, preview: Preview) -> None:
        self.preview = preview
        if self.shown and preview.files and not is_as_shown(preview, self.shown):
            raise ApplyError("the changes are no longer those that were shown; run this again")

    def say(self, text: str) -> None:
        """Progress is not passed on."""

    def confirm(self, question: str) -> bool | None:
        return None


def serve(word: str, scratch: str) -> None:
    # A lost connection must not skip the clearing up. Unlike SIG_IGN, this is not inherited.
    signal.signal(signal.SIGHUP, lambda *_: None)
    print(wire.answer_line(answer(wire.decode(word), scratch)), flush=True)


def answer(job: Json, scratch: str) -> Json:
    selection = Selection(**_with_tuples(job["selection"]))
    try:
        if job["verb"] == "probe":
            return {"snapshot": dump_snapshot(open_subject(selection).facts)}
        apply_options = ApplyOptions(**_with_tuples(job["apply_options"]))
        if job["verb"] == "apply":
            return _apply(job, selection, _options(job, scratch), apply_options)
        return _rollback(job, selection, apply_options)
    except InputError as error:
        return outcome_data(ApplyOutcome(ApplyResult.REFUSED, error=str(error)), Preview((), ()))
    except Exception as error:
        return {"error": f"internal error ({type(error).__name__}: {error})", "bug": True}


def _with_tuples(values: Json) -> dict[str, Any]:
    return {name: tuple(x) if isinstance(x, list) else x for name, x in values.items()}


def _options(job: Json, scratch: str) -> Options:
    options = Options(**_with_tuples(job["options"]))
    if "profile" not in job:
        return options
    path = os.path.join(scratch, "profile.yaml")
    with open(path, "w", encoding="utf-8") as file:
        json.dump(job["profile"], file, ensure_ascii=False)
    return replace(options, profile=path)


def _attempt(workflow: Callable[[_Unattended], ApplyOutcome], job: Json) -> Json:
    operator = _Unattended(job.get("shown"))
    try:
        outcome = workflow(operator)
    except InputError as error:
        cause = str(error).removeprefix("nothing was changed: ")
        outcome = ApplyOutcome(ApplyResult.REFUSED, error=cause)
    return {**outcome_data(outcome, operator.preview), "shown": fingerprint(operator.preview)}


def _apply(job: Json, selection: Selection, options: Options, apply_options: ApplyOptions) -> Json:
    from tuner.apply.install import apply

    report = _attempt(
        lambda operator: apply(selection, options, None, apply_options, operator), job
    )
    if report["result"] in (ApplyResult.APPLIED, ApplyResult.UNFINISHED) and report["number"]:
        journal = open_journal(changeable_host(selection), apply_options.state_dir)
        journal.keep(journal.load(report["number"]), MARK, job["roll"].encode())
    elif report["error"] and not report["files"] and _has_no_apache(selection):
        return {"skip": "Apache is not installed there"}
    return report


def _has_no_apache(selection: Selection) -> bool:
    return open_subject(selection, with_evidence=False).facts.apache.state is State.ABSENT


def _rollback(job: Json, selection: Selection, apply_options: ApplyOptions) -> Json:
    from tuner.apply.rollback import rollback

    journal = open_journal(changeable_host(selection), apply_options.state_dir)
    # Forced, so that it names the entry even where the rollback itself will be refused.
    look = ApplyOptions(
        dry_run=True,
        force=True,
        allow_exposure=True,
        activate=False,
        state_dir=apply_options.state_dir,
    )
    next_up = rollback(selection, look, _Unattended())
    if next_up.number is None:
        return outcome_data(next_up, Preview((), ()))
    if job.get("number", next_up.number) != next_up.number:
        raise InputError("there was another apply or rollback meanwhile; run this again")
    top, marked = journal.load(next_up.number), {}
    for entry in map(journal.load, journal.numbers()):
        stands = entry.status is JournalStatus.APPLIED or entry.unfinished
        mark = journal.tree.read(journal.path(entry.number, MARK))
        if mark and stands and entry.reading.config == top.reading.config:
            marked = {"roll": mark.decode(errors="replace"), "buried": entry.number != top.number}
    report = _attempt(lambda operator: rollback(selection, apply_options, operator), job)
    return {**report, "number": top.number, **marked}
