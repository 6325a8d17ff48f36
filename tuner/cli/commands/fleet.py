from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

import click

from tuner.apply.model import ApplyOptions
from tuner.cli import tab_completion
from tuner.cli.host_changes import Terminal, changing_options
from tuner.cli.options import Command, advice_options, directory_option, file_option, format_choice
from tuner.cli.output import Exit, show, show_lines, tell
from tuner.cli.verbose import verbose_option
from tuner.fleet.model import FleetReport, HostOutcome, Inventory, Rollout
from tuner.fleet.views import report as views
from tuner.fleet.views.rollout import change_lines, roll_data, roll_text
from tuner.model.errors import InputError
from tuner.model.finding import Severity
from tuner.model.options import Options
from tuner.report.json_text import dumps

_HOSTS = (
    click.option(
        "-i",
        "--inventory",
        "sources",
        metavar="INVENTORY",
        multiple=True,
        shell_complete=tab_completion.files,
        help="As Ansible's.",
    ),
    directory_option("--snapshots", help="Saved snapshots, instead of an inventory."),
    click.option("-l", "--limit", metavar="PATTERN", help="Only these hosts of the inventory."),
    click.option("-b", "--become", is_flag=True, help="Become root on each host."),
    click.option(
        "--forks", type=click.IntRange(1, 1000), metavar="N", help="Hosts to ask at once (20)."
    ),
    verbose_option,
)
_REPORT = (
    format_choice("text", "json", "html"),
    file_option("--output", help="Write the report here."),
    directory_option("--save-snapshots", help="Keep what was collected."),
)
_BATCH = click.option(
    "--batch", type=click.IntRange(1), default=1, metavar="N", help="Hosts to change at once (1)."
)


def _with(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(function: Command) -> Command:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


@click.group("fleet", invoke_without_command=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """Advise on many hosts, and apply to them in turn.

    The hosts need only Python 3.9 or newer. An inventory needs Ansible here.

    \b
    Examples:
      tuner fleet recommend -i hosts.ini --become
      tuner fleet apply -i hosts.ini --become --batch 5
    """
    if ctx.invoked_subcommand is None:
        click.echo(ctx.get_help())


@command.command()
@_with(*_HOSTS, *_REPORT)
@click.option(
    "--fail-on",
    type=click.Choice([severity.value for severity in Severity], case_sensitive=False),
    help="Exit 1 on a finding this severe or worse, or on a host that was not read.",
)
@advice_options
def recommend(fail_on: str | None, options: Options, **values: Any) -> Exit:
    """Show findings by rule, and hosts that differ from their group.

    \b
    Examples:
      tuner fleet recommend -i hosts.ini --become
      tuner fleet recommend --snapshots saved/ --format html --output fleet.html
    """
    report = _report(values, options, views.text_report)
    ranks = (noted.severity.rank for host in report.hosts for noted in host.findings)
    met = bool(fail_on) and any(rank <= Severity(fail_on).rank for rank in ranks)
    return _status(report, asked=bool(fail_on), met=met)


@command.command()
@_with(*_HOSTS, *_REPORT)
@click.option("--exit-code", is_flag=True, help="Exit 1 on a change, or a host that was not read.")
@advice_options
def diff(exit_code: bool, options: Options, **values: Any) -> Exit:
    """Show each planned change, with its hosts.

    \b
    Example:
      tuner fleet diff -i hosts.ini --become --limit web
    """
    report = _report(values, options, views.diff_report)
    return _status(report, asked=exit_code, met=any(host.edits for host in report.hosts))


@command.command()
@_with(*_HOSTS, _BATCH, changing_options, advice_options)
def apply(batch: int, options: Options, **values: Any) -> Exit:
    """Show the changes, ask, and apply them a batch at a time.

    It stops at the first failure, and that host is rolled back.

    \b
    Example:
      tuner fleet apply -i hosts.ini --become --batch 5
    """
    from tuner.fleet.rolling import apply_to_fleet

    console = _Console(values["form"])
    roll = apply_to_fleet(_inventory(values), options, _wishes(values), batch, console)
    return console.finish(roll, "apply")


@command.command()
@click.argument("hosts", nargs=-1)
@click.option("--force", is_flag=True, help="Restore edited files too, keeping a copy of each.")
@click.option(
    "--allow-exposure",
    is_flag=True,
    help="Undo an .htaccess move though the files have changed since, and may deny less.",
)
@_with(*_HOSTS, _BATCH, changing_options)
def rollback(hosts: tuple[str, ...], batch: int, **values: Any) -> Exit:
    """Undo the last fleet apply, on the hosts that it changed.

    With HOSTS, undo the last apply on each of them, whoever made it.

    \b
    Example:
      tuner fleet rollback -i hosts.ini --become
    """
    from tuner.fleet.rolling import roll_back_fleet

    console = _Console(values["form"])
    roll = roll_back_fleet(_inventory(values), hosts, _wishes(values), batch, console)
    return console.finish(roll, "rollback")


class _Console:
    def __init__(self, form: str) -> None:
        terminal = Terminal(form)
        self.say, self.confirm = terminal.say, terminal.confirm
        self._form, self._shown = form, False

    def show(self, turns: Sequence[HostOutcome]) -> None:
        self._shown = True
        if self._form == "text":
            show_lines(change_lines(turns))
        else:
            tell(*change_lines(turns))

    def finish(self, roll: Rollout, verb: str) -> Exit:
        text = roll_text(roll, verb, with_changes=not self._shown)
        show(dumps(roll_data(roll)) if self._form == "json" else text)
        return Exit.FAILED if roll.failed else Exit.DONE


def _inventory(values: dict[str, Any]) -> Inventory:
    if values["snapshots"] is not None:
        raise InputError("a snapshot is only a record of a host; give -i INVENTORY alone")
    if not values["sources"]:
        raise InputError("say which hosts: -i INVENTORY, or --snapshots DIR for a report")
    if values["limit"] is not None and not values["limit"].strip():
        raise InputError("--limit is empty, which would mean every host")
    forks = values["forks"] or Inventory.forks
    return Inventory(values["sources"], values["limit"], values["become"], forks)


def _wishes(values: dict[str, Any]) -> ApplyOptions:
    given = {x.name: values[x.name] for x in fields(ApplyOptions) if x.name in values}
    return ApplyOptions(**given, activate=not values["no_activate"])


def _report(
    values: dict[str, Any], options: Options, as_text: Callable[[FleetReport], str]
) -> FleetReport:
    from tuner.fleet.advise import report_on_inventory, report_on_snapshots

    if values["snapshots"] is None:
        say = Terminal("text").say
        report = report_on_inventory(_inventory(values), options, values["save_snapshots"], say)
    elif any(values[x] for x in ("sources", "limit", "become", "forks", "save_snapshots")):
        raise InputError("--snapshots cannot be combined with -i or its options")
    else:
        report = report_on_snapshots(values["snapshots"], options)
    if values["form"] == "json":
        show(dumps(views.json_report(report)), values["output"])
    else:
        as_page = views.html_report if values["form"] == "html" else as_text
        show(as_page(report), values["output"])
    return report


def _status(report: FleetReport, *, asked: bool, met: bool) -> Exit:
    if any(x.bug for x in report.skipped) or any(x.crashed for x in report.hosts):
        return Exit.INTERNAL
    if not report.hosts:
        raise InputError("no host could be read")
    unread = not all(each.harmless for each in report.skipped)
    return Exit.FOUND if asked and (met or unread) else Exit.DONE
