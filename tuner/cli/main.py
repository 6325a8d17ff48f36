"""The `tuner` command. Each subcommand is imported only when it is used."""

from __future__ import annotations

import gc
import importlib
import sys
from typing import NoReturn

import click

from tuner import __version__
from tuner.cli.output import Exit, prepare_streams, tell
from tuner.model.errors import InputError, suggestion

# Each is the `command` of the module of that name. The help is here so that --help imports none.
COMMANDS = {
    "recommend": "Show what to change and why, worst first.",
    "diff": "Compare current with recommended, as a table or a patch.",
    "generate": "Write every new or changed file under a directory.",
    "apply": "Install the plan, activate it, and check the result.",
    "rollback": "Undo the last apply.",
    "history": "List what was applied.",
    "logs": "Summarise access and error logs.",
    "watch": "Show the server live, and record it for advice.",
    "bench": "Load-test a URL, or compare saved results.",
    "verify": "Run current against recommended on a shadow copy.",
    "optimize": "Search for the best values on a shadow copy.",
    "capacity": "Estimate the headroom, and what machine to buy.",
    "balancer": "Generate a front end for several backends.",
    "fleet": "Advise on many hosts, and apply to them in turn.",
    "bundle": "Make tuner into one file, for a server with no network.",
    "check": "Report to Nagios or Prometheus.",
    "probe": "Show what tuner reads, or save it as a snapshot.",
    "explain": "Describe one rule, or list them all.",
}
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
        command: click.Command = importlib.import_module(f"tuner.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(
    cls=_LazyGroup,
    invoke_without_command=True,
    subcommand_metavar="COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="tuner %(version)s")
@click.pass_context
def cli(ctx: click.Context) -> None:
    """Tuning advice for Apache, PHP-FPM and the system under them.

    Start with `sudo tuner recommend`. It changes nothing.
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
        status = cli.main(prog_name="tuner", standalone_mode=False) or Exit.DONE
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


def _fail(cause: str, status: Exit) -> Exit:
    from tuner.render.plain import printable

    tell(f"tuner: {printable(cause)}")
    return status
