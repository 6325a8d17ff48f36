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
    from tuner.formats.schemas import json_schema
    from tuner.report.json_text import dumps

    show(dumps(json_schema(name)))
