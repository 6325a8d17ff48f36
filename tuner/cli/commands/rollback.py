from __future__ import annotations

from typing import Any

import click

from tuner.cli.host_changes import carry_out, changing_options
from tuner.cli.options import server_only_options
from tuner.cli.output import Exit
from tuner.model.selection import Selection


@click.command("rollback")
@click.option("--force", is_flag=True, help="Restore edited files too, keeping a copy of each.")
@click.option(
    "--allow-exposure",
    is_flag=True,
    help="Undo an .htaccess move though the files have changed since, and may deny less.",
)
@changing_options
@server_only_options
def command(selection: Selection, **values: Any) -> Exit:
    """Undo the last apply: its files, byte for byte, and its kernel settings.

    Run it again to undo the one before.

    \b
    Examples:
      sudo tuner rollback
      sudo tuner rollback --yes --allow-restart
    """
    from tuner.apply.rollback import rollback

    return carry_out("rollback", values, lambda *how: rollback(selection, *how))
