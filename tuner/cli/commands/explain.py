from __future__ import annotations

import click

from tuner.cli import tab_completion
from tuner.cli.options import format_choice
from tuner.cli.output import show
from tuner.cli.verbose import verbose_option


@click.command("explain")
@click.argument("rule", required=False, shell_complete=tab_completion.rules)
@format_choice("text", "markdown")
@verbose_option
def command(rule: str | None, form: str) -> None:
    """Describe one rule in full, or list them all.

    \b
    Example:
      tuner explain mpm-sizing
    """
    from tuner.report import rule_pages
    from tuner.rules.catalogue import all_rules, one_rule

    if rule is None:
        show((rule_pages.rule_list if form == "text" else rule_pages.rule_reference)(all_rules()))
    elif form == "text":
        show(rule_pages.rule_page(one_rule(rule)))
    else:
        show(rule_pages.rule_markdown(one_rule(rule)) + "\n")
