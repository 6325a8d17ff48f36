"""Several pools' findings of one kind as one finding, with a table of the pools."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.model.budget import Allocation
from tuner.model.finding import Finding, Severity
from tuner.model.units import format_size

_HEADER = ("Pool", "At the peak", "One worker", "Now", "Recommended")
_WORDS = {
    True: (
        "{} PHP-FPM pools have too few workers for the observed load",
        "Requests waited for these pools. Each gets enough workers for its peak, as far as CPU and"
        " memory allow.",
    ),
    False: (
        "{} PHP-FPM pools can outgrow memory",
        "With all their workers busy they do not fit, and the host would swap or the kernel kill"
        " workers. With these limits, further requests wait in the queue. A pool that was full"
        " keeps the larger share.",
    ),
}


def as_one(found: Sequence[tuple[Allocation | None, Finding]]) -> Iterator[Finding]:
    """Each keeps its own changes, so that a pool that cannot be edited holds back no other.

    Reports show findings of the same words as one.
    """
    groups = defaultdict(list)
    for allocation, finding in found:
        if allocation and finding.changes and allocation.fitting != allocation.consumer.current:
            rises = allocation.fitting > allocation.consumer.current
            groups[rises, finding.risky].append((allocation, finding))
        else:
            yield finding
    for (rises, _), group in groups.items():
        if len(group) == 1:
            yield group[0][1]
            continue
        group.sort(key=lambda each: _busyness(each[0]), reverse=True)
        title, why = _WORDS[rises]
        severities = (finding.severity or Severity.WARNING for _, finding in group)
        shared = replace(
            group[0][1],
            title=title.format(len(group)),
            why=why,
            table=(_HEADER, *(_row(allocation) for allocation, _ in group)),
            severity=min(severities, key=lambda severity: severity.rank),
            estimate=any(finding.estimate for _, finding in group),
        )
        yield from (replace(shared, changes=finding.changes) for _, finding in group)


def _busyness(allocation: Allocation) -> tuple[int, ...]:
    consumer = allocation.consumer
    need = consumer.need.value if consumer.need else 0
    return consumer.was_full, need, consumer.ready, consumer.current * consumer.worker_bytes.value


def _row(allocation: Allocation) -> tuple[str, ...]:
    consumer, size = allocation.consumer, allocation.consumer.worker_bytes
    return (
        consumer.label.removeprefix("pool "),
        "full" if consumer.was_full else "not full",
        f"{format_size(size.value)} ({size.basis.value})",
        str(consumer.current),
        str(allocation.fitting),
    )
