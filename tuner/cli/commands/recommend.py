from __future__ import annotations

import os
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from tuner.cli.options import (
    advice_options,
    file_option,
    format_choice,
    instance_option,
    server_options,
    shared_arguments,
)
from tuner.cli.output import Exit, show
from tuner.model.errors import RemedyError
from tuner.model.finding import Severity
from tuner.model.options import Options
from tuner.model.selection import Selection

if TYPE_CHECKING:
    from tuner.model.advice import Advice
    from tuner.probe.subject import Subject


@click.command("recommend")
@format_choice("text", "json", "markdown", "html", "sarif")
@file_option("--output", help="Write the report here.")
@click.option(
    "--all", "in_full", is_flag=True, help="Show every finding in full, the minor ones too."
)
@click.option(
    "--fail-on",
    type=click.Choice([severity.value for severity in Severity], case_sensitive=False),
    help="Exit 1 on a finding this severe, or worse.",
)
@instance_option
@advice_options
@server_options
def command(
    form: str,
    output: str | None,
    in_full: bool,
    fail_on: str | None,
    options: Options,
    selection: Selection,
) -> Exit:
    """Show what to change and why, worst first. Changes nothing.

    \b
    Examples:
      sudo tuner recommend
      tuner recommend --concurrency 500 --format json
      tuner recommend --root /mnt/web1 --memory 2G --cpus 2
      tuner recommend --config conf/httpd.conf --format sarif
      docker logs web 2>&1 | sudo tuner recommend --log -
    """
    from tuner.advice.pipeline import probe_and_advise
    from tuner.apply.history import read_applied, with_unfinished_notice

    subject, advice = probe_and_advise(selection, options, read_applied)
    advice = with_unfinished_notice(advice, subject.host)
    advice = _with_commands_as_typed(advice)
    show(_report(form, subject, advice, in_full=in_full), output)
    if advice.plan.crashed:
        return Exit.INTERNAL
    met = fail_on and any(x.severity.rank <= Severity(fail_on).rank for x in advice.plan.items)
    return Exit.FOUND if met else Exit.DONE


def _report(form: str, subject: Subject, advice: Advice, *, in_full: bool) -> str:
    if form == "json":
        from tuner.report.json_report import report_json

        return report_json(advice)
    if form == "sarif":
        from tuner.probe.checkout.file_names import namer
        from tuner.report.sarif import sarif_report

        return sarif_report(advice, namer(subject))
    if form == "markdown":
        from tuner.report.markdown import markdown_report

        return markdown_report(advice, _next_command(advice))
    if form == "html":
        from tuner.model.patch import Patch
        from tuner.patch.proposal import proposal_for
        from tuner.report.html.report import html_report

        try:
            proposal = proposal_for(subject, advice)
        except RemedyError as error:
            advice = replace(advice, notices=(*advice.notices, f"No files are shown: {error}."))
            return html_report(advice, Patch(), ())
        return html_report(advice, proposal.patch, proposal.steps)
    from tuner.report.text import text_report

    return text_report(advice, _next_command(advice), in_full=in_full)


def _as_typed() -> tuple[str, list[str]]:
    """The program, which a launcher may name, and the options that the next command needs too."""
    program = os.environ.get("TUNER_COMMAND", "tuner")
    shared = shared_arguments(sys.argv[2:], ("--format", "--output", "--fail-on"))
    return program, [word for word in shared if word != "--all"]


def _with_commands_as_typed(advice: Advice) -> Advice:
    """A remedy's command must reach the server that this one did."""
    program, shared = _as_typed()
    items = tuple(
        replace(x, command=(program, *x.command[1:], *shared)) if x.command else x
        for x in advice.plan.items
    )
    return replace(advice, plan=replace(advice.plan, items=items))


def _next_command(advice: Advice) -> list[str]:
    program, shared = _as_typed()
    plan = advice.plan
    for each in plan.refused:
        return [program, "explain", each.rule]
    if any("run as root" in each.reason for each in plan.unchecked):
        return ["sudo", program, "recommend", *shared]
    if plan.decisions:
        return [program, "diff", "--patch", *shared]
    if any(item.decisions and item.severity is not Severity.INFO for item in plan.items):
        return [program, "diff", "--patch", "--risky", *shared]
    for item in (x for x in plan.items if not x.is_minor):
        is_ready = item.command and item.is_possible
        return list(item.command) if is_ready else [program, "explain", item.rule.id]
    return []
