"""The same plan, for an image and its runtime."""

from __future__ import annotations

from dataclasses import replace

from tuner.model.advice import Advice
from tuner.plan.container import for_the_image, for_the_runtime
from tuner.render.container import container_snippets
from tuner.workflows.patching import Proposal, proven_patch
from tuner.workflows.subject import Subject


def container_proposal(subject: Subject, advice: Advice) -> Proposal:
    """It has no steps: a container takes it all when it is next created."""
    image = replace(advice, plan=for_the_image(advice.plan))
    patch = proven_patch(subject, image)
    snippets = container_snippets(patch, for_the_runtime(advice))
    return Proposal(subject, advice, replace(patch, snippets=snippets), ())
