"""The arguments that `verify` and `optimize` share."""

from __future__ import annotations

from collections.abc import Callable

import click

from tuner.cli.options import Command, Parsed, format_choice
from tuner.model.units import SECONDS_IN, parse_duration


def time_in(unit: str, least: float) -> Parsed:
    """A time such as `90s` or `5m`, as a number of `unit`, which a bare number also is."""

    def parse(text: str) -> float:
        seconds = parse_duration(text, unit)
        if not least * SECONDS_IN[unit] <= seconds <= SECONDS_IN["d"]:
            raise ValueError(f"it must be between {least:g}{unit} and 24h")
        return round(seconds / SECONDS_IN[unit], 6)

    return Parsed("time", parse)


def shadow_options(command: Command) -> Command:
    options: tuple[Callable[[Command], Command], ...] = (
        format_choice("text", "json", name="style"),
        click.option(
            "--allow-backends",
            is_flag=True,
            help="Let requests reach PHP, CGI and proxied backends, and so the real database.",
        ),
        click.argument("urls", nargs=-1, metavar="[URL|PATH]..."),
    )
    for option in options:
        command = option(command)
    return command
