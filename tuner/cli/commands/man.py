from __future__ import annotations

import click

from tuner.cli.output import show


@click.command("man")
@click.pass_context
def command(ctx: click.Context) -> None:
    """Print the man page, for an installation that did not bring it.

    \b
    Examples:
      tuner man | man -l -
      tuner man > /usr/local/share/man/man1/tuner.1
    """
    from tuner.cli.manpage import man_page

    show(man_page(ctx.find_root().command))
