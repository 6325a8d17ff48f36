"""How long an accept queue the kernel must allow."""

from __future__ import annotations

from tuner.model.unknown import need
from tuner.rules.apache.connections.backlog import MOST_BACKLOG
from tuner.rules.base import Context
from tuner.rules.kernel.values import power_of_two

SHORTEST_ADVISED = 1024  # The Oracle guide's figure.


def accept_queue(ctx: Context) -> tuple[int, int]:
    """The length that Apache needs, and the round figure to set where the kernel allows less."""
    backlog = need(ctx.servers.main.setting("ListenBacklog").number)
    expected = ctx.demand.connections
    by_profile = ctx.profile.listen_backlog if ctx.options.profile else None
    needed = min(max(backlog, expected.value if expected else 0, by_profile or 0), MOST_BACKLOG)
    return needed, min(power_of_two(max(needed, SHORTEST_ADVISED)), MOST_BACKLOG)
