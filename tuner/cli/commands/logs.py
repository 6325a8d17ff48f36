from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from tuner.cli import tab_completion
from tuner.cli.options import format_choice, server_only_options
from tuner.cli.output import show
from tuner.cli.progress import progress_bar
from tuner.model.selection import Selection
from tuner.model.units import MIB, format_size

_QUICK_BYTES = 16 * MIB  # Read in under a second, which needs no progress bar.


@click.command("logs")
@click.argument("files", nargs=-1, metavar="[FILE]...", shell_complete=tab_completion.files)
@format_choice("text", "json")
@click.option("--log-format", metavar="FORMAT|NICKNAME", help="The LogFormat of the FILEs.")
@click.option("--since", metavar="WHEN", help="Skip what is older: 2h, 7d or 2026-03-01.")
@server_only_options
def command(
    files: tuple[str, ...],
    form: str,
    log_format: str | None,
    since: str | None,
    selection: Selection,
) -> None:
    """Summarise traffic, and the limits that were hit. Changes nothing.

    Reads every log that the configuration names, rotated ones too, or else the FILEs: access
    logs, error logs and PHP-FPM's, plain or gzipped. `-` is standard input.

    \b
    Examples:
      sudo tuner logs --since 7d
      tuner logs access.log --log-format '%h %l %u %t "%r" %>s %b %D'
      docker logs web 2>&1 | tuner logs -
    """
    from tuner.probe.logs.summary import summarise_logs
    from tuner.report.logs import logs_json, logs_text

    logs, zone, facts = summarise_logs(selection, files, log_format, since, _progress)
    show(logs_json(logs, facts) if form == "json" else logs_text(logs, zone, facts))


@contextmanager
def _progress(total_bytes: int) -> Iterator[Callable[[int], None]]:
    if 0 < total_bytes < _QUICK_BYTES:
        yield lambda size_bytes: None
        return
    read_bytes = 0

    def advance(size_bytes: int) -> None:
        nonlocal read_bytes
        read_bytes += size_bytes
        # Standard input has no size.
        update(read_bytes / total_bytes if total_bytes else 0, f"{format_size(read_bytes)} of logs")

    with progress_bar() as update:
        yield advance
