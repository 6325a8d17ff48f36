"""What a report on copied files must add: how little that shows, and what would show more."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.model.advice import Advice
from tuner.model.apache import State
from tuner.model.unknown import Unknown


def is_partly_checked(advice: Advice) -> bool:
    """Whether rules went unchecked on a copy, which shows only what its lines say."""
    apache = advice.facts.apache
    is_blind = bool(apache.config.incomplete) or advice.diagnosis is None
    is_copy = apache.state is State.COPIED
    return is_copy and is_blind and bool(advice.plan.unchecked) and not advice.options.only


def limited_verdict(advice: Advice) -> str:
    """In place of "nothing to change"."""
    if advice.facts.apache.config.incomplete:
        return (
            "Only partly checked: some of the configuration is missing. tuner found no pressing"
            " fault in the rest, which does not mean that the server is well tuned."
        )
    return (
        "Only partly checked: tuner found no pressing fault, but files alone cannot show"
        " whether the server copes with its traffic."
    )


def what_to_give(advice: Advice) -> Iterator[str]:
    """What would let more rules run. One lack can hide another from "Could not check"."""
    config = advice.facts.apache.config
    if not is_partly_checked(advice):
        return
    if config.incomplete:
        yield (
            "Copy the whole configuration from the server, or from the built image with"
            " `docker cp`. Keep its paths, and give that directory to --root."
        )
    if isinstance(config.mpm, Unknown):
        yield "Name the MPM that `apachectl -V` shows there, as in --mpm event."
    if isinstance(advice.capacity.memory_bytes, Unknown) and config.mpm != "winnt":
        yield "To size the workers, give the server's size, as in --memory 2G --cpus 2."
