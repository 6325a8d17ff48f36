"""Advice together with its files, and the steps that activate them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tuner.advice.pipeline import probe_and_advise
from tuner.model.advice import Advice
from tuner.model.options import Options
from tuner.model.patch import FileChange, Patch
from tuner.model.plan import Step
from tuner.model.selection import Selection
from tuner.model.unknown import known
from tuner.patch.proof import proven_patch
from tuner.probe.subject import Subject
from tuner.subsystems.activation import activation_steps


@dataclass(frozen=True)
class Proposal:
    subject: Subject
    advice: Advice
    patch: Patch
    steps: tuple[Step, ...]


def propose(selection: Selection, options: Options) -> Proposal:
    return proposal_for(*probe_and_advise(selection, options))


def proposal_for(subject: Subject, advice: Advice) -> Proposal:
    patch = _with_its_copy_line(subject, proven_patch(subject, advice))
    image = subject.host and subject.host.image
    if image and image.is_built and patch.files:
        notes = (*patch.notes, "Once the files are in place, build the image and run it anew.")
        return Proposal(subject, advice, replace(patch, notes=notes), ())
    return Proposal(subject, advice, patch, activation_steps(patch.decisions, subject.facts))


def _with_its_copy_line(subject: Subject, patch: Patch) -> Patch:
    """A new file in an image's repository does nothing until the Dockerfile installs it."""
    new = subject.facts.checkout and subject.facts.checkout.addition
    if not (new and subject.host and any(file.path == new.local for file in patch.files)):
        return patch
    before = known(subject.host.read_bytes(new.dockerfile)) or b""
    end = b"\r\n" if b"\r\n" in before else b"\n"
    after = before + end * (not before.endswith(b"\n")) + new.line.encode() + end
    return replace(patch, files=(*patch.files, FileChange(new.dockerfile, before, after)))
