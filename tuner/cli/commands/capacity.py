from __future__ import annotations

import re
from typing import Any

import click

from tuner.cli import tab_completion
from tuner.cli.options import (
    Parsed,
    file_option,
    format_choice,
    instance_type_option,
    profile_option,
    server_options,
)
from tuner.cli.output import show
from tuner.model.errors import InputError
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.model.units import parse_duration, parse_size


def _seconds(text: str) -> float:
    if seconds := parse_duration(text):
        return seconds
    raise ValueError("it must be more than 0")


def _amount(text: str) -> float:
    if not re.fullmatch(r"\s*[0-9]{0,9}\.?[0-9]{1,9}\s*", text) or not float(text):
        raise ValueError(f"{text!r} is not a number above 0, such as 200 or 0.5")
    return float(text)


def _size(text: str) -> int:
    size_bytes = parse_size(text)
    if not size_bytes:
        raise ValueError(f"{text!r} is not a size above 0")
    return size_bytes


_TIME, _AMOUNT, _SIZE = Parsed("time", _seconds), Parsed("N", _amount), Parsed("size", _size)


@click.command("capacity")
@click.argument(
    "results", nargs=-1, metavar="[[TYPE=]RESULT]...", shell_complete=tab_completion.files
)
@click.option("--rate", "rate_per_s", type=_AMOUNT, help="The target, in requests a second.")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 10_000_000),
    metavar="N",
    help="The target, in open connections.",
)
@file_option("--bench", help="Take a request's cost from this saved result.")
@click.option("--cpu-per-request", "cpu_s", type=_TIME, help="State it instead, such as 20ms.")
@click.option("--response-time", "response_s", type=_TIME, help="The mean, such as 150ms.")
@click.option("--worker-size", "worker_bytes", type=_SIZE, help="A busy worker, such as 40M.")
@instance_type_option("--current-type", help="This host's, where it does not show it.")
@click.option("--arch", type=click.Choice(["amd64", "arm64"]), help="Offer only these types.")
@click.option("--max-machines", type=click.IntRange(1), metavar="N", help="Offer no more.")
@click.option("--region", metavar="NAME", help="Whose prices to use. Default: us-east-1.")
@file_option("--prices", help="Your own price table, as CSV.")
@format_choice("text", "json")
@profile_option
@click.option("--memory", type=_SIZE, help="Find the headroom in at most this much memory.")
@click.option("--cpus", type=_AMOUNT, help="Find the headroom on at most this many CPUs.")
@server_options
def command(
    results: tuple[str, ...],
    region: str | None,
    prices: str | None,
    form: str,
    profile: str | None,
    memory: int | None,
    cpus: float | None,
    concurrency: int | None,
    selection: Selection,
    **asked: Any,
) -> None:
    """Estimate the headroom, and the cheapest EC2 machines for a target.

    Given several results of `tuner bench`, rank their machines by performance for the money.

    \b
    Examples:
      sudo tuner capacity --rate 200
      tuner capacity --rate 200 --cpu-per-request 20ms --prices ours.csv
      tuner capacity t2.small=small.json t3.large=large.json
    """
    from tuner.capacity.inputs import forecast, ranking
    from tuner.capacity.model import CapacityOptions
    from tuner.capacity.prices.table import load_prices
    from tuner.capacity.views import data as capacity_data
    from tuner.capacity.views import text as capacity_text
    from tuner.report.json_text import dumps

    table, question = load_prices(prices, region), CapacityOptions(**asked)
    options = Options(profile, memory, cpus, concurrency)
    if not results:
        found = forecast(selection, options, question, table)
        text, data = capacity_text.forecast_text(found), capacity_data.forecast_data(found)
    elif (selection, options, question) == (Selection(), Options(), CapacityOptions()):
        ranked = ranking(results, table)
        text, data = capacity_text.ranking_text(ranked), capacity_data.ranking_data(ranked)
    else:
        raise InputError("a ranking takes only --region, --prices and --format")
    show(dumps(data) if form == "json" else text)
