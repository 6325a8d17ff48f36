"""From the options to advice: what every advising command starts with."""

from __future__ import annotations

from tuner.model.advice import Advice
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.workflows.advise import advise, check_options
from tuner.workflows.subject import Subject, open_subject


def consult(selection: Selection, options: Options) -> tuple[Subject, Advice]:
    check_options(options)
    subject = open_subject(selection)
    return subject, advise(subject.facts, options)
