from __future__ import annotations

import click

from tuner.cli.output import show


@click.command("schema")
@click.argument("name", type=click.Choice(["report", "snapshot", "profile"]))
def command(name: str) -> None:
    """Print the JSON Schema of `recommend --format json`, a snapshot or a profile.

    \b
    Example:
      tuner schema profile > profile.schema.json
    """
    from tuner.render.data import dumps
    from tuner.workflows.schemas import json_schema

    show(dumps(json_schema(name)))
