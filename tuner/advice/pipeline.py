"""From the options to advice: what every advising command starts with."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from tuner.advice.advise import advise, check_options
from tuner.model.advice import Advice
from tuner.model.apache import State
from tuner.model.applied import NOTHING_APPLIED, JournalFacts
from tuner.model.move import MOVE_RULE, Move
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.probe.subject import Subject, open_subject


def probe_and_advise(
    selection: Selection,
    options: Options,
    read_applied: Callable[[Subject], JournalFacts] = lambda _: NOTHING_APPLIED,
) -> tuple[Subject, Advice]:
    check_options(options)
    if selection.snapshot is None:
        selection = replace(selection, thorough=options.is_thorough)
    # Like --config, these are paths on the server: inside the root, where there is one.
    here = os.getcwd() if selection.root is None and options.htaccess_dirs else "/"
    directories = (os.path.normpath(os.path.join(here, x)) for x in options.htaccess_dirs)
    options = replace(options, htaccess_dirs=tuple(directories))
    subject = open_subject(selection)
    move = _move(subject) if MOVE_RULE in options.remedies else None
    advice = _advice(subject, options, read_applied, move)
    # A copy is offered the move on its files alone, so those must allow it.
    if not move and subject.facts.apache.state is State.COPIED and _offers_the_move(advice):
        trial = _move(subject)
        if trial and trial.obstacles:
            advice = replace(_advice(subject, options, read_applied, trial), move=None)
    return subject, advice


def _move(subject: Subject) -> Move | None:
    from tuner.move.plan import plan_move

    return plan_move(subject)


def _offers_the_move(advice: Advice) -> bool:
    return any(x.rule.id == MOVE_RULE and not x.finding.obstacle for x in advice.plan.items)


def _advice(
    subject: Subject,
    options: Options,
    read_applied: Callable[[Subject], JournalFacts],
    move: Move | None,
) -> Advice:
    if not options.instance:
        return advise(subject.facts, options, read_applied(subject), move)
    from tuner.advice.instance import instance_sentence, on_instance

    if move and move.after:
        move = move._replace(after=on_instance(move.after, options.instance))
    advice = advise(on_instance(subject.facts, options.instance), options, move=move)
    return replace(advice, notices=(instance_sentence(options.instance),))
