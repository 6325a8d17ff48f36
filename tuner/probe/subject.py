"""The server that a command is about: live, in a copied tree, or in a snapshot."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Optional

from tuner.host.base import Host
from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.selection import Selection
from tuner.model.unknown import Fact, Unknown


@dataclass(frozen=True)
class Subject:
    selection: Selection
    facts: Facts
    host: Host | None  # None for a snapshot.

    def real_path(self, path: str) -> str:
        if self.host is None:
            return path
        return self.host.real_path(dict(self.facts.apache.config.flattened_links).get(path, path))

    def read_bytes(self, path: str) -> Fact[Optional[bytes]]:
        if self.host:
            return self.host.read_bytes(path)
        if path in self._files_on_the_host():
            return Unknown(f"editing {path} needs the host, since a snapshot is redacted")
        return None

    def _files_on_the_host(self) -> set[str]:
        facts = self.facts
        files = {"/etc/fstab", *facts.apache.config.files, *facts.sysctls.files}
        files.update(path for fpm in facts.fpms for path in fpm.files)
        files.update(facts.apache.unit.files if facts.apache.unit else ())
        source = facts.apache.open_files
        return files if isinstance(source, Unknown) else {*files, source.file or ""}


def open_subject(selection: Selection, *, with_evidence: bool = True) -> Subject:
    """Evidence takes up to a second, so a caller that gives no advice can leave it out."""
    if selection.snapshot is not None:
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
