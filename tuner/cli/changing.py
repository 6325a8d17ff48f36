"""What `apply` and `rollback` share: their options, their questions and their exit status."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from typing import Any

import click

from tuner.cli.options import Command, directory_option, format_choice
from tuner.cli.output import Exit, show, show_lines, tell
from tuner.model.applying import Outcome, Preview, Result, Wishes
from tuner.model.errors import InputError
from tuner.render.applying import outcome_data, outcome_lines, preview_lines
from tuner.render.plain import printable
from tuner.render.unified import for_a_terminal, unified_diff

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
    verb: str, values: dict[str, Any], workflow: Callable[[Wishes, Terminal], Outcome]
) -> Exit:
    from tuner.render.data import dumps

    terminal = Terminal(values["form"])
    values["activate"] = not values["no_activate"]
    wishes = Wishes(**{x.name: values[x.name] for x in fields(Wishes) if x.name in values})
    try:
        outcome = workflow(wishes, terminal)
    except InputError as error:
        if terminal.form == "json":
            show(dumps(outcome_data(Outcome(Result.REFUSED, error=str(error)), terminal.preview)))
        raise
    lines = outcome_lines(outcome, terminal.preview, verb)
    if terminal.form == "json":
        show(dumps(outcome_data(outcome, terminal.preview)))
    if outcome.error or terminal.form == "json":
        tell(*lines)
    else:
        show_lines(lines)
    return Exit.FAILED if outcome.error else Exit.DONE
