"""From a proposal to what is installed or saved, and whether the host still is as it was."""

from __future__ import annotations

import hashlib
import posixpath
from collections.abc import Iterator, Sequence

from tuner.apply.model import OmittedChange, PendingInstall
from tuner.host.base import Host
from tuner.host.overlay import found_at
from tuner.model.facts import Facts
from tuner.model.move import Move
from tuner.model.plan import Effect
from tuner.model.unknown import Unknown, known
from tuner.patch.proposal import Proposal
from tuner.report.changes import left_out
from tuner.rules.htaccess.blocks import NEW_COPY
from tuner.rules.htaccess.overrides import NAMES as OVERRIDE_NAMES
from tuner.subsystems.registry import subsystems


def pending_install(proposal: Proposal) -> PendingInstall:
    subject, plan, patch = proposal.subject, proposal.advice.plan, proposal.patch
    carried = {decision.target for decision in patch.decisions}
    items = [x for x in plan.items if x.planned and any(d.target in carried for d in x.decisions)]
    risky = (x for x in items if x.finding.risky and not x.rule.is_remedy)
    effects = tuple(map(Effect.of, patch.decisions))
    return PendingInstall(
        main_file=subject.facts.apache.config.main_file,
        files=patch.files,
        effects=effects,
        inputs=fingerprints(subject.host, subject.facts, effects) if subject.host else None,
        rules=tuple(sorted({item.rule.id for item in items})),
        risky=tuple(sorted({item.rule.id for item in risky})),
        estimates=tuple(dict.fromkeys(x.finding.title for x in items if x.finding.estimate)),
        by_hand=tuple(OmittedChange(Effect.of(x.decision), x.reason) for x in patch.by_hand),
        move=move_digest(proposal.advice.move),
        left_out=tuple(left_out(plan, patch)),
        remedies=tuple(sorted({x.rule.id for x in items if x.rule.is_remedy})),
    )


def move_digest(move: Move | None) -> str:
    if not (move and move.files):
        return ""
    made = [(x.path, x.before, x.after) for x in move.files], [x.target for x in move.changes]
    return hashlib.sha256(repr(made).encode()).hexdigest()


def fingerprints(host: Host, facts: Facts, effects: Sequence[Effect]) -> dict[str, str]:
    def digest(path: str) -> str:
        data = host.read_bytes(path)
        return hashlib.sha256(data).hexdigest() if isinstance(data, bytes) else ""

    digests = {path: digest(path) for path in _inputs(facts, effects)}
    for path, obstacle in _access_inputs(facts, effects):
        digests[path] = digest(path) + obstacle
    return dict(sorted(digests.items()))


def stale_files(pending: PendingInstall, host: Host, inputs: dict[str, str]) -> list[str]:
    """The files that were edited, added or removed since the plan was made."""
    planned = pending.inputs or {}
    stale = {path for path in {*planned, *inputs} if planned.get(path) != inputs.get(path)}
    for file in pending.files:
        resolved = posixpath.dirname(file.path) if file.is_link else file.path
        if host.real_path(resolved) != resolved or found_at(host, file) != file.before:
            stale.add(file.path)
    return sorted({host.real_path(path) for path in stale})


def _inputs(facts: Facts, effects: Sequence[Effect]) -> Iterator[str]:
    kinds = {effect.kind for effect in effects}
    for each in subsystems().values():
        yield from each.inputs(facts, is_changed=each.kind in kinds)


def _access_inputs(facts: Facts, effects: Sequence[Effect]) -> Iterator[tuple[str, str]]:
    """A move rests on each file's text, and on all else that would have stopped it."""
    scans = known(facts.access_scans) or ()
    files = [file for scan in scans for file in scan.files]
    names = {*OVERRIDE_NAMES, *(posixpath.basename(file.path) for file in files)}
    if not any(effect.name in names or effect.value == NEW_COPY for effect in effects):
        return
    yield from ((x.root, "cannot move") for x in scans if x.incomplete or x.closed)
    for file in files:
        stays = file.private or isinstance(file.directives, Unknown)
        yield file.path, " cannot move" if stays else ""
