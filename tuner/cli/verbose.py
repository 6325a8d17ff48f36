"""The `-v` option. It stands apart from the others so that `tuner --help` imports little."""

from __future__ import annotations

import click


def _trace(ctx: click.Context, param: click.Parameter, verbose: bool) -> None:
    if verbose and not ctx.resilient_parsing:
        from tuner.cli.tracing import start_tracing

        start_tracing()


verbose_option = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_trace,
    help="List every file read and command run.",
)
