"""The same plan, for an image and its runtime."""

from __future__ import annotations

from dataclasses import replace

from tuner.export.container.snippets import container_snippets
from tuner.export.container.split import for_the_image, for_the_runtime
from tuner.model.advice import Advice
from tuner.patch.proof import proven_patch
from tuner.patch.proposal import Proposal
from tuner.probe.subject import Subject


def container_proposal(subject: Subject, advice: Advice) -> Proposal:
    """It has no steps: a container takes it all when it is next created."""
    image = replace(advice, plan=for_the_image(advice.plan))
    patch = proven_patch(subject, image)
    if checkout := subject.facts.checkout:
        files = tuple(replace(x, path=checkout.on_the_server(x.path)) for x in patch.files)
        patch = replace(patch, files=files)
    snippets = container_snippets(patch, for_the_runtime(advice))
    return Proposal(subject, advice, replace(patch, snippets=snippets), ())
