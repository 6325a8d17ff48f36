"""Every rule. A module in this package adds one by defining it."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache

import tuner.rules
from tuner.model.errors import InputError, suggestion
from tuner.model.finding import RuleInfo
from tuner.rules.base import Rule


@cache
def catalogue() -> dict[str, Rule]:
    """By ID, in alphabetical order."""
    rules: dict[str, Rule] = {}
    for module in pkgutil.walk_packages(tuner.rules.__path__, "tuner.rules."):
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, Rule) and rules.setdefault(value.info.id, value) is not value:
                raise RuntimeError(f"two rules have the ID {value.info.id}")
    return dict(sorted(rules.items()))


def find_rule(rule_id: str, file: str | None = None) -> Rule:
    found = catalogue().get(rule_id)
    if found is None:
        hint = suggestion(rule_id, catalogue()) or "; `tuner explain` lists them"
        raise InputError(f"no rule is called {rule_id!r}{hint}", file)
    return found


def find_remedy(rule_id: str) -> Rule:
    remedies = {name: each for name, each in catalogue().items() if each.info.is_remedy}
    if rule_id not in remedies:
        hint = suggestion(rule_id, remedies) or f"; --with takes {', '.join(remedies)}"
        raise InputError(f"no remedy is called {rule_id!r}{hint}")
    return remedies[rule_id]


def all_rules() -> list[RuleInfo]:
    return [rule.info for rule in catalogue().values()]


def one_rule(rule_id: str) -> RuleInfo:
    return find_rule(rule_id).info
