from __future__ import annotations

from typing import Any

import click

from tuner.cli.options import advice_options, file_option, format_choice, server_options
from tuner.cli.output import show, tell
from tuner.model.errors import InputError
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.report import monitoring
from tuner.report.monitoring import NagiosStatus


class _Plugin(click.Command):
    """To Nagios, exit status 2 is CRITICAL: so every failure, bad usage too, ends as UNKNOWN."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.ClickException as error:
            ctx.exit(_unknown(error.format_message()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            return _unknown(str(error), ctx.params["form"])
        except Exception as error:
            return _unknown(f"internal error ({type(error).__name__}: {error})", ctx.params["form"])


def _unknown(cause: str, form: str = "nagios") -> NagiosStatus:
    line = monitoring.nagios_line(NagiosStatus.UNKNOWN, cause)
    if form == "prometheus":
        tell(line)
    else:
        show(line + "\n")
    return NagiosStatus.UNKNOWN


@click.command("check", cls=_Plugin)
@format_choice("nagios", "prometheus")
@file_option("--prometheus", "textfile", help="Also write the metrics here.")
@advice_options
@server_options
def command(
    form: str, textfile: str | None, options: Options, selection: Selection
) -> NagiosStatus:
    """Report to monitoring. Exits 0 OK, 1 warning, 2 critical, 3 unknown.

    \b
    Examples:
      sudo tuner check
      sudo tuner check --prometheus /var/lib/prometheus/node-exporter/tuner.prom
    """
    from tuner.advice.pipeline import probe_and_advise
    from tuner.apply.history import read_applied
    from tuner.cli.output_files import write_metrics

    metrics = monitoring.prometheus_failure()
    try:
        _, advice = probe_and_advise(selection, options, read_applied)
        metrics = monitoring.prometheus_metrics(advice)
    finally:
        if textfile:
            write_metrics(textfile, metrics)
        if form == "prometheus":
            show(metrics)
    if form == "nagios":
        show(monitoring.nagios_report(advice))
    return monitoring.status(advice)
