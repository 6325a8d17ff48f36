"""Reads the recorder's store as one recording."""

from __future__ import annotations

import time
from dataclasses import replace

from tuner.diagnosis.recorder import joined
from tuner.formats.recording import KEPT_S, STORE, STORE_PART, load_recording, part_origin
from tuner.host.base import Host
from tuner.model.errors import InputError
from tuner.model.evidence import Evidence, Recording
from tuner.model.facts import Facts
from tuner.model.units import counted
from tuner.model.unknown import Unknown, known


def with_recorded_days(host: Host, facts: Facts, evidence: Evidence) -> Evidence:
    if known(host.stat(STORE)) is None:
        return evidence
    from tuner.probe.activity.sampler import host_identity

    recording, unread = read_store(host, STORE, host_identity(host, facts), time.time())
    return replace(evidence, recording=recording, unread=(*evidence.unread, *unread))


def read_store(
    host: Host, directory: str, server: str, now: float
) -> tuple[Recording | None, tuple[Unknown, ...]]:
    """What is sound of this server's last 14 days, and one line on the rest."""
    entries = host.list_dir(directory)
    if isinstance(entries, Unknown):
        return None, (entries,)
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
    recording = joined(parts) if parts else None
    if not faults:
        return recording, ()
    reason = f"left out {len(faults)} of the recorder's {counted(len(wanted), 'file')}: {faults[0]}"
    return recording, (Unknown(reason),)
