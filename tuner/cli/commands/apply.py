from __future__ import annotations

from typing import Any

import click

from tuner.cli.host_changes import carry_out, changing_options
from tuner.cli.options import advice_options, file_option, server_options
from tuner.cli.output import Exit
from tuner.model.options import Options
from tuner.model.selection import Selection


@click.command("apply")
@file_option("--plan", help="Install what `tuner generate` saved, exactly.")
@changing_options
@advice_options
@server_options
def command(plan: str | None, options: Options, selection: Selection, **values: Any) -> Exit:
    """Show the plan, ask, install it, activate it, and check the result.

    If the server does not answer as before, the change is rolled back.

    \b
    Examples:
      sudo tuner apply
      sudo tuner apply --yes --allow-restart --only mpm-sizing
      sudo tuner apply --plan tuned/plan.json
    """
    from tuner.apply.install import apply

    return carry_out("apply", values, lambda *how: apply(selection, options, plan, *how))
