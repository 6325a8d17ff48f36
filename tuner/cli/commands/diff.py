from __future__ import annotations

import sys

import click

from tuner.cli.options import (
    advice_options,
    file_option,
    format_choice,
    instance_option,
    server_options,
)
from tuner.cli.output import Exit, show, show_bytes, show_lines, tell
from tuner.model.errors import InputError
from tuner.model.options import Options
from tuner.model.selection import Selection


@click.command("diff")
@click.option("--patch", is_flag=True, help="A unified diff, for `patch -p1` at the root.")
@click.option("--exit-code", is_flag=True, help="Exit 1 if anything differs.")
@file_option("--against", help="Show what has changed since this snapshot instead.")
@format_choice("text", "json")
@instance_option
@advice_options
@server_options
def command(
    patch: bool,
    exit_code: bool,
    against: str | None,
    form: str,
    options: Options,
    selection: Selection,
) -> Exit:
    """Compare current with recommended, or with a snapshot. Changes nothing.

    \b
    Examples:
      sudo tuner diff
      sudo tuner diff --patch > tuner.patch
      tuner diff --snapshot new.json --against old.json
    """
    if against is not None:
        if patch or options.instance:
            raise InputError("--against cannot be combined with --patch or --instance")
        return _compare(against, form, options, selection, exit_code=exit_code)
    if form == "json":
        raise InputError("--format json needs --against; `recommend --format json` has the plan")
    from tuner.apply.history import with_unfinished_notice
    from tuner.model.text import wrap
    from tuner.patch.proposal import propose
    from tuner.patch.unified import unified_diff
    from tuner.report.changes import change_table, follow_up, nothing_to_change
    from tuner.report.diff import for_a_terminal

    proposal = propose(selection, options)
    plan = proposal.advice.plan
    notices = with_unfinished_notice(proposal.advice, proposal.subject.host).notices
    tell(*(line for notice in notices for line in wrap(notice)))
    notes = list(follow_up(plan, proposal.patch, proposal.steps))
    if not patch:
        show_lines([*change_table(plan), *([""] if notes else []), *notes])
    else:
        diff = unified_diff(proposal.patch.files, checkout=proposal.advice.facts.checkout)
        if sys.stdout.isatty():
            show(for_a_terminal(diff))
        else:
            show_bytes(diff)
        tell(*([] if plan.decisions else [nothing_to_change(plan)]), *notes)
    if plan.crashed:
        return Exit.INTERNAL
    return Exit.FOUND if exit_code and plan.decisions else Exit.DONE


def _compare(
    against: str, form: str, options: Options, selection: Selection, *, exit_code: bool
) -> Exit:
    from tuner.advice.advise import advise, check_options
    from tuner.advice.comparison import differences
    from tuner.formats.snapshot.redact import Redactor
    from tuner.probe.subject import open_subject
    from tuner.report.comparison import comparison_data, comparison_lines
    from tuner.report.json_text import dumps

    check_options(options)
    old = open_subject(Selection(snapshot=against, no_logs=selection.no_logs)).facts
    subject = open_subject(selection)
    # What a snapshot leaves out must not count as a difference.
    new = Redactor(subject.facts).facts if subject.host else subject.facts
    before, after = advise(old, options), advise(new, options)
    found = differences(before, after)
    if form == "json":
        show(dumps(comparison_data(found, old, new)))
    else:
        show_lines(comparison_lines(found, old, new))
    if crashed := (*before.plan.crashed, *after.plan.crashed):
        tell(f"tuner: rule {crashed[0].rule} failed: {crashed[0].reason}")
        return Exit.INTERNAL
    return Exit.FOUND if exit_code and found else Exit.DONE
