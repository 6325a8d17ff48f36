"""Proves that each edit takes effect, by reading the patched files again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Optional

from tuner.host.base import DirectoryEntry, Host
from tuner.host.overlay import OverlayHost
from tuner.model.advice import Advice
from tuner.model.change import Added, Target
from tuner.model.errors import InputError, RemedyError
from tuner.model.finding import Unchecked
from tuner.model.patch import Patch
from tuner.model.plan import Decision, Effect, Plan
from tuner.model.setting import Setting
from tuner.model.unknown import Fact, known
from tuner.patch.files import GOES_WITH, make_patch
from tuner.probe.subject import Subject
from tuner.subsystems.base import CurrentFiles, SnapshotFiles
from tuner.subsystems.registry import subsystem, subsystems


def proven_patch(subject: Subject, advice: Advice) -> Patch:
    """Reads the host again with the new files laid over it, and drops what would not win."""
    move = advice.move
    if not (move and move.after and subject.host):
        return _proven(subject, advice)
    host = OverlayHost(subject.host, {file.path: file.after for file in move.files})
    patch = _proven(Subject(subject.selection, move.after, host), advice)
    files = {file.path: file for file in move.files}
    for file in patch.files:
        files[file.path] = replace(files.get(file.path, file), after=file.after)
    return replace(patch, files=tuple(files[path] for path in sorted(files)), notes=move.notes)


def _proven(subject: Subject, advice: Advice) -> Patch:
    refused: dict[Target, str] = {}
    while True:
        patch = make_patch(advice.plan, subject.facts, _files_of(subject), refused)
        losers = dict(_losers(subject, patch))
        if not losers:
            _refuse_half_a_remedy(subject, advice.plan, patch)
            return patch
        refused.update(losers)


def _refuse_half_a_remedy(subject: Subject, plan: Plan, patch: Patch) -> None:
    """Whoever names a remedy gets it whole, or no plan at all."""
    causes = list(plan.refused)
    # From a snapshot nothing is installed, and the report says which edits need the host.
    failed = {x.decision.target: x.reason for x in patch.by_hand if subject.host}
    causes += sorted(
        (
            Unchecked(item.rule.id, f"{x.target.name}: {failed[x.target]}")
            for item in plan.items
            if item.planned and item.rule.is_remedy
            for x in item.decisions
            if x.target in failed and not x.change.by_hand
        ),
        key=lambda cause: GOES_WITH in cause.reason,
    )
    reasons: dict[str, str] = {}  # Of every remedy, since one may only be waiting for another.
    for rule_id, reason in causes:
        reasons.setdefault(rule_id, f"{rule_id} cannot be made: {reason}")
    if reasons:
        raise RemedyError("; ".join(reasons.values()))


def _losers(subject: Subject, patch: Patch) -> Iterator[tuple[Target, str]]:
    if subject.host is None or not patch.files:
        return
    from tuner.probe.gather import gather

    overlay = OverlayHost(subject.host, {file.path: file.after for file in patch.files})
    try:
        after = gather(overlay, subject.selection)
    except InputError as error:
        yield from ((x.target, f"the edit would break a file: {error}") for x in patch.decisions)
        return
    for each in dict.fromkeys(subsystem(x.target.kind) for x in patch.decisions):
        if causes := set(each.faults(after)) - set(each.faults(subject.facts)):
            reason = f"the edited files would be refused: {max(causes)}"
            yield from ((x.target, reason) for x in patch.decisions if x.target.kind == each.kind)
    for decision in patch.decisions:
        if not _wins_by_its_place(decision):
            setting = subsystem(decision.target.kind).read_back(Effect.of(decision), after, overlay)
            if not _holds(setting, decision.value or "", overlay):
                yield decision.target, f"{setting.origin or 'another line'} would override it"


def _holds(setting: Setting, value: str, host: Host) -> bool:
    """A setting has its variables expanded, so a value with one is sought in the winning line."""
    if "${" in value and (origin := setting.origin):
        lines = (known(host.read_text(origin.file)) or "").split("\n")
        return value in "".join(lines[origin.line - 1 : origin.last_line or origin.line])
    return value in (known(setting.value), known(setting.effective))


def _wins_by_its_place(decision: Decision) -> bool:
    """A removed line has no value to read, and new lines go last in their section."""
    change = decision.change
    return decision.value is None or isinstance(change.constraint, Added) or bool(change.section)


def _files_of(subject: Subject) -> CurrentFiles:
    if subject.host:
        return _LinkedFiles(subject.host, dict(subject.facts.apache.config.flattened_links))
    inputs = (x.inputs(subject.facts, is_changed=True) for x in subsystems().values())
    return SnapshotFiles(frozenset(chain(("/etc/fstab",), *inputs)))


@dataclass(frozen=True)
class _LinkedFiles:
    """A host's files, with the links that a copy of it has lost."""

    host: Host
    lost_links: Mapping[str, str]

    def real_path(self, path: str) -> str:
        return self.host.real_path(self.lost_links.get(path, path))

    def read_bytes(self, path: str) -> Fact[Optional[bytes]]:
        return self.host.read_bytes(path)

    def list_dir(self, path: str) -> Fact[Optional[tuple[DirectoryEntry, ...]]]:
        return self.host.list_dir(path)
