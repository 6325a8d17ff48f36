"""What `apply` and `rollback` share: their options, their questions and their exit status."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from typing import Any

import click

from tuner.apply.model import ApplyOptions, ApplyOutcome, ApplyResult, Preview
from tuner.apply.views.outcome import outcome_data, outcome_lines, preview_lines
from tuner.cli.options import Command, directory_option, format_choice
from tuner.cli.output import Exit, show, show_lines, tell
from tuner.model.errors import InputError
from tuner.model.text import printable
from tuner.patch.unified import unified_diff
from tuner.report.diff import for_a_terminal

format_option = format_choice("text", "json")
state_option = directory_option("--state-dir", help="The journal's place, if not /var/lib/tuner.")
_OPTIONS = (
    click.option("-y", "--yes", is_flag=True, help="Do not ask."),
    click.option("--dry-run", is_flag=True, help="Show and test, but change nothing."),
    click.option("--allow-restart", is_flag=True, help="Allow a stop and start: a short outage."),
    click.option("--no-activate", is_flag=True, help="Only write the files."),
    click.option(
        "--check-url",
        "urls",
        metavar="URL",
        multiple=True,
        help="Also request this of Apache, before and after.",
    ),
    state_option,
    format_option,
)


def changing_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


class Terminal:
    def __init__(self, form: str) -> None:
        self.form = form
        self.preview = Preview((), ())

    def show(self, preview: Preview) -> None:
        self.preview = preview
        diff, lines = for_a_terminal(unified_diff(preview.files)), list(preview_lines(preview))
        if self.form == "text":
            show(diff)
            show_lines(lines)
        elif _is_attended():
            tell(*diff.splitlines(), *lines)

    def say(self, text: str) -> None:
        with suppress(InputError, OSError):
            tell(printable(text))

    def confirm(self, question: str) -> bool | None:
        return click.confirm(question, err=True) if _is_attended(self.form) else None


def _is_attended(form: str = "json") -> bool:
    """Whether someone can see the diff and answer. With JSON, the diff is on standard error."""
    shown = sys.stdout if form == "text" else sys.stderr
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr, shown))


def carry_out(
    verb: str, values: dict[str, Any], workflow: Callable[[ApplyOptions, Terminal], ApplyOutcome]
) -> Exit:
    from tuner.report.json_text import dumps

    terminal = Terminal(values["form"])
    values["activate"] = not values["no_activate"]
    apply_options = ApplyOptions(
        **{x.name: values[x.name] for x in fields(ApplyOptions) if x.name in values}
    )
    try:
        outcome = workflow(apply_options, terminal)
    except InputError as error:
        if terminal.form == "json":
            show(
                dumps(
                    outcome_data(
                        ApplyOutcome(ApplyResult.REFUSED, error=str(error)), terminal.preview
                    )
                )
            )
        raise
    lines = outcome_lines(outcome, terminal.preview, verb)
    if terminal.form == "json":
        show(dumps(outcome_data(outcome, terminal.preview)))
    if outcome.error or terminal.form == "json":
        tell(*lines)
    else:
        show_lines(lines)
    return Exit.FAILED if outcome.error else Exit.DONE
