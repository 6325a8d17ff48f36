from __future__ import annotations

import os

import click

from tuner.cli.options import advice_options, instance_option, server_options
from tuner.cli.output import Exit, show_lines, tell
from tuner.model.options import Options
from tuner.model.selection import Selection


@click.command("generate")
@click.option("--out", required=True, metavar="DIR", help="Where to write the files.")
@instance_option
@advice_options
@server_options
def command(out: str, options: Options, selection: Selection) -> Exit:
    """Write every new or changed file, whole, at its path under DIR.

    \b
    Example:
      sudo tuner generate --out tuned
    """
    from tuner.render.changes import follow_up
    from tuner.render.plain import printable
    from tuner.workflows.generate import write_files
    from tuner.workflows.patching import propose

    proposal = propose(selection, options)
    plan = proposal.advice.plan
    show_lines(printable(os.path.join(out, name)) for name in write_files(proposal, out))
    notes = follow_up(plan, proposal.patch, proposal.steps)
    tell(*([] if plan.decisions else ["Nothing to change."]), *notes)
    return Exit.INTERNAL if plan.crashed else Exit.DONE
