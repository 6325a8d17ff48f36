from __future__ import annotations

from typing import Any

import click

from tuner.cli.options import advice_options, file_option, server_options
from tuner.cli.output import show
from tuner.model.options import Options
from tuner.model.selection import Selection


@click.command("balancer")
@click.option(
    "--type",
    "kind",
    type=click.Choice(["apache", "nginx"]),
    default="apache",
    help="The front end's server.",
)
@click.option(
    "--backend", "backends", metavar="HOST:PORT", multiple=True, required=True, help="One each."
)
@click.option("--server-name", metavar="NAME", required=True, help="The site's public name.")
@file_option("--certificate", help="Terminate TLS, and offer HTTP/2.")
@file_option("--key", help="The private key, if it is in a file of its own.")
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="Default: 443 or 80.")
@click.option("--health-path", metavar="PATH", default="/", help="What a healthy backend serves.")
@file_option("--output", help="Write the configuration here.")
@advice_options
@server_options
def command(
    kind: str, output: str | None, options: Options, selection: Selection, **site: Any
) -> None:
    """Generate a front end for several backends like this server.

    Its pools and timeouts agree with this server's plan, so run it on a backend or on a
    backend's snapshot. It contacts no host.

    \b
    Example:
      tuner balancer --snapshot web1.json --server-name example.org \\
        --backend web1 --backend web2 --certificate /etc/ssl/site.pem
    """
    from tuner.export.balancer.config import balancer_config, make_site

    show(balancer_config(kind, make_site(**site), selection, options), output)
