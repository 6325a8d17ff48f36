"""The findings as SARIF 2.1.0, which code hosts show on the lines of a pull request."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from urllib.parse import quote

from tuner import __version__
from tuner.model.advice import Advice
from tuner.model.facts import Facts
from tuner.model.finding import RuleInfo, Severity
from tuner.model.plan import PlannedFinding
from tuner.model.setting import Origin
from tuner.model.text import printable
from tuner.report import summary
from tuner.report.copies import is_of_the_base
from tuner.report.json_text import Json, dumps

SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LEVELS = {Severity.CRITICAL: "error", Severity.WARNING: "warning", Severity.INFO: "note"}


def sarif_report(advice: Advice, name_of: Callable[[str], str]) -> str:
    """`name_of` gives a file's path in the checkout, or a whole path if it is outside."""
    plan = advice.plan
    rules = {item.rule.id: item.rule for item in plan.items}
    results = [
        {
            "ruleId": item.rule.id,
            "ruleIndex": list(rules).index(item.rule.id),
            "level": _LEVELS[item.severity],
            "message": {"text": _message(item, advice.facts)},
            "locations": [_location(name_of(place.file), place.line)],
        }
        for item in plan.items
        for place in _places(item, advice.facts)
    ]
    notes = [
        {"level": "note", "message": {"text": _text(f"{heading}: {line}")}}
        for heading, lines in summary.caveats(advice).items()
        for line in lines
    ]
    driver = {"name": "tuner", "version": __version__, "rules": list(map(_rule, rules.values()))}
    invocation = {"executionSuccessful": not plan.crashed, "toolExecutionNotifications": notes}
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": results}
    return dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]})


def _rule(rule: RuleInfo) -> Json:
    return {
        "id": rule.id,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {
            "text": " ".join(rule.page.partition("\n\n")[0].split()) or rule.summary
        },
        "help": {"text": rule.page or rule.summary, "markdown": rule.page or rule.summary},
        "defaultConfiguration": {"level": _LEVELS[rule.severity]},
    }


def _places(item: PlannedFinding, facts: Facts) -> Iterator[Origin]:
    """The lines to change, else those to look at. A code host drops a result that has none."""
    changes = [decision.change for decision in item.decisions]
    lines = [x.current.origin or (x.section.origin if x.section else None) for x in changes]
    found = list(filter(None, lines))[:1] or item.finding.evidence
    # A macro's line has no place of its own in a pull request that only uses the macro.
    written = [x.via[0] if x.via else x for x in found if x.file.startswith("/")]
    places = written or [Origin(facts.apache.config.main_file, 1)]
    base = facts.checkout and facts.checkout.base
    yield from dict.fromkeys(
        base.origin if base and is_of_the_base(x, facts) else x for x in places
    )


def _message(item: PlannedFinding, facts: Facts) -> str:
    changes = (f"{name}: {old} → {new}." for name, old, new, _ in summary.change_rows(item, facts))
    finding = item.finding
    parts = (f"{finding.title}.", finding.why, *changes, *finding.steps)
    return _text(
        " ".join((*parts, *summary.remarks(item, facts), summary.command_text(item, facts)))
    )


def _text(text: str) -> str:
    """`[text](1)` would be a link."""
    return printable(text.strip()).replace("](", "] (")


def _location(path: str, line: int) -> Json:
    uri = quote(path, errors="surrogateescape")
    artifact = (
        {"uri": f"file://{uri}"} if path[0] == "/" else {"uri": uri, "uriBaseId": "%SRCROOT%"}
    )
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line}}}
