"""The inventory as data, and as a snapshot."""

from __future__ import annotations

from tuner.model.facts import Facts


def inventory_json(facts: Facts) -> str:
    """The same redacted document as a snapshot, since output gets pasted into tickets."""
    from tuner.snapshot.store import dump_snapshot

    return dump_snapshot(facts)


def write_snapshot(facts: Facts, path: str) -> None:
    from tuner.snapshot.store import save_snapshot

    save_snapshot(facts, path)
