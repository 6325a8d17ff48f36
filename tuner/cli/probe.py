from __future__ import annotations

import click

from tuner.cli.options import file_option, format_choice, server_options
from tuner.cli.output import show, tell
from tuner.model.selection import Selection


@click.command("probe")
@format_choice("text", "json")
@file_option("--output", help="Save a redacted snapshot here, for --snapshot.")
@server_options
def command(form: str, output: str | None, selection: Selection) -> None:
    """Show what tuner reads on this host. Changes nothing, and uses no network.

    \b
    Examples:
      sudo tuner probe
      sudo tuner probe --output host.json
    """
    from tuner.render.inventory import inventory
    from tuner.render.plain import printable
    from tuner.workflows.probing import inventory_json, write_snapshot
    from tuner.workflows.subject import open_subject

    facts = open_subject(selection).facts
    if output and output != "-":
        write_snapshot(facts, output)
        tell(f"Saved a snapshot in {printable(output)}, for `tuner recommend --snapshot`.")
    else:
        show(inventory_json(facts) if form == "json" or output else inventory(facts))
