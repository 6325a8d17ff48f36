"""Two snapshots side by side, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from itertools import groupby

from tuner.model.comparison import SnapshotDifference, Value
from tuner.model.facts import Facts
from tuner.model.text import wrap
from tuner.model.units import duration_text, format_size
from tuner.report.colour import BOLD, paint
from tuner.report.json_text import Json
from tuner.report.table import table_lines
from tuner.subsystems.named_settings import setting_label

LONGEST_CELL = 24  # A longer value would push the table past 80 columns.


def comparison_lines(found: Sequence[SnapshotDifference], old: Facts, new: Facts) -> Iterator[str]:
    for side, facts in (("Old", old), ("New", new)):
        when = _taken_at(facts)
        yield from wrap(f"{side}: {facts.apache.config.main_file}{f', {when}' if when else ''}")
    if not found:
        yield "Nothing differs."
    for topic, group in groupby(found, key=lambda x: x.topic):
        rows = [_row(x) for x in group]
        long = [row for row in rows if max(map(len, row[1:])) > LONGEST_CELL]
        short = [row for row in rows if max(map(len, row[1:])) <= LONGEST_CELL]
        head, *body = table_lines([(topic.replace("_", " ").capitalize(), "Old", "New"), *short])
        yield from ("", paint(head, BOLD), *body)
        for name, before, after in long:
            yield from wrap(f"{name}: {before} → {after}", "  ", "    ")


def comparison_data(found: Sequence[SnapshotDifference], old: Facts, new: Facts) -> Json:
    sides = {
        side: {"main_config": facts.apache.config.main_file, "taken_at": _taken_at(facts)}
        for side, facts in (("old", old), ("new", new))
    }
    rows = [{key: None if x == "" else x for key, x in vars(each).items()} for each in found]
    return {"schema": 1, **sides, "differences": rows}


def _taken_at(facts: Facts) -> str | None:
    if facts.evidence.now is None:
        return None
    return datetime.fromtimestamp(facts.evidence.now, timezone.utc).isoformat(timespec="seconds")


def _row(found: SnapshotDifference) -> tuple[str, str, str]:
    name = f"{found.title} [{found.name}]" if found.title else found.name
    old, new = (_text(value, found.unit) for value in (found.old, found.new))
    return setting_label(name, found.scope), old, new


def _text(value: Value, unit: str) -> str:
    if value is None or isinstance(value, str):
        return "none" if value is None else value
    if unit == "seconds":
        return f"{value * 1000:.3g} ms" if value < 1 else duration_text(value)
    return format_size(value) if unit == "bytes" else f"{value:,.10g}"
