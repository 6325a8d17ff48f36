"""The server that a command is about: live, in a copied tree, or in a snapshot."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tuner.host.base import Host
from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.selection import Selection


@dataclass(frozen=True)
class Subject:
    """The server that was read."""

    selection: Selection
    facts: Facts
    host: Host | None  # None for a snapshot.


def open_subject(selection: Selection, *, with_evidence: bool = True) -> Subject:
    """Evidence takes up to a second, so a caller that gives no advice can leave it out."""
    if selection.snapshot is not None:
        if selection.logs:
            raise InputError("--log cannot be added to a snapshot; give it to `tuner probe`")
        if selection.since is not None:
            raise InputError(
                "--since needs the logs themselves: a snapshot holds only their totals"
            )
        if replace(selection, snapshot=None, recording=None, no_logs=False) != Selection():
            raise InputError(
                "--snapshot cannot be combined with other options that choose a server"
            )
        from tuner.formats.snapshot.store import load_snapshot

        host, facts = None, load_snapshot(selection.snapshot)
    else:
        from tuner.probe.gather import gather
        from tuner.probe.hosts import open_host

        host = open_host(selection)
        facts = gather(host, selection)
    if with_evidence:
        from tuner.probe.evidence import gather_evidence

        evidence = gather_evidence(host, facts, selection)
        facts = replace(facts, evidence=evidence).sharing(facts.servers)
    return Subject(selection, facts, host)
