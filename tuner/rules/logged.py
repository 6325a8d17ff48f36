"""What a finding says of the log lines that it rests on."""

from __future__ import annotations

from collections.abc import Sequence

from tuner.model.traffic import LimitHit
from tuner.model.units import duration_text, times_text
from tuner.rules.base import Context


def seen_text(ctx: Context, hits: Sequence[LimitHit]) -> str:
    """As "AH00480 (Operation not permitted) is in error.log 3 times, last 2 h ago."."""
    last = max(hits, key=lambda hit: hit.last_at or 0)
    times = times_text(sum(hit.count_since_change for hit in hits))
    cause = f" ({last.cause})" if last.cause and last.cause != last.code else ""
    now = ctx.facts.evidence.now
    ago = ""
    if now and last.last_at and last.last_at <= now:
        ago = f", last {duration_text(now - last.last_at)} ago"
    code = last.code if last.code.startswith("AH") else f'"{last.code}"'
    return f"{code}{cause} is in {last.file} {times}{ago}."
