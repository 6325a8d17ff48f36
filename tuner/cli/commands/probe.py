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
    from tuner.formats.snapshot.store import dump_snapshot, write_snapshot
    from tuner.model.text import printable
    from tuner.probe.subject import open_subject
    from tuner.report.inventory import inventory

    facts = open_subject(selection).facts
    if output and output != "-":
        write_snapshot(facts, output)
        tell(f"Saved a snapshot in {printable(output)}, for `tuner recommend --snapshot`.")
    else:
        show(dump_snapshot(facts) if form == "json" or output else inventory(facts))
