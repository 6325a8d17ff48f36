"""Reads the recorder's store as one recording."""

from __future__ import annotations

import time
from dataclasses import replace

from tuner.diagnosis.floods import joined_around_floods
from tuner.host.base import Host
from tuner.model.errors import InputError
from tuner.model.evidence import RECORDER_STORE, Evidence, Recording
from tuner.model.facts import Facts
from tuner.model.units import counted
from tuner.model.unknown import Unknown, known


def with_recorded_days(host: Host, facts: Facts, evidence: Evidence, since: float) -> Evidence:
    if known(host.stat(RECORDER_STORE)) is None:
        return evidence
    from tuner.probe.activity.sampler import host_identity

    parts, unread = read_store(host, RECORDER_STORE, host_identity(host, facts), time.time())
    parts = [x for x in parts if x.timeline[-1].at + x.timeline[-1].length_s >= since]
    incidents = evidence.logs.incidents if evidence.logs else ()
    recording = joined_around_floods(parts, incidents) if parts else None
    return replace(evidence, recording=recording, unread=(*evidence.unread, *unread))


def read_store(
    host: Host, directory: str, server: str, now: float
) -> tuple[list[Recording], tuple[Unknown, ...]]:
    """What is sound of this server's last 14 days, and one line on the rest."""
    entries = host.list_dir(directory)
    if isinstance(entries, Unknown):
        return [], (entries,)
    from tuner.formats.recording import KEPT_S, STORE_PART, load_recording, part_origin

    wanted = sorted(
        (origin[0], f"{directory}/{entry.name}")
        for entry in entries or ()
        if (origin := part_origin(entry.name)) and origin[1] == server
        if now - KEPT_S <= origin[0] <= now
    )
    parts, faults = [], []
    for _, path in wanted:
        try:
            parts.append(load_recording(path, STORE_PART))
        except InputError as error:
            if host.stat(path) is not None:  # Else the recorder has just removed it.
                faults.append(str(error))
    parts = [part for part in parts if part.timeline]
    if not faults:
        return parts, ()
    reason = f"left out {len(faults)} of the recorder's {counted(len(wanted), 'file')}: {faults[0]}"
    return parts, (Unknown(reason),)
