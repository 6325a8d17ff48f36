from __future__ import annotations

import click

from tuner.cli.host_changes import format_option, state_option
from tuner.cli.options import server_only_options
from tuner.cli.output import Exit, show, show_lines
from tuner.model.selection import Selection


@click.command("history")
@format_option
@state_option
@server_only_options
def command(form: str, state_dir: str | None, selection: Selection) -> Exit:
    """List what was applied, and what became of it. Changes nothing.

    \b
    Example:
      sudo tuner history
    """
    from tuner.apply.afterwards import review_of
    from tuner.apply.history import history
    from tuner.apply.views.history import history_data, history_lines
    from tuner.report.json_text import dumps

    entries = history(selection, state_dir)
    review = review_of(entries, selection, state_dir)
    if form == "json":
        show(dumps(history_data(entries, review)))
    else:
        show_lines(history_lines(entries, review))
    return Exit.DONE
