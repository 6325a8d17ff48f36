"""What `fleet apply` and `fleet rollback` print."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuner.apply.model import ApplyResult, FailingUrl
from tuner.apply.views.coverage import failing_text
from tuner.fleet.model import LOST, NOT_STARTED, HostOutcome, Rollout
from tuner.fleet.views.report import SCHEMA, Json, paragraphs, skipped_data, skipped_lines
from tuner.model.text import wrap
from tuner.report.colour import BOLD, paint

_RESULTS = {
    ApplyResult.NOTHING.value: "Nothing to do",
    ApplyResult.DRY_RUN.value: "A dry run, so not changed",
    ApplyResult.APPLIED.value: "Applied",
    ApplyResult.ROLLED_BACK.value: "Rolled back",
    ApplyResult.REFUSED.value: "Refused, and not changed",
    ApplyResult.UNDONE.value: "Failed, and put back as it was",
    ApplyResult.UNFINISHED.value: "Failed, and half changed: run `tuner rollback` there",
    LOST: "Gave no result, and may have changed: run `tuner history` there",
    NOT_STARTED: "Not started",
}


def change_lines(turns: Sequence[HostOutcome]) -> Iterator[str]:
    """Hosts with the very same changes are shown together."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for turn in turns:
        alike.setdefault(tuple(_changes(turn.report)), []).append(turn.host)
    for lines, names in alike.items():
        yield from (paint(line, BOLD) for line in wrap(", ".join(names)))
        yield from (part for line in lines for part in wrap(line, "  ", "      "))


def _changes(report: Json) -> Iterator[str]:
    for change in report["changes"]:
        scope = f" in {change['scope']}" if change["scope"] else ""
        values = f"{change['from'] or 'not set'} → {change['to'] or 'not set'}"
        yield f"{change['name']} {values}{scope}"
    yield from (f"Then: {step['title']}" for step in report["steps"])
    yield from (f"Left to you: {step['title']}" for step in report["manual_steps"])
    yield from filter(None, (report["left_out"], *report["notes"]))


def roll_text(roll: Rollout, verb: str, *, with_changes: bool) -> str:
    alike: dict[tuple[str, str], list[str]] = {}
    for turn in roll.turns:
        alike.setdefault((turn.result, turn.error), []).append(turn.host)
    lines = []
    for (result, error), names in alike.items():
        lines += wrap(f"{_RESULTS.get(result, result)}: {', '.join(names)}", "", "  ")
        lines += wrap(error, "    ")
    for turn in roll.turns:
        failing = (turn.report.get("check") or {}).get("failing", ())
        if text := failing_text([FailingUrl(**each) for each in failing]):
            lines += wrap(f"{turn.host}: {text}", "", "  ")
    changed = [
        turn for turn in roll.turns if turn.result in (ApplyResult.APPLIED, ApplyResult.ROLLED_BACK)
    ]
    if not roll.turns:
        none_found = verb == "rollback" and not roll.skipped
        lines.append("No fleet apply to undo." if none_found else "No host was changed.")
    if changed and verb == "apply":
        lines.append("`tuner fleet rollback` undoes it.")
    changes = list(change_lines(changed)) if with_changes else []
    return paragraphs(changes, lines, list(skipped_lines(roll.skipped)))


def roll_data(roll: Rollout) -> Json:
    hosts = [
        {"name": x.host, **x.report, "result": x.result, "error": x.error or None}
        for x in roll.turns
    ]
    for host in hosts:
        host.pop("schema", None)
    skipped = skipped_data(roll.skipped)
    return {"schema": SCHEMA, "failed": roll.failed, "hosts": hosts, "skipped": skipped}
