"""The `tuner` command. Each subcommand is imported only when it is used."""

from __future__ import annotations

import gc
import importlib
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

import click

from tuner import __version__
from tuner.cli.output import Exit, prepare_streams, show_lines, tell
from tuner.cli.verbose import verbose_option
from tuner.model.errors import InputError, suggestion

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Each is the `command` of the module of that name. The help is here so that --help imports none.
GROUPS = {
    "Start here": {
        "recommend": "Show what to change and why, worst first.",
        "diff": "Compare current with recommended, as a table or a patch.",
        "apply": "Install the plan, activate it, and check the result.",
        "rollback": "Undo the last apply.",
    },
    "Look closer": {
        "explain": "Describe one rule, or list them all.",
        "logs": "Summarise access and error logs.",
        "watch": "Show the server live, and record it for advice.",
        "probe": "Show what tuner reads, or save it as a snapshot.",
        "history": "List what was applied.",
        "check": "Report to Nagios or Prometheus.",
    },
    "Test under load": {
        "bench": "Load-test a URL, or compare saved results.",
        "verify": "Run current against recommended on a shadow copy.",
        "optimize": "Search for the best values on a shadow copy.",
    },
    "Images and more machines": {
        "generate": "Write every new or changed file under a directory.",
        "capacity": "Estimate the headroom, and what machine to buy.",
        "balancer": "Generate a front end for several backends.",
        "fleet": "Advise on many hosts, and apply to them in turn.",
    },
    "Set tuner up": {
        "bundle": "Make tuner into one file, for a server with no network.",
        "completion": "Print the completion script for bash, zsh or fish.",
        "man": "Print the man page.",
        "schema": "Print the JSON Schema of a report, snapshot or profile.",
    },
}
COMMANDS = {name: text for group in GROUPS.values() for name, text in group.items()}
# These read one host and end, so they leave no garbage that is worth looking for.
_BRIEF = ("recommend", "diff", "generate", "check", "probe", "explain")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            raise InputError(f"no command is called {cmd_name!r}{suggestion(cmd_name, COMMANDS)}")
        module = importlib.import_module(f"tuner.cli.commands.{cmd_name}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, group in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in group.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        from tuner.cli.tab_completion import starting_with

        options = click.Command.shell_complete(self, ctx, incomplete)
        return [*starting_with(incomplete, COMMANDS.items()), *options]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError as error:  # click would take it for our output's, and say nothing.
            raise RuntimeError("a program or connection closed its end early") from error


@click.group(
    cls=_LazyGroup,
    invoke_without_command=True,
    subcommand_metavar="COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="tuner %(version)s")
@verbose_option
@click.pass_context
def cli(ctx: click.Context) -> None:
    """Tuning advice for Apache, PHP-FPM and the system under them.

    Start with `sudo tuner recommend`. It changes nothing.

    \b
    Examples:
      sudo tuner recommend       # what to change, and why
      sudo tuner diff --patch    # the exact edits
      sudo tuner apply           # install them; `tuner rollback` undoes it
    """
    if ctx.invoked_subcommand is None:
        click.echo(ctx.get_help())


def main() -> NoReturn:
    prepare_streams()
    # A large configuration is a million small objects in no cycle: scanning them costs seconds.
    gc.set_threshold(200_000, 50, 1000)
    if sys.argv[1:] and sys.argv[1] in _BRIEF:
        gc.disable()
    try:
        status = _run() or Exit.DONE
    except InputError as error:
        status = _fail(str(error), Exit.BAD_INPUT)
    except click.ClickException as error:
        status = _fail(" ".join(error.format_message().split()), Exit.BAD_INPUT)
    except (click.Abort, KeyboardInterrupt):
        status = _fail("interrupted", Exit.INTERRUPTED)
    except Exception as error:
        import logging

        logging.getLogger("tuner").debug("internal error", exc_info=True)
        cause = f"{type(error).__name__}: {error}"
        status = _fail(f"internal error ({cause}); -v shows where", Exit.INTERNAL)
    gc.freeze()  # Or Python would free every object one by one on its way out.
    sys.exit(int(status))


def _run() -> Any:
    if question := os.environ.get("_TUNER_COMPLETE"):
        from tuner.cli.tab_completion import answer

        show_lines(answer(cli, question))
        return Exit.DONE
    return cli.main(prog_name="tuner", standalone_mode=False)


def _fail(cause: str, status: Exit) -> Exit:
    from tuner.model.text import printable

    with suppress(InputError):  # Standard error cannot be written, but the status still tells.
        tell(f"tuner: {printable(cause)}")
    return status
