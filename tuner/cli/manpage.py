"""tuner(1), written from the commands themselves."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator, Sequence

import click

from tuner import __version__
from tuner.cli.options import advice_options, server_only_options
from tuner.cli.output import Exit

_STATUSES = {
    Exit.DONE: "Done.",
    Exit.FOUND: "Only where asked for: `--fail-on` was met, or `--exit-code` found differences.",
    Exit.BAD_INPUT: "Bad usage or input. One line names the cause.",
    Exit.FAILED: "An apply, rollback or verification failed.",
    Exit.INTERNAL: "An internal error, or a rule that crashed.",
    Exit.INTERRUPTED: "Interrupted.",
}
_ENVIRONMENT = {
    "NO_COLOR": "If set and not empty, there is no colour. Nor is there when output is piped.",
    "XDG_CACHE_HOME": "Takes the place of ~/.cache.",
}
_FILES = {
    "/var/lib/tuner": "The journal of `apply`, with the original of every file that it changed.",
    "/var/lib/tuner-recorder": "What the recorder has seen in the last 14 days.",
    "~/.cache/tuner": "Libraries fetched for other Pythons, and the unpacked `tuner.pyz`.",
}
_SHARED = {"ADVICE OPTIONS": advice_options, "SERVER OPTIONS": server_only_options}


def man_page(root: click.Command) -> str:
    return "".join(f"{line}\n" for line in _lines(click.Context(root, info_name="tuner")))


def every_command(ctx: click.Context) -> Iterator[click.Context]:
    """The commands under this one, each followed by its own."""
    group = ctx.command
    if isinstance(group, click.Group):
        for name in group.list_commands(ctx):
            command = group.get_command(ctx, name)
            assert command
            inner = click.Context(command, ctx, name, **command.context_settings)
            yield inner
            yield from every_command(inner)


def _lines(root: click.Context) -> Iterator[str]:
    shared = {
        title: _options(click.command()(decorate(lambda: None)), root)
        for title, decorate in _SHARED.items()
    }
    summary, _, rest = inspect.cleandoc(root.command.help or "").partition("\n\n")
    yield '.\\" Written by `tuner man`.'
    yield f'.TH TUNER 1 "" "tuner {__version__}" "User Commands"'
    yield from (".nh", ".ad l", ".SH NAME")  # A hyphenated option could not be searched for.
    yield f"tuner \\- {_text(summary[0].lower() + summary[1:].rstrip('.'))}"
    yield from (".SH SYNOPSIS", _usage(root), ".SH DESCRIPTION")
    yield from list(_prose(rest))[1:]
    yield from (".SH OPTIONS", *_entries(_options(root.command, root)))
    yield from _entries([("-h, --help", "Show the options and examples, of any command.")])
    yield ".SH COMMANDS"
    for ctx in every_command(root):
        yield from _command(ctx, shared)
    for title, options in shared.items():
        yield from (f".SH {title}", *_entries(options))
    yield from (".SH EXIT STATUS", *_entries([(str(x.value), _STATUSES[x]) for x in Exit]))
    yield from (".PP", _text("`tuner check` alone uses the codes of Nagios."))
    yield from (".SH ENVIRONMENT", *_entries(list(_ENVIRONMENT.items())))
    yield from (".SH FILES", *_entries(list(_FILES.items())))
    yield from (".SH SEE ALSO", ".BR apachectl (8),", ".BR php\\-fpm (8),", ".BR sysctl (8)")


def _command(ctx: click.Context, shared: dict[str, list[tuple[str, str]]]) -> Iterator[str]:
    own = _options(ctx.command, ctx)
    taken = [title for title, options in shared.items() if set(options) <= set(own)]
    own = [option for option in own if not any(option in shared[title] for title in taken)]
    yield from (f".SS {ctx.command_path}", _usage(ctx))
    yield from _prose(inspect.cleandoc(ctx.command.help or ""))
    yield from _entries(own)
    if taken:
        yield from (".PP", _text(f"It also takes the {' and '.join(f'`{x}`' for x in taken)}."))


def _usage(ctx: click.Context) -> str:
    command = ctx.command
    arguments = [x for x in command.params if isinstance(x, click.Argument)]
    words = ["[OPTIONS]"] if len(arguments) < len(command.params) else []
    words += [_argument(argument) for argument in arguments]
    words += ["COMMAND [ARGS]..."] if isinstance(command, click.Group) else []
    return _text(" ".join([f"`{ctx.command_path}`", *words]))


def _argument(argument: click.Argument) -> str:
    name = _value(argument) + ("..." if argument.nargs < 0 else "")
    return argument.metavar or (name if argument.required else f"[{name}]")


def _value(param: click.Parameter) -> str:
    """Not click's own, which changes from one version of click to the next."""
    if isinstance(param.type, click.Choice):
        return "|".join(map(str, param.type.choices))
    name = param.name if isinstance(param, click.Argument) else param.type.name
    return param.metavar or str(name).upper()


def _options(command: click.Command, ctx: click.Context) -> list[tuple[str, str]]:
    found = []
    for option in (x for x in command.params if isinstance(x, click.Option)):
        flags = ", ".join([*sorted(option.opts, key=len), *option.secondary_opts])
        notes = [option.help or ""]
        shows_default = option.show_default or ctx.show_default or option.type.name == "choice"
        if shows_default and type(option.default) in (str, int):
            notes.append(f"Default: {option.default}.")
        notes += ["Required."] * option.required + ["May be repeated."] * option.multiple
        found.append((flags if option.is_flag else f"{flags} {_value(option)}", " ".join(notes)))
    return found


def _entries(entries: Sequence[tuple[str, str]]) -> Iterator[str]:
    for term, meaning in entries:
        yield from (".TP", _text(f"`{term}`"), _text(meaning.strip()))


def _prose(text: str) -> Iterator[str]:
    for paragraph in text.split("\n\n"):
        yield ".PP"
        if paragraph.startswith("\b"):  # click's mark of lines that are not to be filled.
            yield from (".nf", *map(_text, paragraph.splitlines()[1:]), ".fi")
        else:
            yield from map(_text, paragraph.splitlines())


def _text(text: str) -> str:
    """Unescaped, some formatters set these as characters that a shell would not take."""
    escapes = {"\\": "\\e", "-": "\\-", "'": "\\(aq", "~": "\\(ti", "^": "\\(ha"}
    text = re.sub("`([^`]*)`", r"\\fB\1\\fR", text.translate(str.maketrans(escapes)))
    return f"\\&{text}" if text.startswith(".") else text
