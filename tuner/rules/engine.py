"""Runs the rules. None sees another's output, and one that fails does not stop the rest."""

from __future__ import annotations

import logging

from tuner.model.finding import Finding, RuleInfo, RuleResults, Unchecked
from tuner.model.unknown import CannotCheckError, Unknown
from tuner.rules.base import Context
from tuner.rules.catalogue import catalogue


def review(ctx: Context) -> RuleResults:
    findings: list[tuple[RuleInfo, Finding]] = []
    unchecked: list[Unchecked] = []
    skipped = []
    crashed = []
    only = ctx.options.only
    for rule_id, rule in catalogue().items():
        if not ctx.options.runs(rule_id, ctx.profile.skip):
            if not only and rule_id not in ctx.options.skip:
                skipped.append(Unchecked(rule_id, ctx.profile.skip[rule_id]))
            continue
        results: list[Finding | Unknown] = []
        try:
            for result in rule.check(ctx):
                results.append(result)
        except CannotCheckError as error:
            results.append(error.unknown)
        except Exception as error:  # A bug in tuner: reported, and it fails the exit status.
            logging.getLogger("tuner").debug("rule %s failed", rule_id, exc_info=True)
            crashed.append(Unchecked(rule_id, f"{type(error).__name__}: {error}"))
            continue
        findings.extend((rule.info, x) for x in results if isinstance(x, Finding))
        unchecked.extend(Unchecked(rule_id, str(x)) for x in results if isinstance(x, Unknown))
    return RuleResults(
        tuple(findings), tuple(dict.fromkeys(unchecked)), tuple(skipped), tuple(crashed)
    )
