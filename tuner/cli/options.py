"""The options that commands share: which server, and which advice."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

import click

from tuner.cli import tab_completion
from tuner.cli.verbose import verbose_option
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.model.units import parse_size

Command = Callable[..., Any]
Decorator = Callable[[Any], Any]


class Parsed(click.ParamType):  # type: ignore[type-arg]  # Not generic in the click of Python 3.9.
    """A value read by a function that raises ValueError with the cause."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _memory(text: str) -> int:
    if size := parse_size(text):
        return size
    raise ValueError("it must be more than 0")


def _cpus(text: str) -> float:
    if re.fullmatch(r"\s*[0-9]*\.?[0-9]+\s*", text) and 0 < float(text) < math.inf:
        return float(text)
    raise ValueError(f"{text!r} is not a number of CPUs, such as 4 or 0.5")


def _version(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"2\.[0-9]{1,2}(\.[0-9]{1,4})?", text):
        raise ValueError(f"{text!r} is not an Apache 2 version, such as 2.4.62")
    return tuple(map(int, text.split(".")))


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise ValueError(f"{text!r} is not NAME=VALUE")
    return name, value


def _mapping(text: str) -> tuple[str, str]:
    server, _, local = text.partition("=")
    if not local or not re.match(r"/|[A-Za-z]:", server):
        raise ValueError(
            f"{text!r} is not SERVER_PATH=PATH, such as /etc/httpd/conf.d=apache/sites"
        )
    return server, local


def _option_for(metavar: str, complete: tab_completion.Completer) -> Callable[..., Decorator]:
    return functools.partial(click.option, metavar=metavar, shell_complete=complete)


file_option = _option_for("FILE", tab_completion.files)
directory_option = _option_for("DIR", tab_completion.directories)
instance_type_option = _option_for("TYPE", tab_completion.instance_types)
_rule_option = _option_for("RULE", tab_completion.rules)


def format_choice(*forms: str, name: str = "form") -> Decorator:
    """The first is the default."""
    kind = click.Choice(forms)
    return click.option("--format", name, type=kind, default=forms[0], help="How to print it.")


def _many(flag: str, name: str, metavar: str, text: str, **more: Any) -> Decorator:
    return click.option(flag, name, metavar=metavar, multiple=True, help=text, **more)


# Only for commands that install nothing: such a plan does not fit this machine.
instance_option = instance_type_option(
    "--instance", help="Plan for this EC2 type, such as t3.small."
)
profile_option = click.option(
    "--profile",
    metavar="NAME|FILE",
    shell_complete=tab_completion.profiles,
    help="The workload; by default tuner picks.",
)
_SERVER = (
    click.option("--pid", type=click.IntRange(1), metavar="N", help="This running Apache."),
    file_option("--config", help="This configuration file, here or in a checkout."),
    directory_option("--root", help="A copy or mount of another machine's files."),
    _many(
        "--map",
        "mappings",
        "SERVER_PATH=PATH",
        "Where a checkout keeps a file or directory of the server.",
        type=Parsed("map", _mapping),
    ),
    file_option("--snapshot", help="What `tuner probe --output` saved."),
    directory_option("--server-root", help="As httpd's -d."),
    _many("-D", "defines", "NAME", "As httpd's -D."),
    _many("-C", "before", "DIRECTIVE", "As httpd's -C."),
    _many("-c", "after", "DIRECTIVE", "As httpd's -c."),
    _many("--env", "env", "NAME=VALUE", "A variable for httpd.", type=Parsed("env", _variable)),
    click.option(
        "--mpm",
        type=click.Choice(["prefork", "worker", "event", "winnt"], case_sensitive=False),
        help="The MPM, where the files do not say.",
    ),
    click.option(
        "--apache-version",
        "version",
        type=Parsed("X.Y.Z", _version),
        help="The version, where no binary can be asked.",
    ),
    verbose_option,
)
_EVIDENCE = (
    file_option("--recording", help="What `tuner watch --output` saved."),
    file_option(
        "--log", "logs", multiple=True, help="Read this log, not the server's; - is standard input."
    ),
    click.option("--log-format", metavar="FORMAT|NICKNAME", help="The LogFormat of each --log."),
    click.option("--no-logs", is_flag=True, help="Do not read the access and error logs."),
    click.option(
        "--since", metavar="WHEN", help="Logs from then on, not a week's: 2h, 2026-03-01."
    ),
)
_ADVICE = (
    profile_option,
    click.option(
        "--memory",
        "memory_bytes",
        type=Parsed("size", _memory),
        help="Plan for at most this much memory, such as 2G.",
    ),
    click.option("--cpus", type=Parsed("N", _cpus), help="Plan for at most this many CPUs."),
    click.option(
        "--concurrency",
        type=click.IntRange(1, 10_000_000),
        metavar="N",
        help="The expected peak of open connections.",
    ),
    _rule_option("--only", multiple=True, help="Run only this rule."),
    _rule_option("--skip", multiple=True, help="Leave this rule out."),
    click.option("--risky", is_flag=True, help="Also plan changes that can alter a response."),
    _many(
        "--with",
        "remedies",
        "RULE",
        "Also plan this remedy, which changes how a site is served.",
        shell_complete=tab_completion.rules,
    ),
    _many("--site", "sites", "NAME", "Make the remedies for this site only."),
    _many(
        "--move-htaccess",
        "htaccess_dirs",
        "DIR",
        "Move the .htaccess files under DIR, though the application can write them.",
        shell_complete=tab_completion.directories,
    ),
)


def _gathering(
    options: Sequence[Callable[[Command], Command]],
    name: str,
    make: Callable[[dict[str, Any]], Any],
) -> Callable[[Command], Command]:
    """Adds the options, and passes them to the command as one value."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**values: Any) -> Any:
            gathered = make(values)
            return command(**values, **{name: gathered})

        decorated: Command = wrapper
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def _selection(values: dict[str, Any]) -> Selection:
    values["env"], values["mappings"] = dict(values["env"]), dict(values["mappings"])
    # A command without the options for evidence may have these of its own.
    own = () if "no_logs" in values else ("since", "log_format")
    if values.get("logs") and values["no_logs"]:
        raise click.UsageError("--log cannot be combined with --no-logs")
    if not own and values["log_format"] is not None and not values["logs"]:
        raise click.UsageError("--log-format needs --log: the configuration has its logs' formats")
    names = [x.name for x in fields(Selection) if x.name in values and x.name not in own]
    return Selection(**{name: values.pop(name) for name in names})


def _options(values: dict[str, Any]) -> Options:
    for name in ("only", "skip", "remedies", "sites"):
        values[name] = tuple(x.strip() for given in values[name] for x in given.split(","))
    names = [field.name for field in fields(Options) if field.name in values]
    return Options(**{name: values.pop(name) for name in names})


server_options = _gathering((*_SERVER, *_EVIDENCE), "selection", _selection)
# For commands that gather evidence themselves, or use none.
server_only_options = _gathering(_SERVER, "selection", _selection)
advice_options = _gathering(_ADVICE, "options", _options)


def shared_arguments(argv: Sequence[str], own: Sequence[str]) -> list[str]:
    """A command's arguments without its `own` options, each of which takes a value."""
    kept, words = [], iter(argv)
    for word in words:
        if word in own:
            next(words, None)
        elif word.partition("=")[0] not in own:
            kept.append(word)
    return kept
