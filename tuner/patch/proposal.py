"""Advice together with its files, and the steps that activate them."""

from __future__ import annotations

from dataclasses import dataclass

from tuner.advice.pipeline import probe_and_advise
from tuner.model.advice import Advice
from tuner.model.options import Options
from tuner.model.patch import Patch
from tuner.model.plan import Step
from tuner.model.selection import Selection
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
    patch = proven_patch(subject, advice)
    return Proposal(subject, advice, patch, activation_steps(patch.decisions, subject.facts))
