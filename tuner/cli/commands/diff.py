from __future__ import annotations

import sys

import click

from tuner.cli.options import advice_options, instance_option, server_options
from tuner.cli.output import Exit, show, show_bytes, show_lines, tell
from tuner.model.options import Options
from tuner.model.selection import Selection


@click.command("diff")
@click.option("--patch", is_flag=True, help="A unified diff, for `patch -p1` at the root.")
@click.option("--exit-code", is_flag=True, help="Exit 1 if there is anything to change.")
@instance_option
@advice_options
@server_options
def command(patch: bool, exit_code: bool, options: Options, selection: Selection) -> Exit:
    """Compare current with recommended. Changes nothing.

    \b
    Examples:
      sudo tuner diff
      sudo tuner diff --patch > tuner.patch
    """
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
        diff = unified_diff(proposal.patch.files)
        if sys.stdout.isatty():
            show(for_a_terminal(diff))
        else:
            show_bytes(diff)
        tell(*([] if plan.decisions else [nothing_to_change(plan)]), *notes)
    if plan.crashed:
        return Exit.INTERNAL
    return Exit.FOUND if exit_code and plan.decisions else Exit.DONE
