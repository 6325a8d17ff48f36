"""From the options to advice: what every advising command starts with."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from tuner.advice.advise import advise, check_options
from tuner.model.advice import Advice
from tuner.model.applied import NOTHING_APPLIED, JournalFacts
from tuner.model.move import MOVE_RULE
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
    move = None
    if MOVE_RULE in options.remedies:
        from tuner.move.plan import plan_move

        move = plan_move(subject)
    if not options.instance:
        return subject, advise(subject.facts, options, read_applied(subject), move)
    from tuner.advice.instance import instance_sentence, on_instance

    if move and move.after:
        move = move._replace(after=on_instance(move.after, options.instance))
    advice = advise(on_instance(subject.facts, options.instance), options, move=move)
    return subject, replace(advice, notices=(instance_sentence(options.instance),))
