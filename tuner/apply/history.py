"""The journal, for reading. Quick enough for every command to ask."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tuner.host.base import Host
from tuner.model.applied import NOTHING_APPLIED, JournalFacts
from tuner.model.errors import InputError
from tuner.model.selection import Selection

if TYPE_CHECKING:
    from tuner.apply.model import JournalEntry
    from tuner.apply.storage.journal import Journal
    from tuner.model.advice import Advice
    from tuner.probe.subject import Subject

DIRECTORY = "/var/lib/tuner"
VARIABLE = "TUNER_STATE_DIR"


def open_journal(host: Host, state_dir: str | None = None) -> Journal:
    """The default place is inside a root or a container. A given one is taken as it is."""
    from tuner.apply.storage.journal import Journal
    from tuner.apply.storage.tree import WritableTree

    given = state_dir or os.environ.get(VARIABLE)
    if given:
        return Journal(WritableTree(), os.path.realpath(given))
    return Journal(WritableTree.of(host), host.real_path(DIRECTORY))


def changeable_host(selection: Selection) -> Host:
    if selection.snapshot is not None:
        raise InputError("a snapshot is only a record of a host; run this on the host itself")
    from tuner.probe.hosts import open_host

    host = open_host(selection)
    if host.checkout:
        raise InputError(
            "this is not the main file of a server on this machine;"
            " `tuner diff --patch` gives the changes as a patch",
            selection.config,
        )
    return host


def history(selection: Selection, state_dir: str | None) -> list[JournalEntry]:
    journal = open_journal(changeable_host(selection), state_dir)
    try:
        return [journal.load(number) for number in journal.numbers()]
    except OSError as error:
        remedy = "; run as root" if isinstance(error, PermissionError) else ""
        raise InputError(f"cannot read: {error.strerror}{remedy}", error.filename) from None


def read_applied(subject: Subject, state_dir: str | None = None) -> JournalFacts:
    """What the journal means to the advice on this server."""
    if (
        subject.host is None
        or subject.host.checkout
        or not _may_have_journal(subject.host, state_dir)
    ):
        return NOTHING_APPLIED
    from tuner.apply.afterwards import applied_to

    return applied_to(subject, open_journal(subject.host, state_dir))


def unfinished_notice(host: Host | None, state_dir: str | None = None) -> str | None:
    """A sentence, if an apply or rollback is running or did not end. It never raises."""
    if host is None or not _may_have_journal(host, state_dir):
        return None
    from tuner.apply.model import JournalStatus

    with suppress(OSError, InputError, KeyError):
        journal = open_journal(host, state_dir)
        last = _last(journal)
        if last and last["status"] in (JournalStatus.APPLYING, JournalStatus.RESTORING):
            if journal.is_locked():
                return "An apply or rollback is running, so the files may be changing."
            what = "The rollback of apply" if last["completed"] else "Apply"
            return (
                f"{what} {last['number']} did not finish, so the files may be half changed."
                " `tuner rollback` restores them."
            )
    return None


def with_unfinished_notice(advice: Advice, host: Host | None) -> Advice:
    """For whatever shows advice: it may rest on files that are half changed."""
    notice = unfinished_notice(host)
    return replace(advice, notices=(notice, *advice.notices)) if notice else advice


def _may_have_journal(host: Host, state_dir: str | None) -> bool:
    """Most hosts have none, and need not import what reads one."""
    return bool(state_dir or os.environ.get(VARIABLE)) or host.stat(DIRECTORY) is not None


def _last(journal: Journal) -> dict[str, Any] | None:
    """The entry that was written to last."""

    def written_at(number: int) -> tuple[int, int]:
        found = journal.tree.status(journal.path(number, "entry.json"))
        return found.st_mtime_ns if found else 0, number

    numbers = journal.numbers()
    return journal.document(max(numbers, key=written_at)) if numbers else None
