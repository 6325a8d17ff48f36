"""Rewrites the README's table, its chart and the manual's contests from measured.json."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.outcome import BY_HAND, LABELS, LATENCIES, SEEN, STOCK, USUAL, Outcome, read
from benchmarks.results import table
from tests.support.namespace import CHECKOUT

MEASURED = CHECKOUT / "benchmarks/measured.json"
README, MANUAL, CHART = (
    CHECKOUT / x for x in ("README.md", "docs/benchmarks.md", "docs/gains.svg")
)
GAINS = re.compile(r"^\| Load .*\n(\|.*\n)+", re.MULTILINE)
CONTESTS = re.compile(r"(?<=^## The contests\n).*?(?=^## )", re.MULTILINE | re.DOTALL)
MOST_CHANGES = 8


def pages(outcomes: Mapping[str, Outcome]) -> dict[Path, str]:
    sections = "".join(f"\n{part}\n" for each in outcomes.items() for part in _section(*each))
    header = ["Load", "Stock", "Plain `tuner recommend`", "With a recording", "By hand"]
    gains = table(header, [_gains(outcome) for outcome in outcomes.values()])
    return {
        README: GAINS.sub(lambda _: f"{gains}\n", README.read_text(encoding="utf-8"), 1),
        MANUAL: CONTESTS.sub(lambda _: f"{sections}\n", MANUAL.read_text(encoding="utf-8"), 1),
        CHART: chart(list(outcomes.values())),
    }


def _gains(outcome: Outcome) -> list[str]:
    told = f", told `{' '.join(outcome.told)}`" if outcome.told else ""
    return [outcome.title + told, *(_headline(outcome, x) for x in USUAL)]


def _headline(outcome: Outcome, entrant: str) -> str:
    """At the load that tuner saw."""
    if outcome.same_as.get(entrant) == STOCK:
        return "No change"
    rate = outcome.median(entrant, "rate")
    parts = [f"{LATENCIES[x]} {_time(outcome.median(entrant, x))}" for x in outcome.latencies]
    unit = " " + re.sub(r"^[A-Z][a-z]", lambda x: x[0].lower(), outcome.rate_counts)
    parts = parts or [f"{rate:,.0f}{unit if outcome.rate_counts else '/s'}"]
    if kills := round(outcome.median(entrant, "oom_kills")):
        parts.append(f"{kills} OOM kill{'s' * (kills > 1)}")
    return ", ".join(parts)


def _time(milliseconds: float) -> str:
    return f"{milliseconds / 1000:.1f} s" if milliseconds >= 1000 else f"{milliseconds:.0f} ms"


def _section(name: str, outcome: Outcome) -> Iterator[str]:
    yield f"### `{name}`"
    yield outcome.description
    yield table(*outcome.table())
    notes = [f"By hand: {outcome.by_hand_means}."]
    for entrant, verdict in outcome.verdicts.items():
        label = LABELS.get(entrant, entrant).capitalize()
        notes.append(f"{label}: {_changes(verdict.changes)}. {_how_it_did(outcome, entrant)}")
    load_average = outcome.machine.rpartition("; ")[2]
    notes.append(f"{outcome.repeats} run{'s' * (outcome.repeats > 1)} of each; {load_average}.")
    yield "\n".join(f"- {note}" for note in notes)


def _how_it_did(outcome: Outcome, entrant: str) -> str:
    least = min(outcome.ratio(entrant, BY_HAND, "rate", x) for x in outcome.shares)
    text = f"{least:.0%} of the rate by hand, at its worst load."
    if outcome.rate_counts:
        return text
    prediction = outcome.verdicts[entrant].prediction or {}
    rates = prediction.get("requests_per_second")
    if not rates:
        return f"{text} No prediction."
    if prediction.get("lower_bound"):
        return f"{text} Predicted at least {rates['low']:,.0f} a second."
    error = rates["recommended"] / outcome.median(entrant, "rate") - 1
    span = f"{rates['low']:,.0f} to {rates['high']:,.0f}"
    return f"{text} Predicted {span} a second; `recommended` is {error:+.0%} off."


def _changes(changes: list[str]) -> str:
    counted = [f"`{x}`" + f" ({n} times)" * (n > 1) for x, n in Counter(changes).items()]
    more = len(counted) - MOST_CHANGES
    return ", ".join(counted[:MOST_CHANGES]) + f" and {more} more" * (more > 0) or "no change"


def main() -> None:
    outcomes = read(MEASURED)
    for name, outcome in outcomes.items():
        if not set(USUAL) <= set(outcome.entrants) or SEEN not in outcome.shares:
            sys.exit(f"{MEASURED}: {name} lacks an entrant or a load. Run it again, with defaults.")
    for path, text in pages(outcomes).items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
