"""What Tab offers. Nothing here reads the host.

The scripts in templates/completion ask by running tuner with no arguments, and with
_TUNER_COMPLETE set to "=" and the words typed so far, one to a line. Installed scripts outlive an
upgrade, so that and the answer's form must stay. click's own scripts mishandle `--option=value`
and commas.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

Completer = Callable[[click.Context, click.Parameter, str], "list[CompletionItem]"]


def answer(root: click.Command, question: str) -> list[str]:
    """The kind of value (file, dir or plain), then each word, a tab and its description."""
    from click.shell_completion import ShellComplete

    *words, typed = question.removeprefix("=").split("\n")
    items = ShellComplete(root, {}, "tuner", "").get_completions(words, typed)
    if items and items[0].type != "plain":
        return [items[0].type]
    return ["plain", *(f"{x.value}\t{' '.join((x.help or '').split())}" for x in items)]


def starting_with(typed: str, choices: Iterable[tuple[str, str]]) -> list[CompletionItem]:
    """Each choice is a word and its description."""
    from click.shell_completion import CompletionItem

    return [CompletionItem(x, help=text or None) for x, text in choices if x.startswith(typed)]


def files(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    return click.Path().shell_complete(ctx, param, typed)


def directories(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    return click.Path(file_okay=False).shell_complete(ctx, param, typed)


def rules(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    from tuner.rules.catalogue import all_rules

    *earlier, _ = typed.split(",") if param.multiple else [typed]
    offered = (x for x in all_rules() if x.is_remedy or param.name != "remedies")
    rest = (rule for rule in offered if rule.id not in earlier)
    return starting_with(typed, ((",".join([*earlier, x.id]), x.summary) for x in rest))


def profiles(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    """The shells offer either words or files, so files come once no name fits."""
    from tuner.advice.profiles import shipped_profile, shipped_profiles

    names = (name for name in shipped_profiles() if name.startswith(typed))
    described = ((name, shipped_profile(name).description) for name in names)
    return starting_with(typed, described) or files(ctx, param, typed)


def instance_types(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    from tuner.advice.ec2 import shipped_types
    from tuner.model.units import counted, format_size

    described = (
        (name, f"{counted(each.vcpus, 'vCPU')}, {format_size(each.memory_bytes)}")
        for name, each in shipped_types().items()
    )
    return starting_with(typed, described)
