"""Tells the 503s of a slow lane, which are its job, from those of a server that fails."""

from __future__ import annotations

from collections.abc import Sequence

from tuner.model.incidents import LoggedEvent
from tuner.model.lane import REFUSED
from tuner.probe.logs.week.pages import is_uncacheable
from tuner.probe.logs.week.requests import TURNED_AWAY, LoggedRequest


def with_refusals(
    read: list[LoggedRequest], start_at: float, end_at: float, events: Sequence[LoggedEvent]
) -> list[LoggedRequest]:
    """A later flood can crowd this one's lines out of what was read of the error log."""
    refusals = [x.at for x in events if x.kind == REFUSED and x.at >= start_at]
    failures = (x for x in events if x.kind.startswith("backend") and start_at <= x.at <= end_at)
    if not refusals:
        return read
    # A backend that is down fails plain pages too, and those stay errors.
    is_certain = min(refusals) <= end_at and not any(failures)
    return [
        x._replace(status=TURNED_AWAY)
        if x.status == b"503" and (is_certain or is_uncacheable(x))
        else x
        for x in read
    ]
