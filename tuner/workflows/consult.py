"""From the options to advice: what every advising command starts with."""

from __future__ import annotations

import os
from dataclasses import replace

from tuner.model.advice import Advice
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.workflows.advise import advise, check_options
from tuner.workflows.history import unfinished_notice
from tuner.workflows.subject import Subject, open_subject


def consult(selection: Selection, options: Options) -> tuple[Subject, Advice]:
    check_options(options)
    if selection.snapshot is None:
        selection = replace(selection, thorough=options.risky)
    # Like --config, these are paths on the server: inside the root, where there is one.
    here = os.getcwd() if selection.root is None and options.htaccess_dirs else "/"
    directories = (os.path.normpath(os.path.join(here, x)) for x in options.htaccess_dirs)
    options = replace(options, htaccess_dirs=tuple(directories))
    subject = open_subject(selection)
    facts, notices = subject.facts, [unfinished_notice(subject.host)]
    if options.instance:
        from tuner.workflows.instance import instance_sentence, on_instance

        facts = on_instance(facts, options.instance)
        notices.append(instance_sentence(options.instance))
    return subject, replace(advise(facts, options), notices=tuple(filter(None, notices)))
