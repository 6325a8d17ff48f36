"""The rules, for reading."""

from __future__ import annotations

from tuner.model.finding import RuleInfo
from tuner.rules.catalogue import catalogue, find_rule


def all_rules() -> list[RuleInfo]:
    return [rule.info for rule in catalogue().values()]


def one_rule(rule_id: str) -> RuleInfo:
    return find_rule(rule_id).info
