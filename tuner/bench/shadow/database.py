"""A shadow's PHP connects to the real database, whose connections the real site needs too."""

from __future__ import annotations

from tuner.model.advice import Advice
from tuner.model.unknown import known

SHADOW_SHARE = 0.5  # Of max_connections.


def within_connections(advice: Advice, clients: int, basis: str) -> tuple[int, str]:
    """A number of clients that tuner chose, cut to leave the real site its connections."""
    given = advice.options.concurrency or advice.profile.concurrency
    if given or not (crowded := _crowded(advice, clients)):
        return clients, basis
    name, allowed = crowded
    return _room(allowed), f"half of {name}'s max_connections"


def crowding(advice: Advice, clients: int) -> str:
    """A warning for a number that the user chose, or nothing."""
    if not (crowded := _crowded(advice, clients)):
        return ""
    name, allowed = crowded
    return (
        f"The shadow may hold {min(_opened(advice, clients), allowed)} of {name}'s {allowed}"
        " connections, and the real site's pages fail without one. On a live site, stop now and"
        f" give --concurrency {_room(allowed)}."
    )


def _crowded(advice: Advice, clients: int) -> tuple[str, int] | None:
    """The running database with the fewest connections, if the shadow would take too many."""
    databases = [
        (each.name, allowed)
        for each in known(advice.facts.neighbours) or ()
        if each.running and each.kind in ("mysql", "postgresql") and each.max_connections
        if (allowed := known(each.max_connections.number))
    ]
    least = min(databases, key=lambda found: found[1], default=None)
    return least if least and _opened(advice, clients) > _room(least[1]) else None


def _opened(advice: Advice, clients: int) -> int:
    budget = known(advice.budget)
    if budget is None:
        return clients
    sizes = (max(x.workers, x.consumer.current) for x in budget.allocations if x.consumer.runs_code)
    return min(clients, sum(sizes))


def _room(allowed: int) -> int:
    return max(1, int(allowed * SHADOW_SHARE))
