"""The arguments that `verify` and `optimize` share."""

from __future__ import annotations

import re
from collections.abc import Callable

import click

from tuner.cli.options import Command, Parsed, format_choice

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DAY_S = 86_400


def time_in(unit: str, least: float) -> Parsed:
    """A time such as `90s` or `5m`, as a number of `unit`, which a bare number also is."""

    def parse(text: str) -> float:
        found = re.fullmatch(r"\s*([0-9]*\.?[0-9]+)\s*(ms|s|m|h)?\s*", str(text))
        if not found:
            raise ValueError(f"{text!r} is not a time, such as 250ms, 90s or 5m")
        seconds = float(found[1]) * _SECONDS[found[2] or unit]
        if not least * _SECONDS[unit] <= seconds <= _DAY_S:
            raise ValueError(f"it must be between {least:g}{unit} and 24h")
        return round(seconds / _SECONDS[unit], 6)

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
