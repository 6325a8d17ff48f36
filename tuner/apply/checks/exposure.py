"""Stops a rollback that could serve what the copies of .htaccess files deny."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace

from tuner.apply.model import ApplyError, ApplyOptions, JournalEntry
from tuner.host.base import Host
from tuner.host.overlay import OverlayHost
from tuner.model.errors import InputError
from tuner.model.patch import FileChange
from tuner.model.selection import Selection
from tuner.probe.gather import gather
from tuner.rules.htaccess.blocks import NEW_COPY
from tuner.rules.htaccess.overrides import NAMES
from tuner.rules.htaccess.undoing import exposures

SHOWN_CAUSES = 5


def refuse_exposure(
    host: Host,
    selection: Selection,
    entry: JournalEntry,
    changes: Sequence[FileChange],
    apply_options: ApplyOptions,
) -> None:
    """It needs nothing from the journal but the files, so it holds for an entry of any age."""
    moved = any(effect.name in NAMES or effect.value == NEW_COPY for effect in entry.effects)
    if apply_options.allow_exposure or not moved:
        return
    selection = replace(selection, **asdict(entry.reading), thorough=True, no_logs=True)
    try:
        applied = gather(OverlayHost(host, {x.path: x.after for x in changes}), selection)
        restored = gather(OverlayHost(host, {x.path: x.undone for x in changes}), selection)
        causes = exposures(applied, restored, completed=entry.completed)
    except InputError as error:
        causes = [f"its .htaccess files cannot be checked: {error}"]
    if causes:
        more = f"; and {len(causes) - SHOWN_CAUSES} more" if causes[SHOWN_CAUSES:] else ""
        raise ApplyError(
            f"undoing apply {entry.number} could serve files that are denied now:"
            f" {'; '.join(causes[:SHOWN_CAUSES])}{more}. Put the .htaccess files back as they were"
            " copied, or review them and run `tuner rollback --allow-exposure`"
        )
