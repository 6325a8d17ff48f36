from __future__ import annotations

import os

import click

from tuner.cli.options import advice_options, directory_option, instance_option, server_options
from tuner.cli.output import Exit, show_lines, tell
from tuner.model.options import Options
from tuner.model.selection import Selection


@click.command("generate")
@directory_option("--out", required=True, help="Where to write the files.")
@click.option(
    "--target",
    type=click.Choice(["host", "container", "ansible"]),
    default="host",
    help="Files for this host, for an image and its runtime, or as an Ansible role.",
)
@instance_option
@advice_options
@server_options
def command(out: str, target: str, options: Options, selection: Selection) -> Exit:
    """Write every new or changed file, whole, at its path under DIR.

    \b
    Examples:
      sudo tuner generate --out tuned
      tuner generate --out tuned --target container --memory 1G
    """
    from tuner.apply.history import with_unfinished_notice
    from tuner.export.generate import generate
    from tuner.model.text import printable, wrap
    from tuner.report.changes import follow_up, nothing_to_change

    proposal, written = generate(selection, options, target, out)
    plan = proposal.advice.plan
    show_lines(printable(os.path.join(out, name)) for name in written)
    notices = with_unfinished_notice(proposal.advice, proposal.subject.host).notices
    tell(*(line for notice in notices for line in wrap(notice)))
    notes = follow_up(plan, proposal.patch, proposal.steps if target == "host" else ())
    tell(*([] if plan.decisions else [nothing_to_change(plan)]), *notes)
    return Exit.INTERNAL if plan.crashed else Exit.DONE
