from __future__ import annotations

import click

from tuner.cli.output import show


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the script that makes Tab complete commands, options and values.

    \b
    Examples:
      tuner completion bash > /etc/bash_completion.d/tuner
      tuner completion zsh > /usr/local/share/zsh/site-functions/_tuner
      tuner completion fish > ~/.config/fish/completions/tuner.fish
    """
    from tuner.resources import data_directory

    show((data_directory("templates") / "completion" / shell).read_text("utf-8"))
