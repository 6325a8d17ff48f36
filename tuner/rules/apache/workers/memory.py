"""Memory that no setting of Apache's can stretch."""

from __future__ import annotations

from tuner.model.budget import Basis
from tuner.model.finding import Finding, Severity
from tuner.model.units import format_size
from tuner.model.unknown import need
from tuner.rules.apache.serving import is_a_copy
from tuner.rules.backends.neighbours import large_neighbours
from tuner.rules.base import HEANET, Context, Results, rule


@rule(
    "memory-exhausted",
    Severity.CRITICAL,
    risk="None: it changes nothing.",
    activation="Nothing to activate.",
    sources=(HEANET,),
)
def memory_exhausted(ctx: Context) -> Results:
    """Say when memory does not hold even one busy worker.

    After the OS, the page cache and the neighbours, nothing useful is left. tuner then leaves the
    worker limits alone: a limit of one would stall the site and still not fit. Give Apache more
    memory, or make the largest reserve smaller. For a copy of the files, the rule is quiet where
    `neighbour-memory` names the setting to blame.
    """
    budget = need(ctx.budget)
    for limit in budget.exhausted:
        sizes = [each.consumer.worker_bytes for each in budget.within(limit)]
        largest = max(limit.reserves, key=lambda reserve: reserve.size_bytes.value)
        one_each = sum(size.value for size in sizes)
        total = limit.total_bytes.value
        # A neighbour's room to grow is no proof that the host is failing today.
        unclaimed = sum(
            x.size_bytes.value for x in limit.reserves if x.size_bytes.basis is Basis.CONFIGURED
        )
        reserved = sum(x.size_bytes.value for x in limit.reserves) + limit.headroom_bytes
        certain = reserved - unclaimed + one_each > total
        if not certain and _is_blamed_on_a_neighbour(ctx):
            continue
        yield Finding(
            f"{format_size(total)} is too little memory for even one busy worker",
            f"Of {format_size(total)} ({limit.label}), {format_size(limit.available_bytes)} is"
            f" left after the reserves, and one worker of each kind takes {format_size(one_each)}."
            f" The largest reserve is {largest.label}: {format_size(largest.size_bytes.value)}"
            f" ({largest.size_bytes.basis.value}: {largest.size_bytes.note}).",
            steps=("Add memory, raise the limit, or shrink or move what else runs here.",),
            severity=None if certain else Severity.WARNING,
            estimate=any(size.basis is Basis.ASSUMED for size in sizes),
        )


def _is_blamed_on_a_neighbour(ctx: Context) -> bool:
    if not (is_a_copy(ctx) and ctx.options.runs("neighbour-memory", ctx.profile.skip)):
        return False
    return any(isinstance(x, Finding) and not x.minor for x in large_neighbours(ctx))
