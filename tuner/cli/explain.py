from __future__ import annotations

import click

from tuner.cli import completing
from tuner.cli.options import format_choice
from tuner.cli.output import show
from tuner.cli.verbose import verbose_option


@click.command("explain")
@click.argument("rule", required=False, shell_complete=completing.rules)
@format_choice("text", "markdown")
@verbose_option
def command(rule: str | None, form: str) -> None:
    """Describe one rule in full, or list them all.

    \b
    Example:
      tuner explain mpm-sizing
    """
    from tuner.render import pages
    from tuner.workflows.explain import all_rules, one_rule

    if rule is None:
        show((pages.rule_list if form == "text" else pages.rule_reference)(all_rules()))
    elif form == "text":
        show(pages.rule_page(one_rule(rule)))
    else:
        show(pages.rule_markdown(one_rule(rule)) + "\n")
