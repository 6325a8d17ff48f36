"""The rules' own pages: for `tuner explain`, and as the reference in the manual."""

from __future__ import annotations

from collections.abc import Iterable

from tuner.model.finding import RuleInfo
from tuner.model.text import wrap
from tuner.report.colour import BOLD, paint


def rule_list(rules: Iterable[RuleInfo]) -> str:
    rules = list(rules)
    width = max(len(rule.id) for rule in rules) + 2
    lines = [x for rule in rules for x in wrap(rule.summary, rule.id.ljust(width), " " * width)]
    return "\n".join([*lines, "", "`tuner explain RULE` gives one in full."]) + "\n"


def rule_page(rule: RuleInfo) -> str:
    heading = "\n".join(paint(line, BOLD) for line in wrap(f"{rule.id}: {rule.summary}"))
    paragraphs = [_reflowed(paragraph) for paragraph in rule.page.split("\n\n")]
    facts = [x for name, text in _facts(rule) for x in wrap(text, f"{name}:".ljust(12), " " * 12)]
    return "\n\n".join([heading, *paragraphs, "\n".join(facts)]) + "\n"


def rule_reference(rules: Iterable[RuleInfo]) -> str:
    rules = list(rules)
    index = [f"| [`{x.id}`](#{x.id}) | {x.severity.value} | {x.summary} |" for x in rules]
    blocks = [
        "# Rules",
        "Generated from the rules by `tuner explain --format markdown`. A finding may be more or"
        " less\nsevere than its rule's usual level.",
        "\n".join(["| Rule | Severity | What it does |", "|---|---|---|", *index]),
        *map(rule_markdown, rules),
    ]
    return "\n\n".join(blocks) + "\n"


def rule_markdown(rule: RuleInfo) -> str:
    facts = "\n".join(f"- **{name}:** {text}" for name, text in _facts(rule))
    return "\n\n".join([f"## {rule.id}", rule.summary, rule.page, facts])


def _facts(rule: RuleInfo) -> list[tuple[str, str]]:
    return [
        ("Severity", rule.severity.value),
        *[("Remedy", f"Planned only with `--with {rule.id}`.")] * rule.is_remedy,
        ("Risk", rule.risk),
        ("Activation", rule.activation),
        ("Source", "; ".join(rule.sources)),
    ]


def _reflowed(paragraph: str) -> str:
    if paragraph.startswith(("    ", "|")):  # An example or a table.
        return paragraph
    if paragraph.startswith("- "):
        items = [" ".join(item.split()) for item in paragraph[2:].split("\n- ")]
        return "\n".join(line for item in items for line in wrap(item, "- ", "  "))
    return "\n".join(wrap(" ".join(paragraph.split())))
