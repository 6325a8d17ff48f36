from __future__ import annotations

import click

from tuner.cli.options import file_option
from tuner.cli.output import tell
from tuner.cli.verbose import verbose_option


@click.command("bundle")
@file_option("--output", default="tuner.pyz", show_default=True, help="Where to write it.")
@click.option(
    "--for",
    "targets",
    metavar="PYTHON",
    multiple=True,
    help="Such as 3.9, 3.12-aarch64 or 3.12-musl; by default this machine's.",
)
@verbose_option
def command(output: str, targets: tuple[str, ...]) -> None:
    """Make tuner into one file, for a server with Python and no network.

    For a Python other than this one, its libraries are fetched once, with pip.

    \b
    Examples:
      tuner bundle
      tuner bundle --for 3.9 --for 3.11 --for 3.12-aarch64
    """
    from tuner.fleet.bundle.write import write_bundle
    from tuner.model.text import wrap

    abis = write_bundle(output, targets)
    tell(*wrap(f"Saved {output}, for {', '.join(abis)}. Run it with python3."))
