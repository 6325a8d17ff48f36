"""What has become of the journal's entries: for the advice, and for `history`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tuner.advice.advise import advise
from tuner.advice.plan_results import plan_results
from tuner.apply.drift import drifts
from tuner.apply.history import open_journal
from tuner.apply.model import JournalEntry, JournalReview, JournalStatus
from tuner.apply.storage.journal import Journal
from tuner.model.applied import AppliedPlan, JournalFacts
from tuner.model.errors import InputError
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.model.unknown import Unknown
from tuner.probe.subject import Subject, open_subject


def applied_to(subject: Subject, journal: Journal) -> JournalFacts:
    """A journal that cannot be read stops no advice."""
    try:
        entries = [journal.load(number) for number in journal.numbers()]
        own = [entry for entry in entries if _is_about(entry, subject)]
        found = (x for _, x in drifts(entries, own, journal, subject))
        return JournalFacts(_plans(own), tuple(dict.fromkeys(found)))
    except (OSError, InputError) as error:
        return JournalFacts(drifts=(_unreadable(error, journal),))


def review_of(
    entries: Sequence[JournalEntry], selection: Selection, state_dir: str | None
) -> JournalReview:
    """Reads each server that an apply still stands on."""
    review = JournalReview()
    standing = [entry for entry in entries if entry.status is JournalStatus.APPLIED]
    for config, newest in {entry.reading.config: entry for entry in standing}.items():
        try:
            _review(review, entries, _server_of(newest, selection), state_dir)
        except (OSError, InputError) as error:
            numbers = (x.number for x in standing if x.reading.config == config)
            review.unchecked.update(dict.fromkeys(numbers, str(error)))
    return review


def _review(
    review: JournalReview, entries: Sequence[JournalEntry], subject: Subject, state_dir: str | None
) -> None:
    assert subject.host
    own = [entry for entry in entries if _is_about(entry, subject)]
    for number, found in drifts(entries, own, open_journal(subject.host, state_dir), subject):
        if isinstance(found, Unknown):
            review.unchecked.setdefault(number, str(found))
        elif found not in review.drifts.setdefault(number, []):
            review.drifts[number].append(found)
    advice = advise(subject.facts, Options(only=("drift",)))
    review.results.update({result.number: result for result in plan_results(_plans(own), advice)})


def _server_of(entry: JournalEntry, selection: Selection) -> Subject:
    """The one that `recommend` would read; else the entry's, with the options that it had."""
    try:
        subject = open_subject(selection)
        if _is_about(entry, subject):
            return subject
    except InputError:
        pass  # There may be no server in the usual places.
    return open_subject(replace(selection, **vars(entry.reading)))


def _is_about(entry: JournalEntry, subject: Subject) -> bool:
    assert subject.host
    main_file = subject.facts.apache.config.main_file
    return subject.host.real_path(entry.reading.config) == subject.host.real_path(main_file)


def _plans(entries: Sequence[JournalEntry]) -> tuple[AppliedPlan, ...]:
    return tuple(
        AppliedPlan(x.number, x.started_at, x.expectation, x.status is JournalStatus.APPLIED)
        for x in entries
        if x.expectation
    )


def _unreadable(error: OSError | InputError, journal: Journal) -> Unknown:
    if isinstance(error, InputError):
        return Unknown(str(error))
    reason = f"cannot read {journal.shown(journal.directory)}: {error.strerror}"
    return Unknown(reason, "run as root") if isinstance(error, PermissionError) else Unknown(reason)
