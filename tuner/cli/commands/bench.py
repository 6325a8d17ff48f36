from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import click

from tuner.bench.model import BenchReport, BenchResult, Sweep
from tuner.cli import tab_completion
from tuner.cli.options import Parsed, file_option, format_choice, instance_type_option
from tuner.cli.output import show, tell
from tuner.cli.progress import progress_bar
from tuner.cli.verbose import verbose_option
from tuner.model.bench import Load
from tuner.model.errors import InputError
from tuner.model.units import parse_duration

MAX_CONCURRENCY = 60_000  # One address has no more ports to connect from.
MAX_SECONDS = 3600
SHORTEST_TRIAL_S = 0.3


def _levels(text: str) -> tuple[int, ...]:
    words = text.replace(",", " ").split()
    if words and all(
        re.fullmatch("[0-9]{1,5}", x) and 0 < int(x) <= MAX_CONCURRENCY for x in words
    ):
        return tuple(map(int, words))
    raise ValueError(f"{text!r} is not a list such as 1,8,64 of up to {MAX_CONCURRENCY} clients")


def _seconds(text: str) -> float:
    if SHORTEST_TRIAL_S <= (seconds := parse_duration(text, "s")) <= MAX_SECONDS:
        return seconds
    raise ValueError(f"{text!r} is not a time from {SHORTEST_TRIAL_S}s to 60m, such as 5 or 2m")


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise ValueError("a header looks like 'Accept-Encoding: gzip'")
    return name.strip(), value.strip()


_TIME = Parsed("time", _seconds)
_TIME_OR_NONE = Parsed("time", lambda text: _seconds(text) if parse_duration(text, "s") else 0)


@click.command("bench", context_settings={"show_default": True})
@click.argument(
    "sources", nargs=-1, required=True, metavar="URL|FILE...", shell_complete=tab_completion.files
)
@click.option(
    "-c",
    "--concurrency",
    type=Parsed("N,N", _levels),
    default="1,4,16,64,256",
    help="The numbers of clients to try.",
)
@click.option("-d", "--duration", type=_TIME, default="3s", help="Of each trial.")
@click.option(
    "--trials", type=click.IntRange(1, 100), metavar="N", default=3, help="At each concurrency."
)
@click.option("--warm-up", type=_TIME_OR_NONE, default="1s", help="Before each trial; 0 for none.")
@click.option("--timeout", type=_TIME, default="30s", help="A slower answer is a failure.")
@click.option(
    "-H",
    "--header",
    "headers",
    type=Parsed("header", _header),
    multiple=True,
    help="Such as 'Host: example.org'.",
)
@click.option("--keep-alive/--no-keep-alive", default=True, help="Reuse connections.")
@click.option("--http2", is_flag=True, help="Speak HTTP/2, with h2load.")
@click.option(
    "--generator",
    type=click.Choice(["wrk", "h2load", "ab"]),
    help="By default, the first that is installed.",
)
@click.option("--address", metavar="IP", help="Connect here, whatever the URL's host is.")
@click.option("--i-own-the-target", is_flag=True, help="Allow load on another machine.")
@click.option("--label", metavar="TEXT", help="The result's name in comparisons.")
@instance_type_option("--instance", help="The server's instance type, such as t3.small.")
@file_option("--save", help="Keep the result, to compare or rank later.")
@format_choice("text", "json", "html")
@file_option("-o", "--output", help="Write the report here.")
@verbose_option
def command(
    sources: tuple[str, ...],
    label: str | None,
    instance: str | None,
    save: str | None,
    form: str,
    output: str | None,
    **how: Any,
) -> None:
    """Load-test a URL on this machine, or compare saved results.

    A FILE is what --save wrote, or the output of ab, wrk, wrk2, h2load or YCSB.

    \b
    Examples:
      sudo tuner bench http://localhost/ --label before --save before.json
      sudo tuner bench http://localhost/ before.json
      tuner bench ab-before.txt ab-after.txt
    """
    from tuner.bench import measure as bench

    urls = tuple(source for source in sources if "://" in source)
    files = [source for source in sources if source not in urls]
    results = bench.read_results(files, alone=len(sources) == 1 and not save)
    if not urls and results[1:] and (save or label or instance):
        raise InputError(f"--save, --label and --instance are for one result, not {len(results)}")
    for path in filter(None, (save, output)):
        bench.check_writable(path)
    if urls:
        results.append(_measure(urls, how))
    newest = results[-1]
    machine = replace(newest.machine, instance_type=instance or newest.machine.instance_type)
    results[-1] = replace(newest, label=label or newest.label, machine=machine)
    try:
        if save:
            bench.save(results[-1], save)
            tell(f"Saved {click.format_filename(save)}")
    finally:
        show(_render(bench.report_on(results), form), output)


def _measure(urls: tuple[str, ...], how: dict[str, Any]) -> BenchResult:
    from tuner.bench.measure import measure

    sweep = Sweep(how["concurrency"], how["trials"], how["warm_up"])
    load = Load(
        urls,
        concurrency=max(sweep.concurrencies),
        duration_s=how["duration"],
        keep_alive=how["keep_alive"],
        headers=how["headers"],
        http_version="2" if how["http2"] else "1.1",
        timeout_s=how["timeout"],
        address=how["address"],
        remote_allowed=how["i_own_the_target"],
    )
    with progress_bar() as update:
        return measure(load, sweep, how["generator"], update)


def _render(report: BenchReport, form: str) -> str:
    if form == "html":
        from tuner.bench.views.html import bench_page

        return bench_page(report)
    from tuner.bench.views.text import bench_json, bench_text

    return bench_json(report) if form == "json" else bench_text(report)
